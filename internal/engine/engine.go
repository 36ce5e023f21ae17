// Package engine is the only code that reaches past Benthos's public API. It is
// written for one version of Benthos, and refuses to run on another.
//
// Benthos's internal types cannot be imported. Where a public function's signature
// has one, it is borrowed from there, and the compiler checks its use. The rest
// is reached by name, through field and invoke, and only tests check that.
package engine

import (
	"reflect"
	"strings"
	"unsafe"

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
)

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

// unwrapper is what the XUnwrapper methods of Benthos's public types return.
type unwrapper[T any] interface{ Unwrap() T }

func unwrap[T any](_ T, wrapper any) T { return wrapper.(unwrapper[T]).Unwrap() }

// managerOf gives the manager behind public resources.
var managerOf = managerGetter(aManager.ForStream)

func managerGetter[M any](func(string) M) func(*service.Resources) M {
	return func(res *service.Resources) M { return res.XUnwrapper().(unwrapper[M]).Unwrap() }
}

func valueOf(value any) reflect.Value {
	if already, isValue := value.(reflect.Value); isValue {
		return already
	}
	return reflect.ValueOf(value)
}

// field follows a path of fields, exported or not, from a pointer to a struct.
func field(root any, path ...string) reflect.Value {
	value := valueOf(root)
	for _, name := range path {
		for value.Kind() == reflect.Pointer || value.Kind() == reflect.Interface {
			value = value.Elem()
		}
		found := value.FieldByName(name)
		if !found.IsValid() {
			panic(lacking(value.Type(), name))
		}
		value = reflect.NewAt(found.Type(), unsafe.Pointer(found.UnsafeAddr())).Elem()
	}
	return value
}

// invoke calls a method, and returns its results.
func invoke(receiver any, name string, args ...any) []reflect.Value {
	method := valueOf(receiver).MethodByName(name)
	if !method.IsValid() {
		panic(lacking(valueOf(receiver).Type(), name))
	}
	return method.Call(convertEach(args, valueOf))
}

// errorIn gives the last of a method's results.
func errorIn(results []reflect.Value) error {
	err, _ := results[len(results)-1].Interface().(error)
	return err
}

// StreamName is the name of the stream that res belongs to in streams mode,
// and otherwise empty.
func StreamName(res *service.Resources) string {
	if manager, ok := tryAs(aManager, managerOf(res)); ok {
		return field(manager, "stream").String()
	}
	return ""
}

// Path is where res's component is in its config, such as pipeline.processors.0.
func Path(res *service.Resources) string { return strings.Join(managerOf(res).Path(), ".") }

// Bloblang is the environment in which res's component parses its mappings.
func Bloblang(res *service.Resources) *bloblang.Environment {
	return bloblang.XWrapEnvironment(managerOf(res).BloblEnvironment())
}
