package redis

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/delivery"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/rowsink"
)

// One DEL or MSET takes a run of keys, which costs Redis far less than a
// command for each. These limits keep it short for other clients.
const (
	runKeys  = 256
	runBytes = 1 << 20
)

// maxValueBytes is Redis's default proto-max-bulk-len. Past it the server drops
// the connection, which would look like an outage.
const maxValueBytes = 512 << 20

// replaceHash does on a cluster what MULTI does elsewhere: a client cannot
// pipeline transactions for keys of several slots.
const replaceHash = `redis.call('del', KEYS[1])
for i = 2, #ARGV, 2 do redis.call('hset', KEYS[1], ARGV[i], ARGV[i+1]) end
if ARGV[1] ~= '0' then redis.call('pexpire', KEYS[1], ARGV[1]) end
return 1`

// Apply is rowsink.Store's.
func (w *writer) Apply(ctx context.Context, writes []rowsink.Write) error {
	p := w.newPipeline(ctx)
	if p.cluster {
		writes = lastForEachKey(writes)
	}
	var partial int64
	for i := range writes {
		// Pointers become arguments without an allocation.
		write := &writes[i]
		key := &write.Place[0]
		switch {
		case w.mode == modeInvalidate || write.Action == rowsink.Delete:
			p.extendRun("del", 0, key)
		case write.Action != rowsink.Put:
			partial++
			p.extendRun("del", 0, key)
		case len(write.Value) > maxValueBytes:
			return delivery.Blame(write.Message, failure.Rejectf("the value for %.200s is over Redis's limit of %d MiB", *key, maxValueBytes>>20).
				WithFix("leave out the large columns with %s", fieldValue))
		case w.mode == modeHash:
			if err := p.putHash(key, write.Value); err != nil {
				return delivery.Blame(write.Message, err)
			}
		case p.ttlMS > 0:
			p.add("set", key, &write.Value, "px", p.ttlMS)
		default:
			p.extendRun("mset", len(write.Value), key, &write.Value)
		}
	}
	if err := p.send(); err != nil {
		return w.client.Classify(err)
	}
	if partial > 0 {
		w.skips.Incr(partial, "partial_row")
		w.partial.Do(func() {
			w.log.Warn("The source sends rows with columns left out. Their keys are deleted, not written; fix: have the source log whole rows (binlog_row_image=FULL)")
		})
	}
	return nil
}

// lastForEachKey leaves no order to keep. A cluster client resends single
// commands of a pipeline, after later ones may have succeeded.
func lastForEachKey(writes []rowsink.Write) []rowsink.Write {
	seen := make(map[string]bool, len(writes))
	kept := make([]rowsink.Write, 0, len(writes))
	for _, write := range slices.Backward(writes) {
		if !seen[write.Place[0]] {
			seen[write.Place[0]], kept = true, append(kept, write)
		}
	}
	slices.Reverse(kept)
	return kept
}

type pipeline struct {
	ctx      context.Context
	commands redis.Pipeliner
	cluster  bool
	ttlMS    int64

	// run is a DEL or MSET that more keys may join.
	run               []any
	runKeys, runBytes int
}

func (w *writer) newPipeline(ctx context.Context) *pipeline {
	return &pipeline{ctx: ctx, commands: w.client.Pipeline(), cluster: w.isCluster(), ttlMS: w.ttl.Milliseconds()}
}

func (w *writer) isCluster() bool {
	_, cluster := w.client.UniversalClient.(*redis.ClusterClient)
	return cluster
}

func (p *pipeline) extendRun(command string, size int, args ...any) {
	if p.run != nil && (p.cluster || p.run[0] != command || p.runKeys == runKeys || p.runBytes >= runBytes) {
		p.endRun()
	}
	if p.run == nil {
		p.run = []any{command}
	}
	p.run, p.runKeys, p.runBytes = append(p.run, args...), p.runKeys+1, p.runBytes+size
}

func (p *pipeline) endRun() {
	if p.run != nil {
		p.commands.Do(p.ctx, p.run...)
		p.run, p.runKeys, p.runBytes = nil, 0, 0
	}
}

func (p *pipeline) add(args ...any) {
	p.endRun()
	p.commands.Do(p.ctx, args...)
}

// putHash replaces the whole hash at once: a field whose column became NULL
// goes, and no reader sees the key missing or half written.
func (p *pipeline) putHash(key *string, value string) error {
	row := gjson.Parse(value)
	if !row.IsObject() {
		return failure.Rejectf("the value for %.200s is not an object, so it has no fields for a hash", *key).
			WithFix("have %s give an object, or use mode: %s", fieldValue, modeSet)
	}
	texts := make([]string, 0, 32)
	row.ForEach(func(name, column gjson.Result) bool {
		if column.Type != gjson.Null {
			texts = append(texts, name.Str, rowsink.Text(column))
		}
		return true
	})
	withFields := func(head ...any) []any {
		args := append(make([]any, 0, len(head)+len(texts)), head...)
		for i := range texts {
			args = append(args, &texts[i])
		}
		return args
	}
	switch {
	case len(texts) == 0:
		p.extendRun("del", 0, key)
	case p.cluster:
		p.add(withFields("eval", replaceHash, 1, key, p.ttlMS)...)
	default:
		p.add("multi")
		p.add("del", key)
		p.add(withFields("hset", key)...)
		if p.ttlMS > 0 {
			p.add("pexpire", key, p.ttlMS)
		}
		p.add("exec")
	}
	return nil
}

func (p *pipeline) send() error {
	p.endRun()
	_, err := p.commands.Exec(p.ctx)
	return err
}
