package sqlwriter

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// A table with no key is a bag of rows: an update takes one out and puts one in.

const (
	// To find rows takes a scan of the table. From scanFrom of them on, they share one.
	scanFrom, rowsPerScan = 4, 2000
)

// keylessSQL has the statements that find rows by all their values.
type keylessSQL struct {
	// value is a literal as list takes it. Each row of the list ends with its number.
	value func(c *column, literal string) string
	list  func(rows [][]string) string
	// count gives the number of each row of a list that the table has, and how often.
	count, deleteAll func(list string) string
	deleteSome       func(condition string, count int) string
}

func (f *folder) takeKeyless(t *tableFold, e *entry) {
	if e.before != "" {
		row := t.place(f.written(e.route, e.before), false)
		row.removal, row.count = e, row.count-1
	}
	if e.after != "" {
		row := t.place(f.written(e.route, e.after), false)
		row.row, row.count = e, row.count+1
	}
}

// written is the same text for two rows that the table would hold alike. A processor may have edited only one of them.
func (f *folder) written(r *route, row string) string {
	if r.form == rowVerbatim {
		return row
	}
	values := f.members.members(0, row)
	return "{" + joined(r.binding.members, ",", func(m member) string {
		return string(jsonwrite.AppendString(nil, m.name)) + ":" + cmp.Or(valueIn(values, m.name, m.place), "null")
	}) + "}"
}

func (f *folder) writeKeyless(t *tableFold) {
	var gone []*foldedRow
	var added []*entry
	size := 0
	for i := range t.rows {
		row := &t.rows[i]
		if row.count < 0 {
			gone, size = append(gone, row), size+len(row.key)
		}
		if len(gone) >= rowsPerScan || size >= min(packetBytes, f.maxPacket)/8 {
			f.deleteRows(t.binding, gone)
			gone, size = gone[:0], 0
		}
		for range row.count {
			added = append(added, row.row)
		}
	}
	f.deleteRows(t.binding, gone)
	f.insert(added, true)
}

func (f *folder) deleteRows(b *binding, rows []*foldedRow) {
	var columns []*column
	for _, m := range b.members {
		columns = append(columns, m.column)
	}
	sql := f.server.keylessSQL(b.table, columns)
	list := func(rows []*foldedRow) string {
		literals := make([][]string, len(rows))
		for n, row := range rows {
			values := f.members.members(0, row.key)
			for i := range b.members {
				literals[n] = append(literals[n], sql.value(columns[i], string(f.appendValue(nil, &b.members[i], values))))
			}
			literals[n] = append(literals[n], strconv.Itoa(n))
		}
		return sql.list(literals)
	}
	some := rows
	if len(rows) >= scanFrom {
		var all []*foldedRow
		some = nil
		for _, found := range slices.Concat(f.ask(sql.count(list(rows)))...) {
			n, _ := strconv.Atoi(found[0]) // both are integers
			if count, _ := strconv.Atoi(found[1]); count > int(-rows[n].count) {
				some = append(some, rows[n])
			} else {
				all = append(all, rows[n])
			}
		}
		if len(all) > 0 {
			f.add(sql.deleteAll(list(all)))
		}
	}
	for _, row := range some {
		f.add(sql.deleteSome(f.exactMatch(b.members, f.members.members(0, row.key)), int(-row.count)))
	}
}

// loadEntry stands for the start of a table's snapshot. Its route has no target unless the table is created from it.
func (l *ledger) loadEntry(load checkpoint.TableLoad) []entry {
	source := change.Name{Database: load.Shape.Database, Schema: load.Shape.Schema, Table: load.Shape.Name}
	if l.isOwnTable(source) || l.shadows.Has(source.Table) {
		return nil
	}
	r := &route{routeID: routeID{source: source, sourceShape: load.Shape}, shape: load.Shape, isTyped: true, hasOwnKey: true, isLoad: true}
	if l.seesAll() {
		r.target = l.targetOfName(source, nil)
	}
	return []entry{{number: load.Number, route: r, op: opLoad}}
}

// placeLoads puts the start of a snapshot whose target is unknown before its first row in each
// target. A filter may leave out all of its rows, and the table must not be emptied then.
func (l *ledger) placeLoads(entries []entry) ([]entry, loading) {
	if len(l.loading) == 0 && !slices.ContainsFunc(entries, func(e entry) bool { return e.op == opLoad && e.route.target.Table == "" }) {
		return entries, nil
	}
	placed, now := make([]entry, 0, len(entries)), loading{}
	for source, targets := range l.loading {
		now[source] = slices.Clone(targets)
	}
	for _, e := range entries {
		targets, isLoading := now[e.route.source]
		switch {
		case e.op == opLoad && e.route.target.Table == "":
			if e.route.shape.Key == nil {
				now[e.route.source] = nil
			}
			continue
		case e.op == opSnapshot && isLoading && !slices.Contains(targets, e.route.target):
			now[e.route.source] = append(targets, e.route.target)
			placed = append(placed, entry{number: e.number, route: e.route, op: opLoad})
		case e.op != opSnapshot:
			delete(now, e.route.source) // such a table is read in one pass
		}
		placed = append(placed, e)
	}
	return placed, now
}

// loading has the tables whose snapshots have rows to come, with the targets that those have reached.
type loading map[change.Name][]change.Name

// clear empties a table with no key at the start of its snapshot, whose rows would otherwise be there twice.
func (f *folder) clear(e *entry) {
	b := e.route.binding
	if b.key != nil {
		return
	}
	if b.sharesKeys && e.route.isNewSource {
		return
	}
	if b.sharesKeys {
		f.fail(&halted{failure.Stopf("%v has no key, and other tables or pipelines write to it, so it cannot be emptied for the snapshot of %v", b.table.name, e.route.source).
			WithFix("give each its own table with %s; or, if this pipeline replaces the other, drop the table in the target", fieldTable), e})
		return
	}
	f.enter(phase{})
	f.flushAll()
	f.checkFor(b.table, false)
	if e.route.hasCreated {
		return
	}
	f.addSlow("DELETE FROM " + b.table.quoted)
}
