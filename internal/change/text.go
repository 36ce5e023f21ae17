package change

import (
	"errors"

	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// TextEncoder writes text of any charset as a JSON string. It keeps a buffer,
// so each goroutine needs its own.
type TextEncoder struct{ converted []byte }

// Append fails on bytes that are not valid in the charset.
func (e *TextEncoder) Append(dst, text []byte, from *charset.Charset) ([]byte, error) {
	if from.IsUTF8() || from.IsASCII(text) {
		quoted, valid := jsonwrite.AppendUTF8(dst, text)
		if !valid {
			return dst, errors.New("the text is not valid UTF-8")
		}
		return quoted, nil
	}
	var err error
	e.converted, err = from.AppendUTF8(e.converted[:0], text)
	if err != nil {
		return dst, err
	}
	return jsonwrite.AppendString(dst, jsonscan.String(e.converted)), nil
}
