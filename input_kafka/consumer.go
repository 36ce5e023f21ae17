package inputkafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/channel"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/status"
)

const (
	shutdownHookTimeout = 10 * time.Second
	// maxBatchBytes is the most that one record batch may decompress to.
	maxBatchBytes = 256 << 20
	fetchBytes    = 1 << 20
	// A resumed partition waits this long for the fetch that went without it.
	shortFetchWait = 250 * time.Millisecond
)

// consumer is the input's life: hooks, channel and replay around a group member.
type consumer struct {
	settings
	channel               *channel.Channel
	onStartup, onShutdown *handler.Handler
	replay                *replay // nil unless enabled

	// These are set by Run, and last through its retries.
	started   bool
	found     *baseline
	fetchWait time.Duration
	member    atomic.Pointer[member]
}

var (
	_ status.Reporter   = (*consumer)(nil)
	_ preflight.Checker = (*consumer)(nil)
)

func (c *consumer) Run(ctx context.Context, in *plugin.Input) error {
	if !c.started {
		if err := runHook(ctx, fieldOnStartup, c.onStartup); err != nil {
			return err
		}
		c.started = true
		c.channel.Open(in)
		if c.replay != nil {
			if err := c.replay.serve(&c.settings, in); err != nil {
				return err
			}
		}
	}
	if c.found == nil {
		found, findings := readBaseline(ctx, &c.settings, in.StopAtEnd())
		if err := findings.Err(); errors.Is(err, errNoTopic) && in.StopAtEnd() {
			return failure.Stopf("%w", err)
		} else if err != nil {
			return err
		}
		findings.LogWarnings(c.log)
		if !c.startAt.IsZero() && len(found.starts) > 0 {
			c.log.Infof("Topics that group %s has not read start at %v", c.group, c.startAt)
		}
		c.found = found
	}
	return c.read(ctx, in)
}

// read joins the group if need be, and again if fetches have to wait longer.
func (c *consumer) read(ctx context.Context, in *plugin.Input) error {
	for {
		if c.member.Load() == nil {
			joined, err := join(ctx, c.found, c.fetchWait, in)
			if err != nil {
				return err
			}
			c.member.Store(joined)
		}
		err := c.member.Load().read(ctx)
		slow, isSlow := errors.AsType[slowStorageError](err)
		if !isSlow {
			return err
		}
		c.log.Infof("Joining group %s again: %v", c.group, slow)
		c.fetchWait = slow.fetchWait
		if err := c.member.Swap(nil).leave(ctx); err != nil {
			return err
		}
	}
}

func (c *consumer) Close(ctx context.Context) (err error) {
	if m := c.member.Load(); m != nil {
		err = m.leave(ctx)
	}
	err = errors.Join(err, c.channel.Close(ctx))
	if c.replay != nil {
		c.replay.close()
	}
	// A slow last commit must not use up the hook's time.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownHookTimeout)
	defer cancel()
	if c.started {
		err = errors.Join(err, runHook(ctx, fieldOnShutdown, c.onShutdown))
	}
	return errors.Join(err, c.onStartup.Close(ctx), c.onShutdown.Close(ctx))
}

func runHook(ctx context.Context, name string, hook *handler.Handler) error {
	_, _, err := hook.Run(ctx, service.MessageBatch{service.NewMessage([]byte("{}"))})
	switch {
	case err == nil:
		return nil
	case failure.ClassOf(err) == failure.Retry:
		return fmt.Errorf("%s: %w", name, err)
	}
	return failure.Stopf("%s: %w", name, err)
}

// Check looks at the topics and the group's offsets, without joining.
func (c *consumer) Check(ctx context.Context) preflight.Findings {
	found, findings := readBaseline(ctx, &c.settings, false)
	if findings.Err() == nil {
		// A run leaves this until it has the partitions, since other members may be starting them.
		_, beginning := found.begin(found.uncommitted, found.described)
		findings = append(findings, beginning...)
	}
	if c.replay != nil && c.replay.auth != nil {
		if _, err := c.replay.auth.discover(ctx); err != nil {
			findings.Warn(err)
		}
	}
	return findings
}

// fetchOptions are shared by the group member and replay.
func fetchOptions(wait time.Duration) []kgo.Opt {
	return []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		// Without the markers, a position would stay short of a transaction's end.
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxWait(wait), kgo.FetchMaxBytes(fetchBytes), kgo.MaxDecompressBatchBytes(maxBatchBytes),
	}
}

// shownPartitions keeps the position of a wide topic readable.
const shownPartitions = 16

func (c *consumer) State() status.Source {
	m := c.member.Load()
	if m == nil {
		return status.Source{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	owned := slices.SortedFunc(maps.Keys(m.partitions), partitionID.compare)
	var next []string
	for _, id := range owned[:min(len(owned), shownPartitions)] {
		next = append(next, fmt.Sprintf("%s:%d:%d", id.topic, id.number, m.partitions[id].delivered.Load().Offset))
	}
	if rest := len(owned) - len(next); rest > 0 {
		next = append(next, fmt.Sprintf("and %d more", rest))
	}
	return status.Source{Position: strings.Join(next, " "), StoredAt: m.saver.CurrentAt(), WaitingSince: m.heardAt}
}
