package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/tablefilter"
)

// keptID is the entry of an input's own checkpoint that names its twin in a sink. It lets
// the config be edited, and tells a sink that has lost its position from a new one.
const keptID = "kept"

// Kept is an input's checkpoint in the sink of a Keeper. A nil Kept has no position.
type Kept struct {
	keeper Keeper
	self   KeptOwner
	tables tablefilter.Filter
}

// KeptOwner says whose a checkpoint in a sink is. Later releases must read it.
type KeptOwner struct {
	Input string `json:"input"`
	// Reader is a digest of the input's addresses and of what it reads there.
	Reader      string  `json:"reader"`
	Tables      []Names `json:"tables"`
	Destination string  `json:"destination"`
	// Sibling tells apart the inputs of one stream, and Stream is a digest of them all.
	Sibling int    `json:"sibling,omitempty"`
	Stream  string `json:"stream,omitempty"`
}

// NewKept takes the owner's Destination from the keeper.
func NewKept(keeper Keeper, owner KeptOwner, tables tablefilter.Filter) *Kept {
	owner.Destination = Digest(keeper.Keeping().Destination)
	return &Kept{keeper, owner, tables}
}

// ownerInput stands where an entry names its kind of input, as any kind reads an owner.
const ownerInput = "any"

// identify finds this pipeline's checkpoint, or names a new one. local may be nil.
func (k *Kept) identify(ctx context.Context, local Store) (id string, err error) {
	keeping := k.keeper.Keeping()
	if keeping.ID != "" && k.self.Sibling > 0 {
		return fmt.Sprintf("%s.%d", keeping.ID, k.self.Sibling+1), nil
	}
	if keeping.ID != "" {
		return keeping.ID, nil
	}
	stored, err := k.keeper.ReadEntry(ctx, Owner)
	if err != nil {
		return "", err
	}
	remembered := k.remembered(ctx, local)
	var rivals []string
	for _, id := range slices.Sorted(maps.Keys(stored)) {
		switch owner := ownerIn(ctx, stored[id]); {
		case owner == nil || owner.Destination != k.self.Destination:
		case owner.Input == k.self.Input && (id == remembered || remembered == "" && owner.Reader == k.self.Reader):
			return id, nil
		case (owner.Stream == "" || owner.Stream != k.self.Stream) && anyPair(owner.Tables, k.self.Tables, Names.Overlaps):
			rivals = append(rivals, id)
		}
	}
	if len(rivals) > 0 && remembered == "" {
		err = k.refuseRivals(ctx, rivals)
	}
	// A pipeline keeps its id when it is edited, so one that once had this config may still have the id.
	for id = Digest(k.self.Input, k.self.Reader, k.self.Destination); ; id = Digest(id) {
		if owner := ownerIn(ctx, stored[id]); owner == nil || owner.Reader == k.self.Reader {
			return id, err
		}
	}
}

// ownerIn takes a damaged entry for none.
func ownerIn(ctx context.Context, entry []byte) *KeptOwner {
	owner, _ := Load[KeptOwner](ctx, &memory{entries: Entries{Owner: entry}}, Owner, ownerInput)
	return owner
}

// refuseRivals takes pipelines whose patterns may match this one's tables. It lets those pass that have written only others.
func (k *Kept) refuseRivals(ctx context.Context, rivals []string) error {
	written, err := k.keeper.ReadTables(ctx)
	if err != nil {
		return err
	}
	keeping := k.keeper.Keeping()
	for _, rival := range rivals {
		if len(written[rival]) > 0 && !slices.ContainsFunc(written[rival], func(n change.Name) bool { return k.tables.Match(n.Database, n.Table) }) {
			continue
		}
		return failure.Stopf("%s has the position %s, of a pipeline with another source or other tables, which may write to the same tables as this one", keeping.Place, rival).
			WithFix("if this pipeline replaces that one, set %s: %q on the output, and it goes on from there; if it runs beside it, set %[1]s to a new name", keeping.IDField, rival)
	}
	return nil
}

// remembered takes a damaged entry for none.
func (k *Kept) remembered(ctx context.Context, local Store) string {
	if local == nil {
		return ""
	}
	if id, _ := Load[string](ctx, local, keptID, ownerInput); id != nil {
		return *id
	}
	return ""
}

func (k *Kept) newMemory(id string, entries Entries) memory {
	if entries == nil {
		entries = Entries{}
	}
	return memory{entries, fmt.Sprintf("%s, under the id %s", k.keeper.Keeping().Place, id)}
}

