package engine

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
)

var anExecutor = parsedBy(aBloblangEnv.NewMapping)

func parsedBy[E any](func(string) (E, error)) (zero E)          { return zero }
func contextsOf[Q, A any](func(Q, A) error) (query Q, assign A) { return query, assign }
func emptyBatchOf[P any](*P) *batchOfOne[P]                     { return &batchOfOne[P]{} }
func internalPart[P any](_ *P, msg *service.Message) *P         { return (*P)(unsafe.Pointer(*partOf(msg))) }

// Mapping is parsed Bloblang.
type Mapping struct{ executor any }

// MappingOf unwraps an executor.
func MappingOf(parsed *bloblang.Executor) Mapping {
	return Mapping{unwrap(anExecutor, parsed.XUnwrapper())}
}

// Runner runs a mapping on source, which stands alone in its batch, and makes the assignments
// to metadata on result. The two may be one message. It is for one goroutine at a time.
type Runner struct {
	// Mutate is Message.BloblangMutateFrom.
	Mutate func(result, source *service.Message) (isDeleted bool, err error)
	// Assign allocates nothing of its own. source must have a value. It returns what root has
	// become. Its error is Mutate's, unless it comes from a mapping inside this one.
	Assign func(result, source *service.Message, root any) (any, error)
}

// Nothing is a root that has not been assigned, and Deleted one that was deleted.
var Nothing, Deleted = rootOf("root = if false { 1 }"), rootOf("root = deleted()")

func rootOf(source string) any {
	parsed, _ := bloblang.Parse(source)
	query, _ := contextsOf(anExecutor.ExecOnto)
	root, _ := as(anExecutor, MappingOf(parsed).executor).Exec(query)
	return root
}

// NewRunner makes one.
func (m Mapping) NewRunner() Runner {
	executor, batch := as(anExecutor, m.executor), emptyBatchOf(aPart)
	var this, root any
	query, assign := contextsOf(executor.ExecOnto)
	query = query.WithValueFunc(func() *any { return &this })
	query.Maps, query.Vars, query.MsgBatch, query.NewValue = executor.Maps(), map[string]any{}, batch, &root
	assign.Vars, assign.Value = query.Vars, &root
	return Runner{
		Mutate: func(result, source *service.Message) (bool, error) {
			batch.part = internalPart(aPart, source)
			kept, err := executor.MapOnto(internalPart(aPart, result), 0, batch)
			return kept == nil && err == nil, err
		},
		Assign: func(result, source *service.Message, start any) (any, error) {
			batch.part, query.NewMeta, assign.Meta = internalPart(aPart, source), internalPart(aPart, result), internalPart(aPart, result)
			this, root = ContentOf(source).Value, start
			err := executor.ExecOnto(query, assign)
			end := root
			this, root = nil, nil
			clear(query.Vars)
			return end, err
		},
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
	p.onError.Call([]reflect.Value{reflect.ValueOf(err), reflect.ValueOf(-1), reflect.ValueOf(internalPart(aPart, msg))})
}
