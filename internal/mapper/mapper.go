// Package mapper runs Bloblang on JSON, with the results that Benthos would give. Benthos's
// own interpreter does the work, but on a value that has only what the mapping looks into.
package mapper

import (
	"encoding/json"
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
	workers sync.Pool
}

// New is given a mapping and its text. One that mutates starts with the document as its result.
func New(parsed engine.Mapping, source string, mutates bool) *Mapper {
	return &Mapper{Reads: mapping.Analyze(source), Needs: mapping.NeedsOf(source, mutates), parsed: parsed, mutates: mutates}
}

// keepsDigits is false if BENTHOS_USE_NUMBER has told Benthos to read numbers as floats.
var keepsDigits = func() bool {
	value, _ := service.NewMessage([]byte("1")).AsStructured()
	return value == json.Number("1")
}()

// Worker maps messages one after another, and holds the last result.
type Worker struct {
	mapper  *Mapper
	run     engine.Run
	decodes bool
	decoder *jsontree.Decoder
	encoder jsontree.Encoder

	sourceSlate, resultSlate engine.Slate
	result                   *service.Message
	// isPartial is set if the result's value may lack what the decoder carries.
	isPartial bool
}

// Worker returns one for the calling goroutine, until Release.
func (m *Mapper) Worker() *Worker {
	if w, ok := m.workers.Get().(*Worker); ok {
		return w
	}
	return &Worker{mapper: m, run: m.parsed.NewRun(), decodes: keepsDigits && !m.Want.IsNothing(), decoder: jsontree.NewDecoder(m.Want)}
}

// Release gives the worker back.
func (w *Worker) Release() {
	w.decoder.Forget()
	w.sourceSlate, w.resultSlate = engine.Slate{}, engine.Slate{}
	w.mapper.workers.Put(w)
}

// unassigned is empty, and can be told from any other bytes that are.
var unassigned = make([]byte, 0, 1)

// Map maps a message that has the given content, and is otherwise msg. After a failure,
// the result is the message as Benthos would leave it. A mutation uses msg up.
func (w *Worker) Map(msg *service.Message, content engine.Content) (isDeleted bool, err error) {
	decoded := content
	w.isPartial = false
	if w.decodes && content.Value == nil {
		if value, ok := w.decoder.Decode(content.Bytes); ok {
			decoded.Value, decoded.IsShared, w.isPartial = value, false, true
		}
	}
	source := w.sourceSlate.Take(msg)
	engine.SetContent(source, decoded)
	if w.mapper.mutates {
		w.result = source
		return w.run(source, source)
	}
	w.result = w.resultSlate.Copy(msg)
	engine.SetContent(w.result, engine.Content{Bytes: unassigned})
	isDeleted, err = w.run(w.result, source)
	if err != nil {
		w.resultSlate.Copy(msg) // with none of the metadata that was set on the way
	}
	if err != nil || unsafe.SliceData(engine.ContentOf(w.result).Bytes) == unsafe.SliceData(unassigned) {
		content.IsShared, w.isPartial = true, false
		engine.SetContent(w.result, content)
	}
	return isDeleted, err
}

// Append adds the bytes of the result.
func (w *Worker) Append(dst []byte) []byte {
	if content := engine.ContentOf(w.result); len(content.Bytes) > 0 || content.Value == nil {
		return append(dst, content.Bytes...)
	} else if longer, ok := w.encoder.Append(dst, content.Value); ok {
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
	if w.isPartial {
		content := engine.ContentOf(w.result)
		content.Value, w.isPartial = w.decoder.Complete(content.Value), false
		engine.SetContent(w.result, content)
	}
}
