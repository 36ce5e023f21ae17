package cachecheckpoint

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

// releaseTimeout is short because a lease that is not released ends by itself.
const releaseTimeout = time.Second

// term is the leader's Store. Each read and write checks the lease, and renews it.
type term struct {
	*candidate
	token int64
	held  *standby.Lease
}

var (
	_ standby.Term     = (*term)(nil)
	_ checkpoint.Store = (*term)(nil)
)

func (c *candidate) hold(token int64, asked time.Time) *term {
	overdue := c.lost(fmt.Sprint("it could not be renewed for ", c.trustFor()))
	t := &term{candidate: c, token: token, held: standby.NewLease(asked.Add(c.trustFor()), overdue)}
	go t.keepRenewing(t.held.Context())
	return t
}

func (c *candidate) lost(why string) error {
	return failure.Retryf("%w on %s: %s", standby.ErrLeaseLost, c.Describe(checkpoint.Position), why)
}

func (t *term) Token() int64          { return t.token }
func (t *term) Lease() *standby.Lease { return t.held }

func (t *term) keepRenewing(ctx context.Context) {
	for pause := t.renewEvery(); failure.Sleep(ctx, pause) == nil; {
		switch _, err := t.use(ctx); {
		case err == nil:
			pause = t.renewEvery()
		case pause == t.renewEvery() && ctx.Err() == nil:
			t.log.Warnf("Renewing the lease failed and will be retried: %v", err)
			pause = t.Pause()
		}
	}
}

// use renews the lease, with a write if one is given.
func (t *term) use(ctx context.Context, write ...any) (content, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.held.Err(); err != nil {
		return content{}, err
	}
	ctx, cancel := context.WithDeadline(ctx, t.held.Deadline())
	defer cancel()
	asked := time.Now()
	hold := func() (report, error) {
		operation := []any{"hold", t.holder(t.token), t.lease.Milliseconds(), t.newest.revision, t.newest.position != nil}
		return t.exchange(ctx, append(operation, write...)...)
	}
	seen, err := hold()
	if err == nil && !seen.done && t.lastToken == t.token {
		// Redis has lost something, but the lease is still good and nobody has led since.
		seen, err = t.take(ctx, seen, t.token)
		if seen.done {
			seen, err = hold()
		}
	}
	if err == nil && !seen.done {
		t.held.End(t.lost("another process has taken it"))
	}
	if err := cmp.Or(t.held.Err(), err); err != nil {
		return content{}, err
	}
	t.held.Renew(asked.Add(t.trustFor()))
	return t.newest, nil
}

func (t *term) Get(ctx context.Context, entry string) ([]byte, error) {
	stored, err := t.use(ctx)
	return stored.get(entry), err
}

func (t *term) Put(ctx context.Context, entry string, data []byte) error {
	_, err := t.use(ctx, verbPut, entry, data)
	return err
}

func (t *term) Delete(ctx context.Context, entry string) error {
	if entry == checkpoint.Position {
		return failure.Stopf("%s cannot be deleted, since that would look like its loss", t.Describe(entry))
	}
	_, err := t.use(ctx, verbDelete, entry)
	return err
}

func (t *term) Close() error {
	wasHeld := t.held.Err() == nil
	t.held.End(t.lost("it was handed over"))
	t.mu.Lock()
	defer t.mu.Unlock()
	if !wasHeld {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	if _, err := t.exchange(ctx, "release", t.holder(t.token)); err != nil {
		t.log.Warnf("The lease could not be handed over, so a standby waits until it ends: %v", err)
	}
	return nil
}
