package schema

import "strings"

// ParseColumnType reads a type in any of DDL's spellings, such as SERIAL or
// NUMERIC(8, 3) UNSIGNED. Attributes after the sign are ignored.
func ParseColumnType(text string) (Column, error) {
	var spec columnSpec
	p := newParser(Query{SQL: text}, Dialect{})
	p.columnType(&spec)
	for _, label := range spec.labels {
		// The server drops a label's trailing spaces.
		spec.Labels = append(spec.Labels, strings.TrimRight(label.text, " "))
	}
	return spec.Column, p.err
}
