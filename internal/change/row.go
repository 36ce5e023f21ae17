package change

import "slices"

// Span is a stretch of a text, in bytes. End is the offset after it.
type Span struct{ Start, End uint32 }

// Row is one image of a row, held as JSON text. A source reuses its rows:
//
//	row.Reset(table)
//	row.End(i, strconv.AppendInt(row.Begin(i), 7, 10))
//
// Columns are added in table order. One that is never added was left out by
// the source, which differs from NULL.
type Row struct {
	table *Table
	// text is `,"id":7,"name":"x"`. The encoder turns the first comma into a brace.
	text   []byte
	values []Span
	count  int

	jsonNulls []int
}

// Reset empties the row for a table.
func (r *Row) Reset(table *Table) {
	if r.table != table {
		r.fit(table)
	}
	r.text, r.count, r.jsonNulls = r.text[:0], 0, r.jsonNulls[:0]
	clear(r.values)
}

// fit makes no small buffers. Those of two workers would lie in one cache line, and
// their cores would take it from each other for every value.
func (r *Row) fit(table *Table) {
	const leastValues, leastText = 64, 1 << 10
	r.table, r.text = table, slices.Grow(r.text[:0], leastText)
	r.values = slices.Grow(r.values[:0], max(len(table.Columns), leastValues))[:len(table.Columns)]
}

// Begin returns the buffer to append the column's JSON value to.
func (r *Row) Begin(column int) []byte { return r.table.names[column].AppendTo(r.text) }

// End takes back the buffer from Begin, with the value appended.
func (r *Row) End(column int, text []byte) {
	r.values[column] = Span{uint32(len(r.text) + len(r.table.names[column].text)), uint32(len(text))}
	r.text = text
	r.count++
}

// SetNull adds the column as NULL.
func (r *Row) SetNull(column int) { r.End(column, append(r.Begin(column), "null"...)) }

// Value returns a column's JSON text, or nil if the source left it out.
func (r *Row) Value(column int) []byte {
	if r == nil || r.values[column].End == 0 {
		return nil
	}
	return r.text[r.values[column].Start:r.values[column].End]
}

// IsPartial reports whether the source left columns out.
func (r *Row) IsPartial() bool { return r != nil && r.count < len(r.values) }

func (r *Row) appendTo(dst []byte) []byte {
	switch {
	case r == nil:
		return append(dst, "null"...)
	case r.count == 0:
		return append(dst, "{}"...)
	}
	return append(append(append(dst, '{'), r.text[1:]...), '}')
}

// appendKey takes each key column from row, or else from fallback. The key is
// null when the table has none, or neither row has all of it.
func (t *Table) appendKey(dst []byte, row, fallback *Row) []byte {
	start := len(dst)
	for _, column := range t.Key {
		value := row.Value(column)
		if value == nil {
			value = fallback.Value(column)
		}
		if value == nil {
			dst = dst[:start]
			break
		}
		dst = append(t.names[column].AppendTo(dst), value...)
	}
	return enclose(dst, start)
}

// enclose makes an object of the members from start on, or null if there are none.
func enclose(dst []byte, start int) []byte {
	if len(dst) == start {
		return append(dst, "null"...)
	}
	dst[start] = '{'
	return append(dst, '}')
}

// keyChanged compares bytes: a change of letter case is a change.
func (t *Table) keyChanged(before, after *Row) bool {
	for _, column := range t.Key {
		old, current := before.Value(column), after.Value(column)
		if old != nil && current != nil && string(old) != string(current) {
			return true
		}
	}
	return false
}
