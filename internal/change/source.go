package change

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/plugin"
)

// HasOwnShape reports whether Shape and Origin are those of this change. After
// archive and unarchive, every message carries those of the first.
func (e *Event) HasOwnShape() bool {
	return e.Shape != nil && (e.position == "" || e.position == e.Origin.position(e.Row))
}

// NewKey returns the key that replaces msg's, if msg is the delete that an
// update of the key gave.
func NewKey(msg *service.Message) []byte {
	chunk, index, _ := plugin.SourceOf(msg)
	if source, ok := chunk.(interface{ changes() *Batch }); ok {
		if b := source.changes(); index+1 < b.Len() && b.events[index+1].oldKey.end != 0 {
			return b.Key(index + 1)
		}
	}
	return nil
}

// ShapeOf tells delivery where a batch must end.
func (b *Batch) ShapeOf(first, count int) (shape *plugin.Shape, run int) {
	events := b.events[first : first+count]
	table := events[0].table
	switch events[0].op {
	case Truncate:
		return nil, 1
	case DDL:
		return &table.ddl, 1
	}
	for run < count && events[run].table == table && events[run].op <= Snapshot {
		run++
	}
	return &table.rows, run
}

var _ plugin.Shaped = (*Batch)(nil)
