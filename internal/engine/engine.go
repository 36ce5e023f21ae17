// Package engine is the only code that reaches past Benthos's public API. It
// goes through Resources.XUnwrapper, and its tests pin what it relies on.
//
// Benthos's internal types cannot be imported, so they are borrowed from the
// signatures of public functions. The compiler still checks every use.
package engine

import (
	"net/http"
	"reflect"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
)

// Typed nils, which stand for their types in calls to as.
var (
	aManager     = parameterOf(service.NewInternalResources)
	anEnv        = resultOf(aManager.Environment)
	aPart        = parameterOf(service.NewInternalMessage)
	anInputConf  = configOf(aManager.NewInput)
	aBufferConf  = configOf(aManager.NewBuffer)
	aCacheConf   = configOf(aManager.NewCache)
	aProcConf    = configOf(aManager.NewProcessor)
	anOutputConf = variadicConfigOf(aManager.NewOutput)

	aBloblangEnv   = parameterOf(bloblang.XWrapEnvironment)
	aComponentSpec = specOf(anEnv.GetDocs)
	aTransaction   = transactionOf(aManager.GetPipe)

	envOf = environmentGetter(anEnv)
)

func environmentGetter[E any](like E) func(*service.Resources) E {
	return func(res *service.Resources) E { return as(like, call(managerOf(res), "Environment")) }
}

func specOf[K, S any](func(string, K) (S, bool)) (zero S)       { return zero }
func transactionOf[T any](func(string) (<-chan T, error)) *T    { return nil }
func ofType[T ~string](_ T, text string) T                      { return T(text) }
func zeroAt[T any](*T) (zero T)                                 { return zero }
func parameterOf[P, R any](func(P) R) (zero P)                  { return zero }
func resultOf[R any](func() R) (zero R)                         { return zero }
func configOf[C, R any](func(C) (R, error)) *C                  { return nil }
func variadicConfigOf[C, X, R any](func(C, ...X) (R, error)) *C { return nil }
func as[T any](_ T, value any) T                                { return value.(T) }
func tryAs[T any](_ T, value any) (T, bool)                     { typed, ok := value.(T); return typed, ok }

func call(receiver any, method string) any {
	return reflect.ValueOf(receiver).MethodByName(method).Call(nil)[0].Interface()
}

func managerOf(res *service.Resources) any { return call(res.XUnwrapper(), "Unwrap") }

// StreamName is the name of the stream that res belongs to in streams mode,
// and otherwise empty.
func StreamName(res *service.Resources) string {
	if manager, ok := tryAs(aManager, managerOf(res)); ok {
		return reflect.ValueOf(manager).Elem().FieldByName("stream").String()
	}
	return ""
}

// Path is where res's component is in its config, such as pipeline.processors.0.
func Path(res *service.Resources) string {
	if manager, ok := tryAs(aManager, managerOf(res)); ok {
		return strings.Join(manager.Path(), ".")
	}
	return ""
}

// Bloblang is the environment in which res's component parses its mappings.
func Bloblang(res *service.Resources) *bloblang.Environment {
	return bloblang.XWrapEnvironment(as(aBloblangEnv, call(managerOf(res), "BloblEnvironment")))
}

// RegisterEndpoint adds a route to Benthos's HTTP server. In streams mode a
// component's route gets the stream's name as a prefix. A route that changes
// state must authenticate its callers itself.
func RegisterEndpoint(res *service.Resources, path, description string, handler http.HandlerFunc) {
	ourRoutes.Store(description, true)
	managerOf(res).(router).RegisterEndpoint(path, description, handler)
}

// RegisterGuardedEndpoint is RegisterEndpoint for a route that GuardEndpoints
// covers, like Benthos's own.
func RegisterGuardedEndpoint(res *service.Resources, path, description string, handler http.HandlerFunc) {
	managerOf(res).(router).RegisterEndpoint(path, description, handler)
}
