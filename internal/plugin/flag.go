package plugin

import (
	"context"
	"errors"
	"regexp"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
)

// ErrSkip, as a message's error in a handler, drops it for that handler.
var ErrSkip = errors.New("skipped")

// cause is why a processor failed a message.
type cause uint8

const (
	badMessage cause = iota
	outage
	askedToSkip
	askedToRetry
	askedToReject
)

// flag is the error that a processor left on a message, with what its gate knew of it.
type flag struct {
	error
	cause cause
	// site is charged with the reject. Unless isPinned, the processor around it takes
	// the charge over, since a mapping in a case of a switch may be there only to fail.
	site     site
	isPinned bool
}

func (f *flag) Unwrap() error { return f.error }

// mark sets msg's error to err, with what f says of it.
func (f *flag) mark(msg *service.Message, err error) {
	msg.SetError(engine.WrapFlag(err, func(inner error) error {
		f.error = inner
		return f
	}))
}

func flagOf(err error) *flag {
	f, _ := errors.AsType[*flag](err)
	return f
}

// thrown matches only at the start of what the user threw, so that a value
// quoted in some other error cannot pass for it.
var thrown = regexp.MustCompile(`^(?:failed (?:assignment|to [a-z ]+\d*)(?: \(line \d+\))?: )*(skip|retry|reject):`)

var askedFor = map[string]cause{"skip": askedToSkip, "retry": askedToRetry, "reject": askedToReject}

// causeOf goes by the error alone where no gate has seen it.
func causeOf(err error) cause {
	if f := flagOf(err); f != nil {
		return f.cause
	}
	if match := thrown.FindStringSubmatch(err.Error()); match != nil {
		return askedFor[match[1]]
	}
	switch {
	case errors.Is(err, ErrSkip):
		return askedToSkip
	case failure.IsOutage(err):
		return outage
	}
	return badMessage
}

// classifyFlag gives the error that a processor left on a message its class.
func classifyFlag(err error) error {
	if failure.IsClassified(err) {
		return err
	}
	switch causeOf(err) {
	case askedToRetry:
		return failure.Retryf("a processor asked for a retry: %w", err)
	case outage:
		return failure.Retryf("a processor failed: %w", withRedirectFix(err))
	default:
		return failure.Rejectf("a processor failed: %w", err)
	}
}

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
			return Blame(msg, classifyFlag(err))
		}
	}
	return nil
}

// FirstFlag returns the failure of the first message that a processor flagged.
func FirstFlag(batch service.MessageBatch) error { return (*scope)(nil).firstFailure(batch) }
