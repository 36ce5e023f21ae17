package gate

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
)

// scope is in the context of the processors inside another, or in a handler. Their
// failures stay on the message, since what is around them may yet handle those.
type scope struct {
	// owner names the processor around them.
	owner string
	// caught is the error that a catch around them is handling. It is no failure to them.
	caught error
	// passing is the last failure inside that may pass. Some processors put an error
	// of their own in place of their children's.
	passing atomic.Pointer[flag]
}

type scopeKey struct{}

// scopeOf is nil at the top of a list of processors.
func scopeOf(ctx context.Context) *scope {
	s, _ := ctx.Value(scopeKey{}).(*scope)
	return s
}

func newScope(ctx context.Context, owner string) (context.Context, *scope) {
	inner := &scope{owner: owner}
	if outer := scopeOf(ctx); outer != nil {
		inner.caught = outer.caught
	}
	return context.WithValue(ctx, scopeKey{}, inner), inner
}

// failureOf returns msg's error, unless that is being handled.
func (s *scope) failureOf(msg *service.Message) error {
	err := msg.GetError()
	if err != nil && s != nil && s.caught != nil && errors.Is(err, s.caught) {
		return nil
	}
	return err
}

// firstFailure returns the failure of the first message that a processor flagged.
func (s *scope) firstFailure(batch service.MessageBatch) error {
	for _, msg := range batch {
		if err := s.failureOf(msg); err != nil {
			return message.Blame(msg, classifyFlag(err))
		}
	}
	return nil
}

// FirstFailure returns the failure of the first message that a processor has flagged,
// unless a catch around the caller is handling it.
func FirstFailure(ctx context.Context, batch service.MessageBatch) error {
	return scopeOf(ctx).firstFailure(batch)
}

// Steps are processors that run one after another.
type Steps []*service.OwnedProcessor

// Close closes them all.
func (s Steps) Close(ctx context.Context) (err error) {
	for _, step := range s {
		err = errors.Join(err, step.Close(ctx))
	}
	return err
}

// Run runs the steps in a scope of their own. It acts at once on a skip or a retry that
// was asked for. Any other error waits for a later step to catch it.
func (s Steps) Run(ctx context.Context, batch service.MessageBatch) (kept service.MessageBatch, skipped int, err error) {
	ctx, inner := newScope(ctx, "")
	for i := 0; i < len(s) && len(batch) > 0; i++ {
		batches, err := s[i].ProcessBatch(ctx, batch)
		if err != nil {
			return nil, 0, err
		}
		results := slices.Concat(batches...)
		batch = results[:0]
		for _, msg := range results {
			switch flag := inner.failureOf(msg); {
			case flag == nil:
			case causeOf(flag) == askedToSkip:
				skipped++
				continue
			case causeOf(flag) != outage && failure.ClassOf(classifyFlag(flag)) != failure.Reject:
				return nil, 0, message.Blame(msg, classifyFlag(flag))
			}
			batch = append(batch, msg)
		}
	}
	if err := inner.firstFailure(batch); err != nil {
		return nil, 0, err
	}
	return batch, skipped, nil
}
