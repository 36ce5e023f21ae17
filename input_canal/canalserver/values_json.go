package canalserver

import (
	"bytes"
	"cmp"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
)

var errTwoReadings = failure.Rejectf("the document has a backslash that is an escape from some releases of canal, and plain text from others").
	WithFix("set %s to the server's release, such as 1.1.8", fieldServerVersion)

func (v *values) json(dst []byte, c *cell, _ *change.Column) ([]byte, error) {
	if len(c.value) == 0 {
		return append(dst, "null"...), nil
	}
	if v.damaged(c.value) {
		return nil, errDamagedText
	}
	compact, err := jsonscan.AppendCompact(dst, c.value)
	switch {
	case err == nil && v.server.writesAsJSON(c.value):
		return compact, nil
	case !utf8.Valid(c.value):
		return nil, errDamagedText
	}
	return v.repairedJSON(dst, c.value, err)
}

// repairedJSON reads text as each possible release would have meant it. Those
// that could have written it must agree. syntax is why it is not JSON, if it is not.
func (v *values) repairedJSON(dst, text []byte, syntax error) ([]byte, error) {
	var document []byte
	for _, form := range v.server.jsonForms() {
		var ok bool
		v.scratch, ok = form.repair(v.scratch[:0], text)
		if !ok {
			continue
		}
		reading, err := jsonscan.AppendCompact(nil, v.scratch)
		switch {
		case err != nil:
		case document != nil && !bytes.Equal(document, reading):
			return nil, errTwoReadings
		default:
			document = reading
		}
	}
	switch {
	case document != nil:
		return append(dst, document...), nil
	case syntax != nil && bytes.IndexByte([]byte(`{["`), text[0]) < 0:
		return nil, failure.Rejectf("%w; canal sends an SQL expression for a partial update", syntax).
			WithFix("SET PERSIST binlog_row_value_options = '' on MySQL, or read the table with mysql_binlog")
	}
	return nil, failure.Rejectf("%w; before 1.1.8, canal leaves some quotes in a document unescaped", cmp.Or(syntax, errNotCarried.Err)).
		WithFix("upgrade canal, correct %s if it is set, or read the table with mysql_binlog", fieldServerVersion)
}
