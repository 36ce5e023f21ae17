package engine

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
)

var partOffset = offsetOf(reflect.TypeFor[service.Message](), "part", reflect.TypeOf(aPart))

// publicBatch and internalBatch view one batch in the two ways. Neither allocates
// for each message.
func publicBatch[B ~[]P, P any](batch B) service.MessageBatch {
	messages, public := make([]service.Message, len(batch)), make(service.MessageBatch, len(batch))
	for i, p := range batch {
		messages[i] = *service.NewInternalMessage(as(aPart, p))
		public[i] = &messages[i]
	}
	return public
}

func internalBatch[B ~[]P, P any](batch service.MessageBatch) B {
	internal := make(B, len(batch))
	for i, msg := range batch {
		internal[i] = *(*P)(unsafe.Add(unsafe.Pointer(msg), partOffset))
	}
	return internal
}

// WrapFlag wraps the error that a processor left on a message. The result still
// tells Bloblang's error_source_name and its kin which processor that was.
func WrapFlag(flag error, wrap func(error) error) error {
	value := reflect.ValueOf(flag)
	if value.Kind() != reflect.Pointer || value.Type().Elem().Name() != "ComponentError" {
		return wrap(flag)
	}
	wrapped := reflect.New(value.Type().Elem())
	wrapped.Elem().Set(value.Elem())
	field(wrapped, "Err").Set(reflect.ValueOf(wrap(errors.Unwrap(flag))))
	return wrapped.Interface().(error)
}

// HTTPAnswer finds the status and the body with which a server failed a request
// of the stock HTTP client. The status is 0 if there was no answer.
func HTTPAnswer(err error) (status int, body []byte) {
	for ; err != nil; err = errors.Unwrap(err) {
		if value := reflect.ValueOf(err); value.Type().Name() == "ErrUnexpectedHTTPRes" {
			return int(value.FieldByName("Code").Int()), value.FieldByName("Body").Bytes()
		}
	}
	return 0, nil
}

// BuildCause takes from a component's failure the name and path that Benthos put before it.
func BuildCause(err error) error {
	if value := reflect.ValueOf(err); value.Kind() == reflect.Pointer && value.Type().Elem().Name() == "componentErr" {
		return errors.Unwrap(err)
	}
	return err
}
