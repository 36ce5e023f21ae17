package change

import (
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/sluice/sluice/internal/jsonwrite"
)

type event struct {
	table      *Table
	start, end int
	keyLength  uint32
	// oldKey, before and after are offsets from start. oldKey is empty if absent.
	oldKey, before, after Span
	partial               bool
	origin, row           uint32
	op                    Op
	endsTransaction       bool
}

// Batch holds encoded events in one buffer.
type Batch struct {
	// FirstVersion is the metadata `version` of the first event, and each later
	// event has VersionStep more. Zero means that the source has no versions.
	FirstVersion int64
	// Zone is the one in which the source itself writes TIMESTAMP values as text, or nil.
	Zone *time.Location
	// Load is set on a batch with no events, which comes before a table's snapshot rows.
	Load *Load

	text    []byte
	events  []event
	origins []Origin
	tail    []byte // the current origin's text, up to the row's number
	// jsonNulls is in the order of the text. It may still have those of dropped events.
	jsonNulls []jsonNulls
	// While these are unset, a reader need not look at each event. isMixed is set once
	// there are events of several tables, and hasGaps once one between others was dropped.
	isMixed, hasGaps bool
	// keyGuess is the length of the last key that AddSnapshot wrote.
	keyGuess int
}

// SetOrigin says where the next events come from.
func (b *Batch) SetOrigin(origin Origin) {
	b.origins = append(b.origins, origin)
	tail := AppendInt(append(b.tail[:0], `,"ts_ms":`...), origin.TimeMS)
	tail = jsonwrite.AppendString(append(tail, `,"position":`...), origin.Position.log)
	tail[len(tail)-1] = ':'
	b.tail = append(AppendUint(tail, origin.Position.offset), ':')
}

// AddRow encodes a row change; the image that op lacks is nil. An update that
// changes the key becomes a delete and an insert, so keyed sinks stay right.
func (b *Batch) AddRow(op Op, before, after *Row, number int) {
	if op == Update && before != nil && after.table.keyChanged(before, after) {
		b.addRow(Delete, before, nil, nil, number)
		b.addRow(Insert, nil, after, before, number)
		return
	}
	b.addRow(op, before, after, nil, number)
}

func (b *Batch) addRow(op Op, before, after, replaced *Row, number int) {
	keyed, fallback := after, before
	if after == nil {
		keyed = before
	}
	if replaced != nil {
		fallback = replaced
	}
	table, start := keyed.table, len(b.text)
	e := b.addEvent(table, op, number)
	e.partial = before.IsPartial() || after.IsPartial()
	text := append(b.text, table.heads[op]...)
	keyStart := len(text)
	text = table.appendKey(text, keyed, fallback)
	e.keyLength = uint32(len(text) - keyStart)
	if replaced != nil {
		text = append(text, `,"old_key":`...)
		e.oldKey.Start = uint32(len(text) - start)
		text = table.appendKey(text, replaced, nil)
		e.oldKey.End = uint32(len(text) - start)
	}
	text = append(text, `,"before":`...)
	e.before.Start = uint32(len(text) - start)
	text = before.appendTo(text)
	e.before.End = uint32(len(text) - start)
	text = append(text, `,"after":`...)
	e.after.Start = uint32(len(text) - start)
	text = after.appendTo(text)
	e.after.End = uint32(len(text) - start)
	if e.partial {
		text = append(text, `,"partial":true`...)
	}
	b.finish(text, e)
	if len(before.JSONNulls())+len(after.JSONNulls()) > 0 {
		b.SetJSONNulls(before.JSONNulls(), after.JSONNulls())
	}
}

// AddStatement encodes a Truncate or DDL event. sql must be UTF-8.
func (b *Batch) AddStatement(op Op, name Name, sql string, effect *Effect, number int) {
	table := NewTable(Shape{Database: name.Database, Schema: name.Schema, Name: name.Table})
	table.effect = effect
	text := append(b.text, table.heads[op]...)
	text = jsonwrite.AppendString(append(text, `null,"before":null,"after":null,"sql":`...), sql)
	e := b.addEvent(table, op, number)
	e.keyLength = uint32(len("null"))
	b.finish(text, e)
}

// addEvent returns the event in its place, as copying one costs more than filling it.
func (b *Batch) addEvent(table *Table, op Op, number int) *event {
	if len(b.events) > 0 && b.events[len(b.events)-1].table != table {
		b.isMixed = true
	}
	b.events = append(b.events, event{})
	e := &b.events[len(b.events)-1]
	e.table, e.op, e.row = table, op, uint32(number)
	return e
}

// EndTransaction says that the last event, if it is in a transaction, is the last of it.
func (b *Batch) EndTransaction() {
	if b.AwaitsEnd() {
		b.events[len(b.events)-1].endsTransaction = true
	}
}

// AwaitsEnd reports whether the last event is in a transaction, and not known to end it.
func (b *Batch) AwaitsEnd() bool {
	if len(b.events) == 0 {
		return false
	}
	last := &b.events[len(b.events)-1]
	return !last.endsTransaction && b.origins[last.origin].Transaction != TransactionID{}
}

func (b *Batch) finish(text []byte, e *event) {
	text = append(AppendUint(append(text, b.tail...), uint64(e.row)), '"', '}')
	e.start, e.end, e.origin = len(b.text), len(text), uint32(len(b.origins)-1)
	b.text = append(text, '\n')
}

// Truncate drops all but the first n events.
func (b *Batch) Truncate(n int) {
	if n < len(b.events) {
		b.text, b.events = b.text[:b.events[n].start], b.events[:n]
		kept, _ := b.findJSONNulls(len(b.text))
		b.jsonNulls = b.jsonNulls[:kept]
	}
}

