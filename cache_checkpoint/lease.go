package cachecheckpoint

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// releaseTimeout is short because a lease that is not released ends by itself.
const releaseTimeout = time.Second

// lease is one term as leader. Each read and write checks it, and renews it.
type lease struct {
	*candidate
	token int64
	ctx   context.Context
	end   context.CancelCauseFunc
	// deadline counts from before a renewal was sent, so it always comes
	// before the expiry in Redis.
	deadline atomic.Pointer[time.Time]
	expiry   *time.Timer
}

func (c *candidate) hold(token int64, asked time.Time) *lease {
	l := &lease{candidate: c, token: token}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.deadline.Store(new(asked.Add(c.trustFor())))
	l.expiry = time.AfterFunc(time.Until(*l.deadline.Load()), func() { _ = l.Err() })
	go l.keep()
	return l
}

func (l *lease) Token() int64             { return l.token }
func (l *lease) Context() context.Context { return l.ctx }

func (l *lease) Err() error {
	if l.ctx.Err() == nil && !time.Now().Before(*l.deadline.Load()) {
		l.lose("it could not be renewed for %v", l.trustFor())
	}
	return context.Cause(l.ctx)
}

func (l *lease) lose(format string, args ...any) {
	l.end(failure.Retryf("%w on %s: %s", checkpoint.ErrLeaseLost, l.Describe(checkpoint.Position), fmt.Sprintf(format, args...)))
}

func (l *lease) keep() {
	for pause := l.renewEvery(); failure.Sleep(l.ctx, pause) == nil; {
		_, err := l.use(l.ctx)
		if err != nil && pause == l.renewEvery() && l.ctx.Err() == nil {
			l.log.Warnf("Renewing the lease failed and will be retried: %v", err)
		}
		if pause = l.renewEvery(); err != nil {
			pause = l.pollEvery()
		}
	}
}

// use renews the lease, with a write if one is given.
func (l *lease) use(ctx context.Context, write ...any) (content, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return content{}, err
	}
	ctx, cancel := context.WithDeadline(ctx, *l.deadline.Load())
	defer cancel()
	asked := time.Now()
	hold := func() (report, error) {
		operation := []any{"hold", l.holder(l.token), l.lease.Milliseconds(), l.newest.revision, l.newest.position != nil}
		return l.exchange(ctx, append(operation, write...)...)
	}
	seen, err := hold()
	if err == nil && !seen.done && l.lastToken == l.token {
		// Redis has lost something, but the lease is still good and nobody has led since.
		if seen, err = l.take(ctx, seen, l.token); seen.done {
			seen, err = hold()
		}
	}
	if err == nil && !seen.done {
		l.lose("another process has taken it")
	}
	if lost := l.Err(); lost != nil {
		return content{}, lost
	}
	if err != nil {
		return content{}, err
	}
	l.deadline.Store(new(asked.Add(l.trustFor())))
	l.expiry.Reset(time.Until(*l.deadline.Load()))
	return l.newest, nil
}

func (l *lease) Get(ctx context.Context, entry string) ([]byte, error) {
	stored, err := l.use(ctx)
	return stored.get(entry), err
}

func (l *lease) Put(ctx context.Context, entry string, data []byte) error {
	_, err := l.use(ctx, verbPut, entry, data)
	return err
}

func (l *lease) Delete(ctx context.Context, entry string) error {
	if entry == checkpoint.Position {
		return failure.Stopf("%s cannot be deleted, since that would look like its loss", l.Describe(entry))
	}
	_, err := l.use(ctx, verbDelete, entry)
	return err
}

func (l *lease) Close() error {
	held := l.Err() == nil
	l.lose("it was handed over")
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry.Stop()
	if !held {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	if _, err := l.exchange(ctx, "release", l.holder(l.token)); err != nil {
		l.log.Warnf("The lease could not be handed over, so a standby waits until it ends: %v", err)
	}
	return nil
}
