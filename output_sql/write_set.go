package sqlwriter

import (
	"hash/maphash"
	"slices"

	"github.com/sluice/sluice/internal/change"
)

// writeSet is the entries of one commit, divided into those that can be written while earlier
// commits are under way, and those that must wait for them.
//
// To miss that an entry depends on an earlier commit costs only time, as the server's locks catch it.
// Nothing catches an early entry that overtakes a late one of its own commit on which it depends.
type writeSet struct {
	early, late []entry
	// isLate has a hash of each key and unique value that the entries touch.
	isLate map[uint64]bool
	tables map[*table]*tableWrites
	// cascades is set if a foreign key may act on an entry. All after that one must wait, as it can change any table.
	cascades bool
	// hasChanges is unset if all entries are new rows, which cannot be in the way of other new ones.
	hasChanges bool
	// hashes has those of each entry in turn, and ends has the index after each entry's last.
	hashes []uint64
	ends   []int
}

// tableWrites is what a writeSet knows of a table.
type tableWrites struct {
	bindings []*binding
	// isLate is set if all further entries of the table must wait.
	isLate bool
}

func newWriteSet() writeSet {
	return writeSet{isLate: map[uint64]bool{}, tables: map[*table]*tableWrites{}}
}

func (w *writeSet) clear() {
	clear(w.early)
	clear(w.late)
	clear(w.isLate)
	clear(w.tables)
	w.early, w.late, w.hashes, w.ends = w.early[:0], w.late[:0], w.hashes[:0], w.ends[:0]
}

// divide moves those that must wait out of early, which has all the entries, with their routes bound.
func (w *writeSet) divide(s *session, earlier []*writeSet) {
	entries, count := w.early, 0
	if !slices.ContainsFunc(earlier, func(other *writeSet) bool { return other.cascades }) {
		for count < len(entries) && !s.mayCascade(&entries[count]) {
			count++
		}
	}
	w.early = entries[:count]
	if w.mark(s, w.early, earlier) {
		w.separate(s)
	}
	w.late, w.cascades = append(w.late, entries[count:]...), count < len(entries)
	clear(entries[len(w.early):])
}

func (s *session) mayCascade(e *entry) bool {
	b := e.route.binding
	if !b.table.cascades || b.key == nil {
		return false
	}
	old, current := s.keysOf(e)
	givesUp, _ := s.uniqueValues(e)
	return old != "" && old != current || len(givesUp) > 0
}

// separate follows mark. An entry that waits makes all wait that touch the same after it.
func (w *writeSet) separate(s *session) {
	entries, start := w.early, 0
	w.early = w.early[:0]
	for i := range entries {
		e, hashes := &entries[i], w.hashes[start:w.ends[i]]
		start = w.ends[i]
		b := e.route.binding
		t := w.tables[b.table]
		if !t.isLate && !slices.ContainsFunc(hashes, func(h uint64) bool { return w.isLate[h] }) {
			w.early = append(w.early, *e)
			continue
		}
		w.late = append(w.late, *e)
		for _, h := range hashes {
			w.isLate[h] = true
		}
		// The key that is given up may come again in another spelling, which the table takes for the same.
		if old, current := s.keysOf(e); old != "" && old != current && !b.hasWholeNumberKey() {
			t.isLate = true
		}
	}
}

// mark notes what the entries touch, and reports whether any of that must wait.
func (w *writeSet) mark(s *session, entries []entry, earlier []*writeSet) (anyIsLate bool) {
	var b *binding
	var t *tableWrites
	var tableHash uint64
	w.hasChanges = false
	for i := range entries {
		e, start := &entries[i], len(w.hashes)
		if e.route.binding != b {
			b = e.route.binding
			t, tableHash = w.tableOf(b), maphash.Comparable(uniqueSeed, b.table)
		}
		if !t.isLate {
			w.hashes = s.appendTouched(w.hashes, e, tableHash)
		}
		w.ends, anyIsLate = append(w.ends, len(w.hashes)), anyIsLate || t.isLate
		isChange := e.op == opUpdate || e.op == opDelete
		w.hasChanges = w.hasChanges || isChange
		for _, h := range w.hashes[start:] {
			isLate, isTouched := w.isLate[h]
			// To delete a row that is not there locks the gap where it would be, in which an earlier commit may insert.
			isLate = isLate || e.op == opDelete && (isTouched || e.route.form == rowRemoved)
			for n := 0; n < len(earlier) && !isLate && !isTouched; n++ {
				if isChange || earlier[n].hasChanges {
					_, isLate = earlier[n].isLate[h]
				}
			}
			w.isLate[h], anyIsLate = isLate, anyIsLate || isLate
		}
	}
	return anyIsLate
}

// tableOf has a table wait unless its keys say all about which of its changes belong together.
func (w *writeSet) tableOf(b *binding) *tableWrites {
	t := w.tables[b.table]
	if t == nil {
		t = &tableWrites{}
		w.tables[b.table] = t
	}
	if !slices.Contains(t.bindings, b) {
		t.bindings = append(t.bindings, b)
		t.isLate = t.isLate || b.key == nil || !b.isKeyUnique || !b.hasKeysOf(t.bindings[0])
	}
	return t
}

func (b *binding) hasWholeNumberKey() bool {
	return !slices.ContainsFunc(b.keyMembers, func(m member) bool { return m.kind != change.KindInteger || m.class != classInteger })
}

// appendTouched hashes an entry's keys and unique values, from before and after it.
func (s *session) appendTouched(hashes []uint64, e *entry, tableHash uint64) []uint64 {
	appendBoth := func(old, current string, hash func(string) uint64) {
		if old != "" && old != current {
			hashes = append(hashes, tableHash+hash(old))
		}
		if current != "" {
			hashes = append(hashes, tableHash+hash(current))
		}
	}
	old, current := s.keysOf(e)
	appendBoth(old, current, func(key string) uint64 { return maphash.String(uniqueSeed, key) })
	if uniques := e.route.binding.uniques; len(uniques) > 0 {
		before, after := s.members.members(0, e.before), s.members.members(1, e.after)
		for n, u := range uniques {
			appendBoth(u.claimIn(before), u.claimIn(after), func(text string) uint64 { return hashOfUnique(n, text) })
		}
	}
	return hashes
}
