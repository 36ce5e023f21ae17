package rowsink

import (
	"slices"
	"strings"
	"unsafe"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/message"
)

// Evaluator runs an output's Bloblang on the rows of one batch.
type Evaluator struct {
	// Count is that of the batch's messages.
	Count   int
	names   strings.Builder
	scratch scratch
	// values is the block in which the next results of the mapping go.
	values []byte
}

// Name works out a name for one of a change's rows.
func (v *Evaluator) Name(name *Name, item message.Item, e *change.Event, row string) (string, error) {
	return name.render(&v.names, image{item, e, row, &v.scratch})
}

// Map returns what a mapping makes of one of a change's rows.
func (v *Evaluator) Map(m *mapper.Mapper, item message.Item, e *change.Event, row string) (value string, isDeleted bool, err error) {
	w := m.Worker()
	defer w.Release()
	isDeleted, err = w.Map(image{item, e, row, &v.scratch}.viewFor(m), engine.Content{Bytes: unsafe.Slice(unsafe.StringData(row), len(row))})
	if err != nil {
		return "", false, failure.Rejectf("mapping the row %.200s of %s: %w", e.Key, tableOf(e), err)
	}
	if isDeleted {
		return "", true, nil
	}
	const blockBytes = 32 << 10
	if room := 2 * len(row); cap(v.values) < room {
		v.values = make([]byte, 0, max(room, min(blockBytes, room*v.Count)))
	}
	text := w.Append(v.values)
	v.values = text[len(text):]
	return jsonscan.String(text), false, nil
}

// DependsOnOrder reports whether Bloblang must see one row after another, as a counter or a clock must. m may be nil.
func DependsOnOrder(m *mapper.Mapper, names ...*Name) bool {
	return m != nil && m.DependsOnOrder() || slices.ContainsFunc(names, func(name *Name) bool {
		return name.has(func(p piece) bool { return p.reads.DependsOnOrder() })
	})
}
