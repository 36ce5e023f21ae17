package sluice

import (
	"fmt"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/gate"
)

// Skip makes an error that drops the message for this handler alone. Like Retry
// and Reject it returns nil for nil, so it can wrap a call.
func Skip(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", gate.ErrSkip, err)
}

// Retry makes an error that has the message sent again, with backoff and for as
// long as it takes, before anything newer.
func Retry(err error) error { return classed(failure.Retry, err) }

// Reject makes the error of a message that can never succeed. The input then
// stops, unless it has `dead_letter` or `on_reject: skip`. A handler's plain
// error means the same, unless it is a network error or a timeout.
func Reject(err error) error { return classed(failure.Reject, err) }

// IsReject reports whether an error from [Send] is the message's fault, so that
// sending it again would not help.
func IsReject(err error) bool { return failure.ClassOf(err) == failure.Reject }

func classed(class failure.Class, err error) error {
	if err == nil {
		return nil
	}
	return &failure.Error{Class: class, Err: err}
}
