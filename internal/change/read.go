package change

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
)

// Event is a change as a later component reads it. Its strings share the
// message's memory.
type Event struct {
	Op                      Op
	Database, Schema, Table string
	// Key, OldKey, Before and After are JSON objects, or empty for null or absent.
	Key, OldKey, Before, After string
	Partial                    bool
	SQL                        string
	TimeMS                     int64
	// OpSpan, BeforeSpan and AfterSpan tell where those members' values are in the
	// body, with any quotes. The span of a member that is absent is zero.
	OpSpan, BeforeSpan, AfterSpan Span
	// IsVerbatim is set for a row whose body is as its source wrote it.
	IsVerbatim bool

	// Shape and Origin travel beside the JSON, and are nil for a change that no
	// input of this process made, such as one read back from Kafka. Origin is one
	// pointer for the rows of one source event within a chunk.
	Shape  *Table
	Origin *Origin
	// Effect is that of a statement, and is nil wherever Shape is not its own.
	// schema.EffectOf then finds it from the SQL.
	Effect *Effect
	// Row is the number in the position, if there is an Origin.
	Row int
	// Zone is the Batch's.
	Zone *time.Location

	position string
	batch    *Batch
	index    int
}

// Position is the event's `position`.
func (e *Event) Position() string {
	if e.position == "" && e.Origin != nil {
		return e.Origin.Position.OfRow(e.Row)
	}
	return e.position
}

// HasOwnShape reports whether Shape and Origin are those of this change. After
// archive and unarchive, every message carries those of the first.
func (e *Event) HasOwnShape() bool {
	return e.Shape != nil && (e.position == "" || e.position == e.Origin.Position.OfRow(e.Row))
}

// JSONNulls indexes the columns of Shape in which `null` is JSON's own value, and not SQL's NULL.
// They are as the source made the change, whatever a processor has made of its body since.
func (e *Event) JSONNulls() (before, after []int) {
	if e.batch == nil || len(e.batch.jsonNulls) == 0 || !e.HasOwnShape() {
		return nil, nil
	}
	return e.batch.JSONNulls(e.index)
}

// NewKey returns the key that replaces e's, if e is the delete that an update of the key gave.
func (e *Event) NewKey() []byte {
	if b, next := e.batch, e.index+1; b != nil && next < b.Len() && b.events[next].oldKey.End != 0 {
		return b.Key(next)
	}
	return nil
}

// Read takes apart a body that was made from event i of source, which may be nil. That
// costs no parsing while the body is unchanged. A body that is not a change is a reject.
func Read(body []byte, source *Batch, i int) (e Event, err error) {
	text := jsonscan.String(body)
	if source != nil {
		made := &source.events[i]
		e.setSource(source, i)
		if made.op.IsRow() && len(body) == made.end-made.start && &body[0] == &source.text[made.start] {
			e.IsVerbatim = true
			e.fromOffsets(text, made, Layout{made.op, made.before, made.after})
			return e, nil
		}
	}
	err = e.parse(text)
	if !e.Op.IsRow() && e.HasOwnShape() && e.Op == source.events[i].op {
		e.Effect = e.Shape.effect
	}
	return e, err
}

// Layout is the op of a row's event, and where its rows are.
type Layout struct {
	Op            Op
	Before, After Span
}

// ReadRewritten is Read for a body that is event i's with other rows, and perhaps another op of the same length.
func ReadRewritten(body []byte, layout Layout, source *Batch, i int) (e Event) {
	e.setSource(source, i)
	e.fromOffsets(jsonscan.String(body), &source.events[i], layout)
	return e
}

func (e *Event) setSource(source *Batch, i int) {
	made := &source.events[i]
	e.Shape, e.Origin, e.Row = made.table, &source.origins[made.origin], int(made.row)
	e.Zone, e.batch, e.index = source.Zone, source, i
}

func (e *Event) fromOffsets(text string, made *event, layout Layout) {
	object := func(s Span) string {
		// No object is as long as null, and looking at the text would cost a cache miss.
		if s.End-s.Start == uint32(len("null")) {
			return ""
		}
		return text[s.Start:s.End]
	}
	keyStart := uint32(len(made.table.heads[made.op]))
	e.Op, e.Partial, e.TimeMS = layout.Op, made.partial, e.Origin.TimeMS
	e.Database, e.Schema, e.Table = made.table.Database, made.table.Schema, made.table.Name
	e.Key, e.OldKey = object(Span{keyStart, keyStart + made.keyLength}), object(made.oldKey)
	e.Before, e.After = object(layout.Before), object(layout.After)
	const opStart = uint32(len(`{"op":`))
	e.OpSpan = Span{opStart, opStart + uint32(len(`""`)+len(OpNames[made.op]))}
	e.BeforeSpan, e.AfterSpan = layout.Before, layout.After
}

func (e *Event) parse(text string) error {
	op := -1
	if gjson.Valid(text) {
		gjson.Parse(text).ForEach(func(name, value gjson.Result) bool {
			if name.Str == "op" {
				op, e.OpSpan = slices.Index(OpNames[:], value.Str), spanOf(value)
			} else {
				e.set(name.Str, value)
			}
			return true
		})
	}
	if op < 0 {
		return failure.Rejectf("the message is not a change event: a JSON object whose op is one of %v", OpNames).
			WithFix("put this component before any processor that reshapes the event")
	}
	e.Op = Op(op)
	return nil
}

func spanOf(value gjson.Result) Span {
	return Span{uint32(value.Index), uint32(value.Index + len(value.Raw))}
}

func (e *Event) set(name string, value gjson.Result) {
	var object string
	if value.IsObject() {
		object = value.Raw
	}
	switch name {
	case "database":
		e.Database = value.Str
	case "schema":
		e.Schema = value.Str
	case "table":
		e.Table = value.Str
	case "key":
		e.Key = object
	case "old_key":
		e.OldKey = object
	case "before":
		e.Before, e.BeforeSpan = object, spanOf(value)
	case "after":
		e.After, e.AfterSpan = object, spanOf(value)
	case "partial":
		e.Partial = value.Bool()
	case "sql":
		e.SQL = value.Str
	case "ts_ms":
		e.TimeMS = value.Int()
	case "position":
		e.position = value.Str
	}
}
