package mapper

import (
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/jsontree"
)

// Outliner parses messages for a stock component that would parse all of each, and reads
// only some. Any number of goroutines may use it.
type Outliner struct {
	want     *jsontree.Want
	decoders sync.Pool
}

// outlineMark is under outlineKey in a value that lacks some of its document.
type outlineMark struct{}

const outlineKey = "\xff"

// NewOutliner is nil if there is nothing to gain. want must carry nothing.
func NewOutliner(want *jsontree.Want) *Outliner {
	if want.IsNothing() || !keepsDigits {
		return nil
	}
	return &Outliner{want: want}
}

// Outline gives a value to each message that has only bytes. Unless all is wanted, no
// other component may see the messages before DropOutlines.
func (o *Outliner) Outline(batch service.MessageBatch) {
	decoder, ok := o.decoders.Get().(*jsontree.Decoder)
	if !ok {
		decoder = jsontree.NewDecoder(o.want)
	}
	for _, msg := range batch {
		content := engine.ContentOf(msg)
		if content.Value != nil {
			continue
		}
		if value, ok := decoder.Decode(content.Bytes); ok {
			content.Value = decoder.Complete(value)
			if object, isObject := content.Value.(map[string]any); isObject && !o.want.Whole {
				object[outlineKey] = outlineMark{}
			}
			engine.SetContent(msg, content)
		}
	}
	decoder.Forget()
	o.decoders.Put(decoder)
}

// DropOutlines leaves only its bytes to a message whose value is not all of them.
func DropOutlines(batch service.MessageBatch) {
	for _, msg := range batch {
		content := engine.ContentOf(msg)
		if object, _ := content.Value.(map[string]any); object[outlineKey] == (outlineMark{}) {
			engine.SetContent(msg, engine.Content{Bytes: content.Bytes})
		}
	}
}
