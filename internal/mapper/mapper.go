// Package mapper runs Bloblang on JSON, with the results that Benthos would give. Benthos's
// own interpreter does the work, but on a value that has only what the mapping looks into.
package mapper

import (
	"encoding/json"
	"reflect"
	"slices"
	"sync"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/jsontree"
	"github.com/sluice/sluice/internal/mapping"
)

// Mapper is a mapping, which any number of goroutines may use. It sees each message as a batch of one.
type Mapper struct {
	mapping.Reads
	mapping.Needs
	parsed  engine.Mapping
	mutates bool
	// hasInner is set if it may run another mapping, whose errors only Runner.Mutate words rightly.
	hasInner bool
	workers  sync.Pool
}

// New is given a mapping and its text. One that mutates starts with the document as its result.
func New(parsed engine.Mapping, source string, mutates bool) *Mapper {
	m := &Mapper{Reads: mapping.Analyze(source), Needs: mapping.NeedsOf(source, mutates), parsed: parsed, mutates: mutates}
	m.hasInner = m.Opaque || slices.Contains(m.Methods, "apply") || slices.Contains(m.Methods, "bloblang")
	return m
}

// keepsDigits is false if BENTHOS_USE_NUMBER has told Benthos to read numbers as floats.
var keepsDigits = func() bool {
	value, _ := service.NewMessage([]byte("1")).AsStructured()
	return value == json.Number("1")
}()

// Worker maps messages one after another, and holds the last result.
type Worker struct {
	mapper  *Mapper
	runner  engine.Runner
	decodes bool
	decoder *jsontree.Decoder
	encoder jsontree.Encoder

	sourceSlate, resultSlate engine.Slate
	result                   *service.Message
	// isPartial is set if the result's value may lack what the decoder carries.
	isPartial bool
	// isPlain is for IsPlain.
	isPlain bool
	// root saves growing a map for each result. isRootLent is set while it is the result's value.
	root       map[string]any
	isRootLent bool
}

// Worker returns one for the calling goroutine, until Release.
func (m *Mapper) Worker() *Worker {
	if w, ok := m.workers.Get().(*Worker); ok {
		return w
	}
	return &Worker{mapper: m, runner: m.parsed.NewRunner(), decodes: keepsDigits && !m.Want.IsNothing(), decoder: jsontree.NewDecoder(m.Want)}
}

// Release gives the worker back.
func (w *Worker) Release() {
	w.decoder.Forget()
	clear(w.root)
	w.sourceSlate, w.resultSlate = engine.Slate{}, engine.Slate{}
	w.mapper.workers.Put(w)
}

// unassigned is empty, and can be told from any other bytes that are.
var unassigned = make([]byte, 0, 1)

// Map maps a message that has the given content, and is otherwise msg. After a failure,
// the result is the message as Benthos would leave it. A mutation uses msg up.
func (w *Worker) Map(msg *service.Message, content engine.Content) (isDeleted bool, err error) {
	decoded := content
	w.isPartial, w.isRootLent = false, false
	if w.decodes && content.Value == nil {
		if value, ok := w.decoder.Decode(content.Bytes); ok {
			decoded.Value, decoded.IsShared, w.isPartial = value, false, true
		}
	}
	source := w.sourceSlate.Take(msg)
	engine.SetContent(source, decoded)
	if w.mapper.mutates {
		w.result = source
		return w.run(source)
	}
	w.result = w.resultSlate.Copy(msg)
	engine.SetContent(w.result, engine.Content{Bytes: unassigned})
	isDeleted, err = w.run(source)
	if err != nil {
		w.resultSlate.Copy(msg) // with none of the metadata that was set on the way
	}
	if err != nil || unsafe.SliceData(engine.ContentOf(w.result).Bytes) == unsafe.SliceData(unassigned) {
		content.IsShared, w.isPartial = true, false
		engine.SetContent(w.result, content)
	}
	return isDeleted, err
}

func (w *Worker) run(source *service.Message) (isDeleted bool, err error) {
	if engine.ContentOf(source).Value == nil || w.mapper.hasInner {
		return w.runner.Mutate(w.result, source)
	}
	root := engine.Nothing
	switch {
	case w.mapper.mutates:
		root, _ = source.AsStructuredMut() // it has a value
	case w.mapper.TakesEmptyRoot:
		root = w.emptyRoot()
	}
	root, err = w.runner.Assign(w.result, source, root)
	if err != nil || root == engine.Nothing || root == engine.Deleted {
		return err == nil && root == engine.Deleted, err
	}
	switch value := root.(type) {
	case string:
		w.result.SetBytes([]byte(value))
	case []byte:
		w.result.SetBytes(value)
	case map[string]any:
		isOurs := w.root != nil && reflect.ValueOf(root).UnsafePointer() == reflect.ValueOf(w.root).UnsafePointer()
		if !isOurs || len(value) > 0 {
			w.isRootLent = isOurs
			w.result.SetStructuredMut(root)
		}
	default:
		w.result.SetStructuredMut(root)
	}
	return false, nil
}

func (w *Worker) emptyRoot() map[string]any {
	if w.root == nil {
		w.root = map[string]any{}
	}
	clear(w.root)
	return w.root
}

// IsPlain reports whether the bytes that Append last gave would parse to the very value
// that the result has. That is not so for a timestamp, or for a number that was worked out.
func (w *Worker) IsPlain() bool { return w.isPlain }

// Append adds the bytes of the result.
func (w *Worker) Append(dst []byte) []byte {
	content := engine.ContentOf(w.result)
	w.isPlain = content.Value == nil
	if len(content.Bytes) > 0 || content.Value == nil {
		return append(dst, content.Bytes...)
	}
	if longer, ok := w.encoder.Append(dst, content.Value); ok {
		w.isPlain = keepsDigits && w.encoder.WasPlain()
		return longer
	}
	w.complete()
	body, _ := w.result.AsBytes()
	return append(dst, body...)
}

// Content is the result's, with any value complete.
func (w *Worker) Content() engine.Content {
	w.complete()
	return engine.ContentOf(w.result)
}

// Bytes is the result's, unless it has only a value.
func (w *Worker) Bytes() []byte { return engine.ContentOf(w.result).Bytes }

// Message returns the result for keeps, with no content.
func (w *Worker) Message() *service.Message {
	msg := new(engine.Slate).Take(w.result)
	engine.SetContent(msg, engine.Content{})
	return msg
}

func (w *Worker) complete() {
	content := engine.ContentOf(w.result)
	if w.isRootLent {
		w.root = nil
	}
	if w.isPartial && (w.mapper.mutates || w.decoder.Carries()) {
		content.Value = w.decoder.Complete(content.Value)
		engine.SetContent(w.result, content)
	}
	w.isPartial, w.isRootLent = false, false
}
