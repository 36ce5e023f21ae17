// Package standby lets one of several processes lead, while the others stand by.
//
// An arbiter picks the leader: Redis, ZooKeeper or a consumer group. It cannot tell
// a process that is paused or cut off that another has taken over. So the leader
// holds a Lease, which runs out by its own clock unless the arbiter renews it.
package standby

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// ErrLeaseLost marks work that was refused because this process no longer leads.
var ErrLeaseLost = errors.New("this process no longer holds the lease")

// Lease is this process's right to deliver a stream. A nil Lease is that of a
// process with no rival, and holds for ever.
type Lease struct {
	ctx context.Context
	end context.CancelCauseFunc
	// overdue is the error once the deadline has passed.
	overdue  error
	deadline atomic.Pointer[time.Time]
	// expiry ends the lease at its deadline. It is nil for a lease that only lapses.
	expiry *time.Timer
}

// NewLease makes a lease that ends for good, with the error overdue, if it is not
// renewed by the deadline.
func NewLease(deadline time.Time, overdue error) *Lease {
	l := NewLapsingLease(overdue)
	l.deadline.Store(&deadline)
	l.expiry = time.AfterFunc(time.Hour, func() { _ = l.Err() })
	l.expiry.Reset(time.Until(deadline)) // only now, since Err reads l.expiry
	return l
}

// NewLapsingLease makes a lease that fails with overdue until it is first renewed, and
// past each deadline. A late renewal makes it hold again, and only End ends it. That
// suits an arbiter which never renews the lease of a process that it has replaced.
func NewLapsingLease(overdue error) *Lease {
	l := &Lease{overdue: overdue}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.deadline.Store(&time.Time{})
	return l
}

// Renew sets a new deadline, unless the lease has ended. The caller counts it from
// when it asked the arbiter, and not from the answer. If the process were paused
// between the two, it would trust a lease that the arbiter had let go meanwhile.
func (l *Lease) Renew(deadline time.Time) {
	if l.expiry != nil && l.Err() != nil {
		return
	}
	l.deadline.Store(&deadline)
	if l.expiry != nil {
		l.expiry.Reset(time.Until(deadline))
	}
}

// Deadline is when the lease runs out unless it is renewed.
func (l *Lease) Deadline() time.Time { return *l.deadline.Load() }

// End ends the lease, with cause as its error unless it has ended already.
func (l *Lease) End(cause error) {
	l.end(cause)
	if l.expiry != nil {
		l.expiry.Stop()
	}
}

// Err is nil only while no other process can have taken over. It reads the clock,
// because a process that wakes from a pause could send a batch before any timer fires.
func (l *Lease) Err() error {
	if l == nil {
		return nil
	}
	if l.ctx.Err() != nil {
		return context.Cause(l.ctx)
	}
	// Round drops the monotonic reading, which stands still while the machine sleeps.
	now, deadline := time.Now(), l.Deadline()
	if now.Before(deadline) && now.Round(0).Before(deadline) {
		return nil
	}
	if l.expiry == nil {
		return l.overdue
	}
	l.end(l.overdue)
	return context.Cause(l.ctx)
}

// Context ends when the lease has ended for good.
func (l *Lease) Context() context.Context {
	if l == nil {
		return context.Background()
	}
	return l.ctx
}

// Bind returns a context that ends with parent or with the lease, and has its cause.
func (l *Lease) Bind(parent context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	if l.Err() != nil && l.ctx.Err() != nil {
		cancel(l.Err()) // AfterFunc would let the caller start its work first
	}
	unhook := context.AfterFunc(l.Context(), func() { cancel(l.Err()) })
	return ctx, func(cause error) {
		unhook()
		cancel(cause)
	}
}
