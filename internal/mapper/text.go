package mapper

import (
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/jsontree"
	"github.com/sluice/sluice/internal/mapping"
)

// Text is an interpolated field, which any number of goroutines may use.
type Text struct {
	parsed  *service.InterpolatedString
	want    *jsontree.Want
	readers sync.Pool
}

type textReader struct {
	decoder *jsontree.Decoder
	slate   engine.Slate
}

// NewText is given a field and its text.
func NewText(parsed *service.InterpolatedString, source string) *Text {
	return &Text{parsed: parsed, want: mapping.WantOfText(source)}
}

// Static returns the text if it has no expression.
func (t *Text) Static() (text string, isStatic bool) { return t.parsed.Static() }

// TryString is InterpolatedString's.
func (t *Text) TryString(msg *service.Message) (string, error) {
	content := engine.ContentOf(msg)
	if content.Value != nil || t.want.IsNothing() || !keepsDigits {
		return t.parsed.TryString(msg)
	}
	r, ok := t.readers.Get().(*textReader)
	if !ok {
		r = &textReader{decoder: jsontree.NewDecoder(t.want)}
	}
	content.Value, ok = r.decoder.Decode(content.Bytes)
	if ok {
		msg = r.slate.Take(msg)
		engine.SetContent(msg, content)
	}
	text, err := t.parsed.TryString(msg)
	r.decoder.Forget()
	r.slate = engine.Slate{}
	t.readers.Put(r)
	return text, err
}
