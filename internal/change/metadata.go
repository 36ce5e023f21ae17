package change

import "unsafe"

// The metadata of a change event. MetaKey is the key's JSON text, and is
// absent when the key is null.
const (
	MetaOp       = "op"
	MetaDatabase = "database"
	MetaTable    = "table"
	MetaKey      = "key"
	MetaVersion  = "version"
	// MetaTransaction is the same text on all changes of one transaction, and
	// MetaTransactionEnd is true on the last of them.
	MetaTransaction    = "transaction"
	MetaTransactionEnd = "transaction_end"
	// MetaRemovesRows is true on a statement that makes rows vanish with no row event.
	MetaRemovesRows = "removes_rows"
)

// MetadataDocs ends the description of each change input.
const MetadataDocs = "\n\nEach change has the metadata `op`, `database`, `table` and `key`. The changes of one transaction share the metadata `transaction`, " +
	"and the last of them has `transaction_end`. See [the change event](../event-format.md#metadata)."

// VersionStep leaves a free version before each event's, for the delete that
// change_filter sends first when a row moves between its rules.
const VersionStep = 2

var opMeta = func() (boxed [len(OpNames)]any) {
	for op, name := range OpNames {
		boxed[op] = name
	}
	return boxed
}()

// Metadata is what travels beside an event's JSON. What is absent is zero.
type Metadata struct {
	// These are strings. Benthos takes them as `any`, and boxing them once for a
	// table saves three allocations for each row.
	Op, Database, Table any

	Key                          string
	Version                      int64
	Transaction                  TransactionID
	EndsTransaction, RemovesRows bool
}

// Metadata returns that of event i. It shares b's text, which must no longer change.
func (b *Batch) Metadata(i int) Metadata {
	e := &b.events[i]
	meta := Metadata{
		Op: opMeta[e.op], Database: e.table.databaseMeta, Table: e.table.nameMeta, Version: b.Version(i),
		Transaction: b.origins[e.origin].Transaction, EndsTransaction: e.endsTransaction,
		RemovesRows: e.table.effect != nil && e.table.effect.RemovesRows,
	}
	if key := b.Key(i); len(key) > len("null") {
		meta.Key = unsafe.String(&key[0], len(key))
	}
	return meta
}

// Version is that of event i, or 0 if the source has none.
func (b *Batch) Version(i int) int64 {
	if b.FirstVersion == 0 {
		return 0
	}
	return b.FirstVersion + VersionStep*int64(i)
}
