package engine

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
)

var anExecutor = parsedBy(aBloblangEnv.NewMapping)

func parsedBy[E any](func(string) (E, error)) (zero E) { return zero }

// Run applies a mapping to source, and makes its assignments on result, which may be
// source itself. It is for one goroutine at a time.
type Run func(result, source *service.Message) (isDeleted bool, err error)

// Mapping is parsed Bloblang.
type Mapping struct{ executor any }

// MappingOf unwraps an executor.
func MappingOf(parsed *bloblang.Executor) Mapping {
	return Mapping{unwrap(anExecutor, parsed.XUnwrapper())}
}

// NewRun is Message.BloblangMutateFrom, with fewer allocations.
func (m Mapping) NewRun() Run { return newRun(as(anExecutor, m.executor).MapOnto) }

func newRun[P, Batch any](mapOnto func(*P, int, Batch) (*P, error)) Run {
	one := &batchOfOne[P]{}
	batch := any(one).(Batch)
	return func(result, source *service.Message) (bool, error) {
		one.part = (*P)(unsafe.Pointer(*partOf(source)))
		kept, err := mapOnto((*P)(unsafe.Pointer(*partOf(result))), 0, batch)
		return kept == nil && err == nil, err
	}
}

type batchOfOne[P any] struct{ part *P }

func (b *batchOfOne[P]) Get(int) *P { return b.part }
func (*batchOfOne[P]) Len() int     { return 1 }

// MappingProcessor is a stock `mapping`, `mutation` or `bloblang` that has been built.
type MappingProcessor struct {
	Mapping
	Mutates bool
	// onError is that of the context which Benthos gives the processor.
	onError reflect.Value
}

// mappingProcessorOf is nil for any other processor.
func mappingProcessorOf(built any) *MappingProcessor {
	if reflect.TypeOf(built).String() != "*processor.v2BatchedToV1Processor" {
		return nil
	}
	inner := field(built, "p").Elem()
	name := inner.Type().String()
	if !slices.Contains([]string{"*pure.mappingProc", "*pure.mutationProc", "*pure.bloblangProc"}, name) {
		return nil
	}
	observer := field(built, "mgr")
	ctx := reflect.New(inner.MethodByName("ProcessBatch").Type().In(0).Elem())
	field(ctx, "name").Set(field(built, "typeStr"))
	field(ctx, "mError").Set(field(built, "mError"))
	for name, getter := range map[string]string{"label": "Label", "path": "Path", "logger": "Logger"} {
		field(ctx, name).Set(invoke(observer, getter)[0])
	}
	return &MappingProcessor{Mapping{field(inner, "exec").Interface()}, name == "*pure.mutationProc", ctx.MethodByName("OnError")}
}

// Flag leaves err on msg and counts it, as the processor would.
func (p *MappingProcessor) Flag(msg *service.Message, err error) {
	internal := reflect.NewAt(reflect.TypeOf(aPart).Elem(), unsafe.Pointer(*partOf(msg)))
	p.onError.Call([]reflect.Value{reflect.ValueOf(err), reflect.ValueOf(-1), internal})
}
