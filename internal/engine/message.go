package engine

import (
	"errors"
	"reflect"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
)

var partOffset = offsetOf(reflect.TypeFor[service.Message](), "part", reflect.TypeOf(aPart))

// offsetOf finds an unexported field that is used too often for reflection.
func offsetOf(owner reflect.Type, name string, want reflect.Type) uintptr {
	found, _ := owner.FieldByName(name)
	if found.Type != want {
		panic("sluice: " + owner.String() + " has no field " + name + " of the expected type; fix: use the version of Benthos in Sluice's go.mod")
	}
	return found.Offset
}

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
	wrapped.Elem().FieldByName("Err").Set(reflect.ValueOf(wrap(errors.Unwrap(flag))))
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
