package plugin

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/secret"
)

// Send is lane.Group's: it delivers a chunk beside the lanes, and retries nothing.
func (in *Input) Send(ctx context.Context, chunk message.Chunk) (delivered int, err error) {
	delivered, err = in.lanes.Send(ctx, chunk)
	if err != nil {
		return delivered, &unsent{chunk.Position(delivered), err}
	}
	return delivered, nil
}

// unsent is why Send did not deliver a message.
type unsent struct {
	position string
	cause    error
}

func (u *unsent) Error() string { return fmt.Sprintf("delivering %s: %v", u.position, u.cause) }
func (u *unsent) Unwrap() error { return u.cause }

// ForCaller words an error for someone who sent a request from outside. What the
// pipeline said is left out, since it can quote a secret or a message's values.
func ForCaller(err error) error {
	switch failed, ok := errors.AsType[*unsent](err); {
	case err == nil:
		return nil
	case !ok:
		return errors.New(secret.Redact(err.Error()))
	case failure.ClassOf(err) == failure.Reject:
		return fmt.Errorf("%s was rejected; the log says why", failed.position)
	default:
		return fmt.Errorf("%s could not be delivered; the log says why", failed.position)
	}
}
