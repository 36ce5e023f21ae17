// Package redis is the redis_writer output.
package redis

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
	fieldKey      = "key"
	fieldMode     = "mode"
	fieldValue    = "value"
	fieldTTL      = "ttl"
	fieldFenceKey = "fence_key"

	modeInvalidate = "invalidate"
	modeSet        = "set"
	modeHash       = "hash"
)

var modes = []string{modeInvalidate, modeSet, modeHash}

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Keeps a Redis cache in step with change events.").
		Description("Each batch is one pipeline, and several are in flight on one connection, in order. A delete deletes the key. So does a row of which the source sent only a part, since no right value can be made of it. DDL is skipped.").
		Fields(redisclient.Fields()...).
		Fields(
			service.NewInterpolatedStringField(fieldKey).
				Description("The row's key in Redis. A null in it is a reject. It is worked out for the old and for the new row, each seen as `this.after`, so a key built from a column that changes leaves nothing behind.").
				Example("product:${! this.key.id }").Example("${! @table }:by-email:${! this.after.email }"),
			fields.NewEnum(fieldMode, modes...).
				Description("`invalidate` deletes the key on every change. `set` stores the row as a JSON string. `hash` stores a field for each column that is not NULL.").
				Default(modeInvalidate),
			service.NewBloblangField(fieldValue).
				Description("Makes the stored value from the row, which is `this`. `deleted()` deletes the key. For `set` and `hash`.").
				Example(`root = this.without("password_hash")`).Optional(),
			fields.NewDuration(fieldTTL).
				Description("How long a key lives after its last write; `0s` is for ever. For `set` and `hash`.").
				Default("0s"),
			service.NewStringField(fieldFenceKey).
				Description("The hash with which Redis refuses a write that arrives late, in `set` and `hash` modes. The names that start with it and a colon are the fence's too. "+
					"Behind a proxy that spreads keys over shards, it and `key` need the same hash tag. "+
					"Empty writes with no fence, for a server that has no scripts or transactions; a late write can then win.").
				Default(defaultFenceKey).Advanced(),
		).
		Fields(rowsink.Fields("deletes every key that `key` can give for the table, with any text in place of the row's values; in `set` and `hash` modes it still stops at a RENAME or a partition, and in all at DROP DATABASE.")...)
}

func init() { plugin.RegisterOutput("redis_writer", spec(), newWriter) }

type writer struct {
	*rowsink.Sink
	client *redisclient.Client
	mode   string
	ttl    time.Duration
	// fence is nil in invalidate mode, where a late delete does no harm.
	fence    *fence
	fenceKey string
	lanes    plugin.Lanes[order]
}

var (
	_ rowsink.Store     = (*writer)(nil)
	_ preflight.Checker = (*writer)(nil)
	_ plugin.Overlapper = (*writer)(nil)
	_ plugin.Lean       = (*writer)(nil)
	_ plugin.Warmer     = (*writer)(nil)
	_ plugin.RunReader  = (*writer)(nil)
)

func newWriter(conf *service.ParsedConfig, res *service.Resources) (*writer, error) {
	f := fields.Read(conf)
	w := &writer{mode: f.Enum(fieldMode, modes...), ttl: f.DurationAtLeast(fieldTTL, 0)}
	key := rowsink.ReadName(f, fieldKey)
	layout := rowsink.Layout{
		Mapping: f.Mapper(fieldValue),
		Escape:  globEscaper.Replace, Disposable: w.mode == modeInvalidate, OnlyDeletes: w.mode == modeInvalidate,
	}
	layout.Names[0] = key
	switch {
	case w.mode != modeInvalidate:
		f.Check(fieldKey, key.TellsRowsApart())
	case layout.Mapping != nil || w.ttl != 0:
		f.Check(fieldMode, errors.New("invalidate stores nothing, so it takes no value or ttl: remove them, or choose set or hash"))
	}
	if w.ttl != 0 {
		w.ttl = f.DurationAtLeast(fieldTTL, time.Millisecond)
	}
	w.fenceKey = f.String(fieldFenceKey)
	w.Sink = rowsink.New(f, res, layout, w)
	var err error
	w.client, err = redisclient.Read(f)
	if err != nil {
		return nil, err
	}
	f.Check(fieldFenceKey, w.checkFenceKey(f.String(fieldKey)))
	if w.mode != modeInvalidate && w.fenceKey != "" {
		w.fence = &fence{client: w.client, key: w.fenceKey, template: f.String(fieldKey)}
	}
	return w, f.Err()
}

var hashTagged = regexp.MustCompile(`^[^{}]*(\{[^{}]+\})`)

// checkFenceKey allows the fence a hash tag that all rows have too, which takes it
// through a proxy that keeps a script to one slot.
func (w *writer) checkFenceKey(rowKey string) error {
	if !strings.ContainsAny(w.fenceKey, "{}") {
		return nil
	}
	if w.client.IsCluster() {
		return errors.New("it must have no braces, since on a cluster it is given a hash tag for each master")
	}
	rowPrefix, _ := mapping.Prefix(rowKey)
	ofFence, ofRows := hashTagged.FindStringSubmatch(w.fenceKey), hashTagged.FindStringSubmatch(rowPrefix)
	if ofFence == nil || ofRows == nil || ofFence[1] != ofRows[1] {
		return errors.New("it must have no braces, but for a {hash tag} that " + fieldKey + " has too, before any expression")
	}
	return nil
}

// Write is plugin.Output's.
func (w *writer) Write(ctx context.Context, batch service.MessageBatch) error {
	return w.Sink.Write(context.WithValue(ctx, admittedKey{}, time.Now()), batch)
}

// IsLean is plugin.Lean's. The wire keeps nothing of what it has sent.
func (w *writer) IsLean() bool { return !w.MapsRows() }

// WarmUp is plugin.Warmer's. A cluster's nodes are not known yet.
func (w *writer) WarmUp(ctx context.Context) {
	if !w.client.IsCluster() {
		w.onlyServer().wire.Open(ctx)
	}
}

func (w *writer) Close(context.Context) error { return w.client.Close() }

// OverlapsBatches is plugin.Overlapper's.
func (*writer) OverlapsBatches() {}
