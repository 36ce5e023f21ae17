package delivery

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
)

// ErrSkip, as a message's error in a handler, drops it for that handler.
var ErrSkip = errors.New("skipped")

// thrown matches only at the start of what the user threw, so that a value
// quoted in some other error cannot pass for it.
var thrown = regexp.MustCompile(`^(?:failed (?:assignment|to [a-z ]+\d*)(?: \(line \d+\))?: )*(skip|retry):`)

func asksFor(action string, err error) bool {
	match := thrown.FindStringSubmatch(err.Error())
	return match != nil && match[1] == action
}

// classifyFlag reads the error that a processor left on a message.
func classifyFlag(err error) error {
	if _, classified := errors.AsType[*failure.Error](err); classified {
		return err
	}
	if asksFor("retry", err) {
		return failure.Retryf("a processor asked for a retry: %w", err)
	}
	return failure.Rejectf("a processor failed: %w", err)
}

// Handler is the user's processors in a rule or subscription.
type Handler []*service.OwnedProcessor

// Run returns what is left of the batch, and how many messages asked to be
// skipped. A skip or a retry takes effect at once; any other error is a reject
// unless a later processor catches it.
func (h Handler) Run(ctx context.Context, batch service.MessageBatch) (result service.MessageBatch, skipped int, err error) {
	for _, step := range h {
		if len(batch) == 0 {
			break
		}
		source := stampOf(batch[0])
		batches, err := step.ProcessBatch(ctx, batch)
		if err == nil && source != nil {
			// Our own processors fail on the ticket, and return nothing. Later
			// handlers must not run ahead of the retry.
			_, err = source.segment.ticket.verdict()
		}
		if err != nil {
			return nil, 0, err
		}
		batch = slices.Concat(batches...)
		kept := batch[:0]
		for _, msg := range batch {
			switch flag := msg.GetError(); {
			case flag == nil:
			case errors.Is(flag, ErrSkip) || asksFor("skip", flag):
				skipped++
				continue
			case failure.ClassOf(classifyFlag(flag)) != failure.Reject:
				return nil, 0, Blame(msg, classifyFlag(flag))
			}
			kept = append(kept, msg)
		}
		batch = kept
	}
	if err := FirstFlag(batch); err != nil {
		return nil, 0, err
	}
	return batch, skipped, nil
}

// Close closes the handler's processors.
func (h Handler) Close(ctx context.Context) (err error) {
	for _, step := range h {
		err = errors.Join(err, step.Close(ctx))
	}
	return err
}

// FirstFlag returns the failure of the first message that a processor flagged.
func FirstFlag(batch service.MessageBatch) error {
	for _, msg := range batch {
		if flag := msg.GetError(); flag != nil {
			return Blame(msg, classifyFlag(flag))
		}
	}
	return nil
}
