package gate

import (
	"errors"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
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
	// charged is the component whose count of rejects this goes to. Unless isPinned, the
	// processor around it takes that over: a mapping in a switch may be there only to throw.
	charged  *lane.Component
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

var askedFor = map[string]cause{"skip": askedToSkip, "retry": askedToRetry, "reject": askedToReject}

// askedIn looks only at the start of the innermost error, which is what the user threw.
// So a value that some other error quotes cannot pass for it.
func askedIn(err error) (asked cause, ok bool) {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	word, _, hasColon := strings.Cut(err.Error(), ":")
	asked, ok = askedFor[word]
	return asked, ok && hasColon
}

// causeOf goes by the error alone where no gate has seen it.
func causeOf(err error) cause {
	if f := flagOf(err); f != nil {
		return f.cause
	}
	if asked, ok := askedIn(err); ok {
		return asked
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

// Fail is message.Fail, with the component that a flag in err is charged to.
func Fail(batch service.MessageBatch, err error) bool {
	if f := flagOf(err); f != nil {
		return message.Fail(batch, err, f.charged)
	}
	return message.Fail(batch, err, nil)
}
