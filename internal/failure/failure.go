// Package failure sorts errors into the three classes that delivery acts on.
package failure

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"
)

// Class says what a failure calls for.
type Class uint8

const (
	// Retry is a failure that may pass: the same work is tried again, for ever.
	Retry Class = iota
	// Reject is one message that can never succeed.
	Reject
	// Stop is a failure that only an operator can cure.
	Stop
)

// Error is a classified failure.
type Error struct {
	Class Class
	Err   error
	// Fix is a command or setting that the operator can use.
	Fix string
	// After is how long the other side asked to be left alone.
	After time.Duration
}

// Retryf makes a failure that may pass.
func Retryf(format string, args ...any) *Error {
	return &Error{Class: Retry, Err: fmt.Errorf(format, args...)}
}

// Rejectf makes the failure of a message that can never succeed.
func Rejectf(format string, args ...any) *Error {
	return &Error{Class: Reject, Err: fmt.Errorf(format, args...)}
}

// Stopf makes a failure that only an operator can cure.
func Stopf(format string, args ...any) *Error {
	return &Error{Class: Stop, Err: fmt.Errorf(format, args...)}
}

// WithFix sets what to do about the failure.
func (e *Error) WithFix(format string, args ...any) *Error {
	e.Fix = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string {
	if e.Fix == "" {
		return e.Err.Error()
	}
	return e.Err.Error() + "; fix: " + e.Fix
}

func (e *Error) Unwrap() error { return e.Err }

// ClassOf returns err's class. An error that nobody classified is a retry,
// the only class that cannot lose a message.
func ClassOf(err error) Class {
	if classified, ok := errors.AsType[*Error](err); ok {
		return classified.Class
	}
	return Retry
}

// IsClassified reports whether err was given a class, where ClassOf would assume one.
func IsClassified(err error) bool {
	_, ok := errors.AsType[*Error](err)
	return ok
}

// IsOutage reports whether an error that nobody classified comes from the network or
// from a deadline, and so says nothing of the message.
func IsOutage(err error) bool {
	_, isNetwork := errors.AsType[*net.OpError](err)
	_, isLookup := errors.AsType[*net.DNSError](err)
	request, isRequest := errors.AsType[*url.Error](err)
	return isNetwork || isLookup || isRequest && request.Op != "parse" ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || errors.Is(err, driver.ErrBadConn)
}
