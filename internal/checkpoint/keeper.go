package checkpoint

import (
	"context"

	"github.com/sluice/sluice/internal/change"
)

// Entries are a checkpoint's, by name.
type Entries map[string][]byte

// Keeper is an output that can store checkpoints in its sink, each in the transaction
// that writes the changes before it. Each checkpoint there has an id.
type Keeper interface {
	// Keeping says what tells this output's checkpoints from those of others in its sink.
	Keeping() Keeping
	// ReadEntry returns one entry of every checkpoint, by id. It changes nothing.
	ReadEntry(ctx context.Context, entry string) (map[string][]byte, error)
	// ReadEntries returns all of one checkpoint. It changes nothing.
	ReadEntries(ctx context.Context, id string) (Entries, error)
	// ReadTables returns the source's tables that the sink has copies of, by id. It changes nothing.
	ReadTables(ctx context.Context) (map[string][]change.Name, error)
	// NewLedger makes no connection yet.
	NewLedger(id string) Ledger
}

// Keeping describes a Keeper.
type Keeping struct {
	// ID is the user's name for the checkpoint, or empty. IDField is the setting for it.
	ID, IDField string
	// Destination is equal for two outputs that write a change to the same place in a sink.
	Destination string
	// Place tells an operator where the checkpoints are.
	Place string
}

// Ledger writes one checkpoint, and the changes that its Keeper holds for it. It classifies its failures.
type Ledger interface {
	// Take fences whoever has written the checkpoint so far, and returns it. A later call
	// fails if another has taken it meanwhile. It forgets all that is held.
	Take(ctx context.Context) (Entries, error)
	// Rewind forgets what is held of the messages from a number on.
	Rewind(first int64)
	// Holds reports whether anything is held of the messages below a number.
	Holds(end int64) bool
	// Overlap is how far the ledger would now work ahead of a commit.
	Overlap() Overlap
	// Commit writes all of c or nothing. After a retry it gets the same one again,
	// and must tell whether the first try went through. ctx lasts as long as the lane.
	Commit(ctx context.Context, c *Commit) error
	// Witness is a query that gives 1 on the sink's own server, if that is MySQL, and
	// otherwise is empty. SharesServer tells that the source's server has answered so.
	Witness() string
	SharesServer()
	Close()
}

// Overlap is zero for a ledger that works on one commit at a time, and has begun none ahead.
type Overlap struct {
	// Commits is how many it can have under way, and Messages how few are worth one of them.
	Commits, Messages int
}

// Commit is a step of a checkpoint, with the messages that lead to it. They are known by
// their numbers in their lane. A statement, such as DDL, is alone in its Commit.
type Commit struct {
	// Sequence counts the commits since Take, from 1.
	Sequence int64
	// Entries are those that have changed. One that is nil is gone.
	Entries Entries
	// End is the number after the last message.
	End int64
	// IsWhole is set if End is between two of the source's transactions. Otherwise no reader
	// may see the messages yet: they stay open until a later commit is whole.
	IsWhole bool
	// Ahead has the Ends of the next commits, which are whole and have only rows. The ledger
	// may begin to write those. They come in this order, until a Halt, a new lane or a zero Overlap.
	Ahead []int64
	// ForgetsOpen is set if the source will send again what earlier commits left open.
	ForgetsOpen bool
	// Loads are the snapshots that begin among the messages.
	Loads []TableLoad
	// SetAside skips or dead-letters a message that the sink will never take, or else
	// returns why not. inRow counts those that came right before it.
	SetAside func(ctx context.Context, rejected Rejected, inRow int) error
}

// TableLoad is the start of a table's snapshot, before message Number.
type TableLoad struct {
	Number int64
	Shape  *change.Shape
}

// Rejected is a message that can never be written. Body is for one that is not in the Commit.
type Rejected struct {
	Number int64
	At     string // its position
	Body   []byte
	Reason error
}

// Halt is a stop at one message of a Commit. The transactions before it can still be committed.
type Halt struct {
	Number int64
	Err    error
}

func (h *Halt) Error() string { return h.Err.Error() }
func (h *Halt) Unwrap() error { return h.Err }
