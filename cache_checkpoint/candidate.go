package cachecheckpoint

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

// The intervals, at the default lease of 10 s: 250 ms, 1 s, 2 s and 7 s.
func (c *cache) Pause() time.Duration      { return c.lease / 40 }
func (c *cache) renewEvery() time.Duration { return c.lease / 10 }

// headStart lets a living leader get to a Redis that has lost its data first.
func (c *cache) headStart() time.Duration { return c.lease / 5 }

// trustFor leaves the rest of a lease for the batch in flight and clock drift.
func (c *cache) trustFor() time.Duration { return c.lease * 7 / 10 }

// candidate trusts Redis only as far as that agrees with what it saw before,
// since a restart or a failover can lose the lease, the token and the position.
type candidate struct {
	record
	name string
	// hasSeenEmpty is set while each bid finds Redis empty, so that only the first gives a head start.
	hasSeenEmpty bool

	mu sync.Mutex // guards all below, and is held across a call to Redis
	// newest is the most recent content seen.
	newest    content
	lastToken int64
	// notBefore is when a leader that Redis has forgotten must have stopped.
	notBefore time.Time
	// tookLast is set while no other candidate has been seen to lead since this one.
	tookLast bool
}

var _ checkpoint.Candidate = (*candidate)(nil)

func (c *cache) Candidate(key string) checkpoint.Candidate {
	host, _ := os.Hostname()
	return &candidate{record: c.record(key), name: fmt.Sprintf("%s, pid %d, id %s", host, os.Getpid(), rand.Text()[:8])}
}

func (c *candidate) Bid(ctx context.Context) (standby.Term, error) {
	won, err := c.try(ctx, func(seen report) bool {
		isEmpty := seen.origin == ""
		if isEmpty && !c.hasSeenEmpty && !c.tookLast {
			c.waitAtLeast(c.headStart())
		}
		c.hasSeenEmpty = isEmpty
		return seen.released && seen.token >= c.lastToken || time.Now().After(c.notBefore)
	})
	if !errors.Is(err, standby.ErrInUse) {
		c.hasSeenEmpty = false
	}
	if err != nil {
		return nil, err
	}
	return won, nil
}

func (c *candidate) Seize(ctx context.Context) (checkpoint.Store, error) {
	switch won, err := c.try(ctx, func(report) bool { return true }); {
	case errors.Is(err, standby.ErrInUse):
		return nil, failure.Stopf("%w", err).
			WithFix("stop the standbys and then the leader; the lease of a leader that was killed ends within %v", c.lease)
	case err != nil:
		return nil, err
	default:
		return won, nil
	}
}

type inUse struct{ where, holder string }

func (e inUse) Is(target error) bool {
	return target == standby.ErrInUse || target == standby.ErrNoLeader && e.holder == ""
}

func (e inUse) Error() string {
	if e.holder == "" {
		return fmt.Sprintf("the checkpoint in %s has no leader, and one that Redis may have forgotten gets a moment to return", e.where)
	}
	return fmt.Sprintf("the checkpoint in %s is %v (%s)", e.where, standby.ErrInUse, e.holder)
}

func (c *candidate) waitAtLeast(d time.Duration) {
	if until := time.Now().Add(d); until.After(c.notBefore) {
		c.notBefore = until
	}
}

// try takes the lease if nobody holds it and mayTake agrees.
func (c *candidate) try(ctx context.Context, mayTake func(report) bool) (*term, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	seen, err := c.exchange(ctx, "look")
	if err == nil && c.isMine(seen.holder) {
		// An earlier term's lease, or one whose grant never arrived.
		seen, err = c.exchange(ctx, "release", seen.holder)
	}
	if err != nil {
		return nil, err
	}
	if seen.holder == "" && mayTake(seen) {
		asked, token := time.Now(), c.lastToken+1
		seen, err = c.take(ctx, seen, token)
		if err != nil {
			return nil, err
		}
		if seen.done {
			return c.hold(token, asked), nil
		}
	}
	return nil, inUse{c.Describe(checkpoint.Position), seen.holder}
}

func (c *candidate) holder(token int64) string { return fmt.Sprintf("token %d: %s", token, c.name) }
func (c *candidate) isMine(holder string) bool { return strings.HasSuffix(holder, c.name) }

// take sets a lease that nobody else was seen to hold, and puts back what Redis has lost.
func (c *candidate) take(ctx context.Context, seen report, token int64) (report, error) {
	origin := cmp.Or(c.newest.origin, rand.Text())
	operation := []any{"take", c.holder(token), c.lease.Milliseconds(), seen.token, seen.revision, token, origin}
	restores := c.hasLost(seen)
	if restores {
		operation = append(operation, max(c.newest.revision, seen.revision)+1, checkpoint.Position, c.newest.position)
		for entry, value := range c.newest.entries {
			operation = append(operation, entry, value)
		}
	}
	seen, err := c.exchange(ctx, operation...)
	if seen.done && restores {
		c.log.Warnf("Redis had lost the newest checkpoint in %s, which was put back from memory", c.Describe(checkpoint.Position))
	}
	return seen, err
}

func (c *candidate) hasLost(seen report) bool {
	return c.newest.position != nil &&
		(seen.position == nil || seen.origin == "" && c.newest.origin != "" || seen.revision < c.newest.revision)
}

// exchange does an operation and learns from the answer.
func (c *candidate) exchange(ctx context.Context, operation ...any) (report, error) {
	seen, err := c.run(ctx, c.newest, operation...)
	if err != nil {
		return seen, err
	}
	if c.newest.position != nil && c.newest.origin != "" && seen.origin != "" && seen.origin != c.newest.origin {
		return report{}, failure.Stopf("Redis lost the checkpoint in %s and another process has started afresh, so changes may be missing; the last checkpoint seen here was %s",
			c.Describe(checkpoint.Position), bytes.TrimSpace(c.newest.position)).
			WithFix("stop every process and run `connect checkpoint set CONFIG POSITION` with that position; give Redis an append-only file")
	}
	if !c.hasLost(seen) {
		c.newest = seen.content
	}
	c.lastToken = max(c.lastToken, seen.token)
	if seen.holder != "" {
		c.tookLast = c.isMine(seen.holder)
		if c.tookLast {
			c.notBefore = time.Time{}
		} else {
			c.waitAtLeast(seen.timeLeft)
		}
	}
	return seen, nil
}
