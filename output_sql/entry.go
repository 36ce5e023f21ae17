package sqlwriter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
)

// op is what an entry does. The open rows in a target hold these numbers.
type op uint8

const (
	opInsert op = iota
	opUpdate
	opDelete
	opSnapshot
	// opLoad begins a table's snapshot.
	opLoad
	opStatement
)

// earlier is the number of an entry that an earlier commit left open.
const earlier = -1

// entry is one change on its way to a table. Its texts are JSON objects, and share the message's memory.
type entry struct {
	// number is that of its message in the lane.
	number int64
	route  *route
	op     op
	// leavesKey is set on the delete with which a row gets a new key.
	leavesKey bool
	// key is the source's, and oldKey is set if that has changed.
	key, oldKey   string
	before, after string
	item          message.Item
	// more is nil for a row whose message is at hand.
	more *more
}

// more is what few entries have.
type more struct {
	statement *statement
	// These stand in for the message of a row that was left open.
	position, body string
}

func (e *entry) position() string {
	if e.more != nil && e.more.statement == nil {
		return e.more.position
	}
	event, _ := e.item.ReadChange() // it has been read before
	return event.Position()
}

func (e *entry) body() []byte {
	if e.more != nil && e.more.statement == nil {
		return []byte(e.more.body)
	}
	return e.item.Body()
}

// entryID tells an entry from the others of a commit, on each try.
type entryID struct {
	position, key string
	op            op
	target        change.Name
}

func (e *entry) id() entryID {
	return entryID{strings.Clone(e.position()), strings.Clone(e.key), e.op, e.route.target}
}

// goesWith reports whether two entries are both rows, or both of one statement.
func (e *entry) goesWith(other *entry) bool {
	if e.op == opStatement && other.op == opStatement {
		return e.more.statement.id == other.more.statement.id
	}
	return e.op != opStatement && other.op != opStatement
}

// joinMoves makes one update of the delete and the insert that a change of key gives.
func joinMoves(entries []entry) []entry {
	isMove := func(e entry) bool { return e.op == opInsert && e.oldKey != "" }
	if !slices.ContainsFunc(entries, isMove) {
		return entries
	}
	kept := make([]entry, 0, len(entries))
	for _, e := range entries {
		if n := len(kept) - 1; isMove(e) && n >= 0 && kept[n].op == opDelete && kept[n].key == e.oldKey && kept[n].route.target == e.route.target {
			e.op, e.before, kept = opUpdate, kept[n].before, kept[:n]
		}
		kept = append(kept, e)
	}
	return kept
}

// halted is a failure at one entry.
type halted struct {
	error
	entry *entry
}

func (h *halted) Unwrap() error { return h.error }

// routeID says where rows come from and go to, and which columns they have.
type routeID struct {
	source, target change.Name
	// sourceShape is nil if the source does not tell it.
	sourceShape *change.Shape
	// columns is empty if the rows have all of that shape's. Otherwise it has their names, each after a NUL.
	columns string
	form    rowForm
}

// rowForm says how far a row is the source's own. The open rows in a target hold these numbers.
type rowForm uint8

const (
	// rowVerbatim is as the source wrote it, and rowPartial too, but with columns left out.
	rowVerbatim rowForm = iota
	rowPartial
	// rowEdited may have any columns and values.
	rowEdited
	// rowRemoved is rowEdited for a delete, whose columns say nothing of what a table should have.
	rowRemoved
)

// route is what the entries with one routeID share.
type route struct {
	routeID
	// shape is that of the rows as they come here. isTyped is unset if it has only their names.
	shape   *change.Shape
	isTyped bool
	// hasOwnKey is set if the source's key is one of these rows.
	hasOwnKey bool
	// isUnordered is set for rows from a topic with several partitions.
	isUnordered bool
	// isLoad is set if all of the source's rows will follow.
	isLoad bool

	// The rest is set when its commit is prepared. binding stays nil if there is no table to delete from.
	resolved change.Name
	binding  *binding
	// isNewSource is set if the table had no row of this source, and hasCreated if it did not exist.
	isFitted, isNewSource, hasCreated bool
}

func (r *route) columnNames() (names []string) {
	if r.columns != "" {
		return strings.Split(r.columns[1:], "\x00")
	}
	for _, c := range r.shape.Columns {
		names = append(names, c.Name)
	}
	return names
}

// rowReader takes rows apart. It has memory for two at a time.
type rowReader struct{ buffers [2][]jsonscan.Member }

// members is empty for a text that is no object.
func (r *rowReader) members(buffer int, row string) []jsonscan.Member {
	members, err := jsonscan.Members(r.buffers[buffer][:0], row)
	r.buffers[buffer] = members
	if err != nil {
		return nil
	}
	return members
}

// valueIn is empty if there is no such member. It is likely to be at a place.
func valueIn(members []jsonscan.Member, name string, place int) string {
	if place < len(members) && members[place].Name == name {
		return members[place].Value
	}
	for i := range members {
		if members[i].Name == name {
			return members[i].Value
		}
	}
	return ""
}

func objectOf(members []jsonscan.Member) string {
	return "{" + joined(members, ",", func(m jsonscan.Member) string { return m.Text }) + "}"
}

func describeRow(e *entry) string {
	const longest = 200
	key := cmp.Or(e.key, "with no key")
	return "the row " + strings.ToValidUTF8(key[:min(len(key), longest)], "") + " of " + e.route.source.String()
}
