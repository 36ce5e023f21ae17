package snapshot

import (
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/rows"
)

// maxWindowBytes bounds the windows of all chunks together.
const maxWindowBytes = 16 << 20

// window holds the changes to a table that a SELECT may or may not see. Applying
// all of them to a row gives its state at the window's end, whichever it saw.
type window struct {
	edits map[string]*edit // by the JSON of the key
	bytes int
}

// edit is what a window does to one row.
type edit struct {
	// isGone is set for a row that the stream has deleted, or inserted anew, and
	// isIncomplete if that insert left columns out.
	isGone, isIncomplete bool
	// updates are the images that the stream has given the row, oldest first.
	updates []image
	// isWhole is set once an update has replaced every column.
	isWhole  bool
	rejected error
}

// image is a row's JSON, with the names of the columns in which null is JSON's own.
type image struct {
	text      string
	jsonNulls []string
}

func imageAfter(events *change.Batch, i int) image {
	after := image{text: string(events.After(i))}
	_, columns := events.JSONNulls(i)
	for _, column := range columns {
		after.jsonNulls = append(after.jsonNulls, events.Table(i).Columns[column].Name)
	}
	return after
}

// add takes a change, of which events holds the one or two messages.
func (w *window) add(c rows.Change, events *change.Batch) {
	const editBytes = 128
	if w.edits == nil {
		w.edits = map[string]*edit{}
	}
	for i := range events.Len() {
		key := events.Key(i)
		e := w.edits[string(key)]
		if e == nil {
			e = &edit{}
			w.edits[string(key)] = e
			w.bytes += editBytes + len(key)
		}
		if events.Op(i) != change.Update {
			e.isGone, e.isIncomplete = true, e.isIncomplete || c.Op == change.Insert && c.After.IsPartial()
			continue
		}
		e.updates = append(e.updates, imageAfter(events, i))
		w.bytes += len(events.After(i))
		if isWhole := !c.After.IsPartial(); isWhole || c.Rejected != nil {
			e.isWhole, e.rejected = e.isWhole || isWhole, c.Rejected
		}
	}
}

// apply brings a selected row up to date. It returns why that has no exact JSON, if it has none.
func (e *edit) apply(row *change.Row, table *change.Table, selected image, rejected error) error {
	values, isJSONNull := map[string]string{}, map[string]bool{}
	for _, next := range append([]image{selected}, e.updates...) {
		for name, value := range members(next.text) {
			values[name], isJSONNull[name] = value, slices.Contains(next.jsonNulls, name)
		}
	}
	row.Reset(table)
	for i, column := range table.Columns {
		row.End(i, append(row.Begin(i), values[column.Name]...))
		if isJSONNull[column.Name] {
			row.NoteJSON(i)
		}
	}
	if e.isWhole || e.rejected != nil {
		return e.rejected
	}
	return rejected
}
