package change

import (
	"context"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// The metadata of a change event. MetaKey is the key's JSON text, and is
// absent when the key is null.
const (
	MetaOp       = "op"
	MetaDatabase = "database"
	MetaTable    = "table"
	MetaKey      = "key"
	MetaVersion  = "version"
	// MetaRemovesRows is true on a statement that makes rows vanish with no row event.
	MetaRemovesRows = "removes_rows"
)

// VersionStep leaves a free version before each event's, for the delete that
// change_filter sends first when a row moves between its rules.
const VersionStep = 2

var opMeta = func() (boxed [len(OpNames)]any) {
	for op, name := range OpNames {
		boxed[op] = name
	}
	return boxed
}()

// Message builds the message for event i.
func (b *Batch) Message(ctx context.Context, i int) *service.Message {
	e := &b.events[i]
	msg := service.NewMessage(b.Body(i))
	msg.MetaSetMut(MetaOp, opMeta[e.op])
	msg.MetaSetMut(MetaDatabase, e.table.databaseMeta)
	msg.MetaSetMut(MetaTable, e.table.nameMeta)
	if key := b.Key(i); len(key) > len("null") {
		// The text never changes once the batch is pushed.
		msg.MetaSetMut(MetaKey, unsafe.String(&key[0], len(key)))
	}
	if b.FirstVersion != 0 {
		msg.MetaSetMut(MetaVersion, b.FirstVersion+VersionStep*int64(i))
	}
	if e.removesRows {
		msg.MetaSetMut(MetaRemovesRows, true)
	}
	return msg.WithContext(ctx)
}

// BareMessage is Message with no metadata for a row.
func (b *Batch) BareMessage(ctx context.Context, i int) *service.Message {
	if b.events[i].op > Snapshot {
		return b.Message(ctx, i)
	}
	return service.NewMessage(b.Body(i)).WithContext(ctx)
}