// DropFirst drops the first n events.
func (b *Batch) DropFirst(n int) {
	if n >= len(b.events) {
		b.Truncate(0)
	} else {
		b.events = slices.Delete(b.events, 0, n)
	}
}

// DropFunc drops each event i for which drop(i) is true.
func (b *Batch) DropFunc(drop func(i int) bool) {
	kept := 0
	for i := range b.events {
		if !drop(i) {
			b.events[kept] = b.events[i]
			kept++
		}
	}
	b.events, b.hasGaps = b.events[:kept], b.hasGaps || kept < len(b.events)
}

// keptText is the most memory that Take keeps for the next events.
const keptText = 2 << 20

// recycled holds empty batches, for their buffers.
var recycled sync.Pool

// Take returns the events, and empties b, which keeps its origin. They are copied to
// memory of about their size, unless b can go on in the buffers of a recycled batch.
func (b *Batch) Take() Batch {
	taken := Batch{Zone: b.Zone, text: b.text, events: b.events, origins: slices.Clone(b.origins), isMixed: b.isMixed, hasGaps: b.hasGaps}
	taken.jsonNulls, b.jsonNulls, b.isMixed, b.hasGaps = b.jsonNulls, nil, false, false
	b.origins = slices.Delete(b.origins, 0, max(len(b.origins)-1, 0))
	if cap(b.text) > keptText {
		taken.events, b.text, b.events = slices.Clone(b.events), nil, b.events[:0]
		return taken
	}
	if len(b.text) > cap(b.text)/2 {
		if spare, ok := recycled.Get().(*Batch); ok {
			b.text, b.events = spare.text, spare.events
			return taken
		}
	}
	taken.text, taken.events = cloneWithRoom(b.text), cloneWithRoom(b.events)
	b.text, b.events = b.text[:0], b.events[:0]
	return taken
}

// cloneWithRoom lets a buffer be recycled for a batch that is a little larger. Growing
// it then would add a quarter, and cost a distant sink that much of its window.
func cloneWithRoom[E any](list []E) []E { return append(make([]E, 0, len(list)+len(list)/12), list...) }

// Recycle lets later events overwrite b's. Nothing that was read from b may still be in use.
func (b *Batch) Recycle() {
	const worthIt = 64 << 10
	if cap(b.text) >= worthIt && cap(b.text) <= keptText {
		recycled.Put(&Batch{text: b.text[:0], events: b.events[:0]})
	}
}

// Claim brings b's spare memory into this core's cache in one sweep. Another core has
// often read it last, and fetching it from there line by line would stall every row.
func (b *Batch) Claim() {
	clear(b.text[len(b.text):cap(b.text)])
	clear(b.events[len(b.events):cap(b.events)])
}

// Len is the number of events.
func (b *Batch) Len() int { return len(b.events) }

// TextSize is the length of all the events' JSON.
func (b *Batch) TextSize() int { return len(b.text) }

// Size is the memory that the batch holds.
func (b *Batch) Size() int {
	return cap(b.text) + cap(b.events)*int(unsafe.Sizeof(event{})) + cap(b.origins)*int(unsafe.Sizeof(Origin{})) +
		cap(b.jsonNulls)*int(unsafe.Sizeof(jsonNulls{}))
}

// Body is the JSON of event i.
func (b *Batch) Body(i int) []byte {
	e := &b.events[i]
	return b.text[e.start:e.end:e.end]
}

// Lines is the text from the start of event first to the end of event last. Each
// is on a line of its own, and any that were dropped are still between them.
func (b *Batch) Lines(first, last int) []byte {
	end := b.events[last].end
	return b.text[b.events[first].start:end:end]
}

// WholeLines is count events from first on, each with its newline. It is nil if some
// between them were dropped.
func (b *Batch) WholeLines(first, count int) []byte {
	events := b.events[first : first+count]
	for i := 1; b.hasGaps && i < count; i++ {
		if events[i].start != events[i-1].end+1 {
			return nil
		}
	}
	return b.text[events[0].start : events[count-1].end+1]
}

// Subject is equal for two events only if their op, database and table are.
type Subject struct {
	table *Table
	op    Op
}

// Subject is that of event i.
func (b *Batch) Subject(i int) Subject { return Subject{b.events[i].table, b.events[i].op} }

// Key is the JSON of event i's key.
func (b *Batch) Key(i int) []byte {
	e := &b.events[i]
	start := e.start + len(e.table.heads[e.op])
	return b.text[start : start+int(e.keyLength)]
}

// After is the JSON of event i's second image.
func (b *Batch) After(i int) []byte {
	e := &b.events[i]
	return b.Body(i)[e.after.Start:e.after.End]
}

// Position is the `position` of event i.
func (b *Batch) Position(i int) string {
	e := &b.events[i]
	return b.origins[e.origin].Position.OfRow(int(e.row))
}

// Time is when the source took event i.
func (b *Batch) Time(i int) time.Time { return time.UnixMilli(b.origins[b.events[i].origin].TimeMS) }

// Row is the number in event i's position.
func (b *Batch) Row(i int) int { return int(b.events[i].row) }

// Op is the kind of event i.
func (b *Batch) Op(i int) Op { return b.events[i].op }

// Table is that of event i.
func (b *Batch) Table(i int) *Table { return b.events[i].table }

// HasOldKey reports whether event i is the insert with which a row gets a new key.
func (b *Batch) HasOldKey(i int) bool { return b.events[i].oldKey.End > 0 }
