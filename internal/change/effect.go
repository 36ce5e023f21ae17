package change

// Name identifies a table or, with an empty Table, a database. Checkpoints hold
// it as JSON.
type Name struct {
	Database string `json:"database"`
	// Schema is set only where the source has schemas within a database.
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table,omitempty"`
}

func (n Name) String() string {
	text := n.Database
	for _, part := range [...]string{n.Schema, n.Table} {
		if part != "" {
			text += "." + part
		}
	}
	return text
}

// Action is what a statement does to a table, or a database, as a whole.
type Action uint8

// The actions.
const (
	// Alters is also the action of a statement that is not understood.
	Alters Action = iota
	Creates
	Empties
	Drops
	Replaces // drops it if it exists, and creates it
	Renames  // gives it another name, or gives its name to another table
)

// RemovesAllRows reports whether none of the table's rows is left afterwards.
func (a Action) RemovesAllRows() bool { return a == Empties || a == Drops || a == Replaces }

// Rename is one step of a statement that renames tables.
type Rename struct{ From, To Name }

// Effect is what a statement does to the table of its event. The source states
// it, so that no later component has to read the SQL.
type Effect struct {
	Action Action
	// ChangesRows, RemovesRows and AddsRows say that rows may change, vanish or
	// appear with no event for each. Rows that only move with a rename do not count.
	ChangesRows, RemovesRows, AddsRows bool
	// DropsDatabase says that all tables go, though the statement names none.
	DropsDatabase bool
	// Renames are the steps from or to the table's name, in order. A swap has both.
	Renames []Rename
	// Tables is for an event that names only a database, as those of DTS may. It
	// lists the tables that the statement names, or none if any is unknown. Renames
	// then has every step.
	Tables []Name
	// Shape is the table afterwards. It is nil if the table is gone, or if the
	// source does not know.
	Shape *Shape
}
