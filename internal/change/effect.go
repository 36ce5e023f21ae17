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
	// Steps are all of the statement's renames, in order.
	Steps []Rename
	// Before and Shape are the table before and afterwards. Each is nil if there is no
	// such table, or if the source does not know.
	Before, Shape *Shape

	// Columns are the changes to the table's columns. They hold together, and not one
	// after another: each Old is a name from before the statement. Where the statement
	// puts a shadow table in this one's place, they are what was done to that table.
	// Only positions depend on their order: once all have their new names, each column
	// that is added or moved takes its place in turn.
	Columns []ColumnEdit
	// KnowsColumns is set if Columns is complete, even if it is empty.
	KnowsColumns bool
	// IsStrict is set if the statement would have failed rather than cut a value to fit.
	IsStrict bool
}

// ColumnEdit adds, drops, renames or redefines one column.
type ColumnEdit struct {
	// Old is empty for a column that is added, and New for one that is dropped.
	Old, New string
	// Column is the new definition. It is nil for a drop, and if only the name changes.
	Column *Column
	// Fill is the value that existing rows get in an added column, as a change event
	// would have it. It is empty if that is not one known value.
	Fill string
	// IsComputed is set if the server works the column's values out anew, as for a generated one.
	IsComputed bool
	// IsFirst and After tell where the column goes, if the statement says so.
	IsFirst bool
	After   string
}