// Prefer returns the checkpoint in the sink if that has a position, and otherwise local, which
// may be nil. It is for an operator's commands, and fences a running pipeline only if
// Position is written.
func (k *Kept) Prefer(ctx context.Context, local Store) (Store, error) {
	if k == nil {
		return local, nil
	}
	id, err := k.identify(ctx, local)
	if err != nil {
		return nil, err
	}
	entries, err := k.keeper.ReadEntries(ctx, id)
	if err != nil || entries[Position] == nil {
		return local, err
	}
	return &edited{k.newMemory(id, entries), k, id}, nil
}

// IsInSink reports whether Prefer has chosen the checkpoint in the sink.
func IsInSink(preferred Store) bool {
	_, isEdited := preferred.(*edited)
	return isEdited
}

// Forget has local stand alone, as after an operator has chosen its position.
func (k *Kept) Forget(ctx context.Context, local Store) error {
	if k == nil {
		return nil
	}
	return local.Delete(ctx, keptID)
}

// edited writes all its entries to the sink along with Position.
type edited struct {
	memory
	kept *Kept
	id   string
}

func (e *edited) Put(ctx context.Context, entry string, data []byte) error {
	e.entries[entry] = data
	if entry != Position {
		return nil
	}
	book := e.kept.newBook(e.id)
	defer book.Close()
	if err := book.Take(ctx); err != nil {
		return err
	}
	book.entries = e.entries
	return book.Commit(ctx, &Commit{ForgetsOpen: true})
}

// Book is a checkpoint in a sink, as the pipeline that writes it has it. It is a Store
// in memory, which Commit brings to the sink.
type Book struct {
	memory
	Ledger Ledger
	// WasLost is set if the sink once had this pipeline's position, and now has none.
	WasLost bool

	kept     *Kept
	id       string
	stored   Entries
	sequence int64
}

func (k *Kept) newBook(id string) *Book {
	return &Book{Ledger: k.keeper.NewLedger(id), kept: k, id: id}
}

// Open fences any other process, and reads the checkpoint. local may be nil.
func (k *Kept) Open(ctx context.Context, local Store) (*Book, error) {
	id, err := k.identify(ctx, local)
	if err != nil {
		return nil, err
	}
	book := k.newBook(id)
	if err := book.Take(ctx); err != nil {
		_ = book.Close()
		return nil, err
	}
	book.WasLost = book.entries[Position] == nil && k.remembered(ctx, local) != ""
	return book, nil
}

// Take reads the checkpoint again, for a new lane.
func (b *Book) Take(ctx context.Context) error {
	stored, err := b.Ledger.Take(ctx)
	if err != nil {
		return err
	}
	b.stored, b.sequence, b.memory = stored, 0, b.kept.newMemory(b.id, maps.Clone(stored))
	return Save(ctx, b, Owner, ownerInput, b.kept.self)
}

// Remember notes in the input's own checkpoint that the sink has a position.
func (b *Book) Remember(ctx context.Context, local Store) error {
	if b.kept.remembered(ctx, local) == b.id {
		return nil
	}
	return Save(ctx, local, keptID, ownerInput, b.id)
}

// Keeper is the output that the book belongs to.
func (b *Book) Keeper() Keeper { return b.kept.keeper }

// IsCurrent reports whether the sink has all entries as they are.
func (b *Book) IsCurrent() bool { return maps.EqualFunc(b.entries, b.stored, bytes.Equal) }

// Commit fills in c's Sequence and Entries, and commits it.
func (b *Book) Commit(ctx context.Context, c *Commit) error {
	c.Sequence, c.Entries = b.sequence+1, Entries{}
	for entry := range b.stored {
		c.Entries[entry] = nil
	}
	maps.Copy(c.Entries, b.entries)
	maps.DeleteFunc(c.Entries, func(entry string, data []byte) bool { return bytes.Equal(data, b.stored[entry]) })
	if err := b.Ledger.Commit(ctx, c); err != nil {
		return err
	}
	b.stored, b.sequence = maps.Clone(b.entries), c.Sequence
	return nil
}

// Close leaves the sink to another process.
func (b *Book) Close() error {
	b.Ledger.Close()
	return nil
}

// memory is a Store that lasts no longer than the process.
type memory struct {
	entries Entries
	place   string
}

func (m *memory) Get(_ context.Context, entry string) ([]byte, error) { return m.entries[entry], nil }

func (m *memory) Put(_ context.Context, entry string, data []byte) error {
	m.entries[entry] = data
	return nil
}

func (m *memory) Delete(_ context.Context, entry string) error {
	delete(m.entries, entry)
	return nil
}

func (m *memory) Describe(string) string { return m.place }
func (*memory) Close() error             { return nil }
