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
	quoted, rest := from.AppendPlain(append(dst, '"'), text)
	if len(rest) == 0 {
		return append(quoted, '"'), nil
	}
	var err error
	e.converted, err = from.AppendUTF8(e.converted[:0], rest)
	if err != nil {
		_, err = from.AppendUTF8(nil, text) // for the offset in all of the text
		return dst, err
	}
	// The rest's opening quote lands on the last byte so far, which is then put back.
	end := len(quoted) - 1
	last := quoted[end]
	quoted = jsonwrite.AppendString(quoted[:end], jsonscan.String(e.converted))
	quoted[end] = last
	return quoted, nil
}
