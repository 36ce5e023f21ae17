package sqlwriter

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/rowsink"
)

// batchReader makes entries of one batch. It needs no server, so batches are read side by side.
type batchReader struct {
	*writer
	rowsink.Evaluator
	rowReader
	entries []entry
	routes  map[routeID]*route
	// last is the route of the row before, and verbatim has those of rows that need no work.
	last     *route
	verbatim map[*change.Table]*route

	// These are the message that is being read.
	item   message.Item
	event  change.Event
	number int64
	names  []byte
}

// read appends to spare, which is empty.
func (w *writer) read(batch service.MessageBatch, spare []entry) ([]entry, error) {
	count := message.Count(batch)
	r := &batchReader{
		writer: w, Evaluator: rowsink.Evaluator{Count: count}, entries: slices.Grow(spare, count),
		routes: map[routeID]*route{}, verbatim: map[*change.Table]*route{},
	}
	for _, r.item = range message.Items(batch) {
		if stamp, ok := r.item.Stamp(); ok {
			r.number = stamp.Number()
		}
		if err := r.readMessage(); err != nil {
			return nil, message.Blame(r.item.Message(), err)
		}
	}
	return r.entries, nil
}

func (r *batchReader) readMessage() (err error) {
	if len(r.item.Body()) == 0 && kafkaclient.IsTombstone(r.item.Message()) { // it only repeats the delete before it
		r.skips.Incr(1, "tombstone")
		return nil
	}
	r.event, err = r.item.ReadChange()
	if err != nil {
		return err
	}
	e := &r.event
	markJSONNulls(e)
	if e.IsVerbatim && !e.Partial && r.verbatim[e.Shape] != nil && r.hasOwnNames() {
		r.add(r.verbatim[e.Shape], opOf[e.Op], e.Before, e.After)
		return nil
	}
	switch source := sourceOf(e); {
	case r.isOwnTable(source):
		r.skips.Incr(1, "own_table")
	case !e.Op.IsRow():
		return r.readStatement()
	case r.shadows.Has(source.Table):
		r.skips.Incr(1, "shadow_table")
	default:
		return r.readRow()
	}
	return nil
}

var opOf = [...]op{change.Insert: opInsert, change.Update: opUpdate, change.Delete: opDelete, change.Snapshot: opSnapshot}

// sourceOf is the name that the source's DDL will use, whatever a processor has made of it.
func sourceOf(e *change.Event) change.Name {
	if e.HasOwnShape() {
		return change.Name{Database: e.Shape.Database, Schema: e.Shape.Schema, Table: e.Shape.Name}
	}
	return change.Name{Database: e.Database, Schema: e.Schema, Table: e.Table}
}

func markJSONNulls(e *change.Event) {
	before, after := e.JSONNulls()
	if len(before)+len(after) > 0 && e.HasOwnShape() {
		e.Before, e.After = withJSONNulls(e.Before, e.Shape, before), withJSONNulls(e.After, e.Shape, after)
	}
}

func withJSONNulls(row string, shape *change.Table, columns []int) string {
	members, err := jsonscan.Members(nil, row)
	if err != nil {
		return row
	}
	for _, i := range columns {
		for n, m := range members {
			if m.Name == shape.Columns[i].Name && m.Value == "null" {
				members[n].Text = strings.TrimSuffix(m.Text, "null") + jsonNull
			}
		}
	}
	return objectOf(members)
}

func (r *batchReader) add(to *route, op op, before, after string) {
	e := &r.event
	r.entries = append(r.entries, entry{
		number: r.number, route: to, op: op, leavesKey: op == opDelete && e.NewKey() != nil,
		key: e.Key, oldKey: e.OldKey, before: before, after: after, item: r.item,
	})
}

// image is one row of a change, as the target would have it. It is zero for none.
type image struct {
	target change.Name
	row    string
}

func (r *batchReader) readRow() error {
	e := &r.event
	before, after := cmp.Or(e.Before, e.Key), rowsink.KnownAfter(e)
	if e.Op == change.Delete && before == "" || e.Op != change.Delete && after == "" {
		return failure.Rejectf("the %s of a row of %v has no row", e.Op, sourceOf(e)).WithFix("keep `before` and `after` in the event, as objects")
	}
	if e.Partial && (r.mapping != nil || r.canMove() || e.Op != change.Update && e.Op != change.Delete && e.OldKey == "") {
		return errPartial(sourceOf(e))
	}
	var old, current image
	var oldErr, err error
	if e.Op == change.Delete || e.Op == change.Update && e.Before != "" {
		old, oldErr = r.imageOf(before)
	}
	if e.Op != change.Delete {
		current, err = r.imageOf(after)
	}
	// An old row that could not be mapped was never written.
	if err != nil || oldErr != nil && failure.ClassOf(oldErr) != failure.Reject || oldErr != nil && e.Op == change.Delete {
		return cmp.Or(err, oldErr)
	}
	if old.row != "" && old.target != current.target {
		r.add(r.routeOf(old, before, true), opDelete, old.row, "")
		old.row = ""
	}
	if op := opOf[e.Op]; current.row != "" {
		if op == opUpdate && old.row == "" && e.Before != "" {
			op = opInsert
		}
		r.add(r.routeOf(current, after, false), op, old.row, current.row)
	}
	return nil
}

func errPartial(source change.Name) error {
	return failure.Stopf("the source left columns out of a row of %v, so it cannot be copied", source).
		WithFix("%s; then load the tables again with `connect checkpoint set CONFIG snapshot`", rowsink.FixWholeRows)
}

func (w *writer) canMove() bool { return w.schemaName.CanMove() || w.tableName.CanMove() }

func (r *batchReader) imageOf(row string) (i image, err error) {
	i.target, err = r.targetOf(&r.Evaluator, r.item, &r.event, row)
	if err != nil || r.mapping == nil {
		return image{i.target, row}, err
	}
	mapped, isDeleted, err := r.Map(r.mapping.mapper, r.item, &r.event, strings.ReplaceAll(row, jsonNull, "null"))
	if err != nil || isDeleted {
		return image{}, err
	}
	if !strings.HasPrefix(mapped, "{") || len(r.members(0, mapped)) == 0 {
		return image{}, failure.Rejectf("%s gave no object of columns for the row %.200s of %v", fieldRow, r.event.Key, sourceOf(&r.event)).
			WithFix("assign an object to root, as in root = this")
	}
	return image{i.target, r.mapping.keepJSONNulls(row, mapped)}, nil
}

// targetOf has an empty Database for the server's default.
func (w *writer) targetOf(v *rowsink.Evaluator, item message.Item, e *change.Event, row string) (name change.Name, err error) {
	var schemaErr error
	if w.schemaName != nil {
		name.Database, schemaErr = v.Name(w.schemaName, item, e, row)
	}
	name.Table, err = v.Name(w.tableName, item, e, row)
	// An expression may give both parts, but a dot in the source's own name is only text.
	if schema, table, found := strings.Cut(name.Table, "."); found && w.schemaName == nil && !strings.Contains(e.Table, ".") {
		name = change.Name{Database: schema, Table: table}
	}
	if err := cmp.Or(schemaErr, err); err != nil && !failure.IsClassified(err) {
		return name, errors.Join(errPartial(sourceOf(e)), err)
	}
	return name, cmp.Or(schemaErr, err)
}

// routeOf takes a row and the source's row that it was made from.
func (r *batchReader) routeOf(i image, sourceRow string, isRemoval bool) *route {
	e := &r.event
	id := routeID{source: sourceOf(e), target: i.target}
	if e.HasOwnShape() {
		id.sourceShape = &e.Shape.Shape
	}
	isOwn := e.IsVerbatim && r.mapping == nil
	if !isOwn || e.Partial {
		members := r.members(0, i.row)
		r.names = r.names[:0]
		for _, m := range members {
			r.names = append(append(r.names, 0), m.Name...)
		}
		id.columns = jsonscan.String(r.names)
		switch isWhole := id.sourceShape != nil && len(members) == len(id.sourceShape.Columns); {
		case isOwn && isWhole:
			id.columns = ""
		case e.Partial:
			id.form = rowPartial
		case isRemoval:
			id.form = rowRemoved
		default:
			id.form = rowEdited
		}
	}
	if r.last == nil || r.last.routeID != id {
		r.last = r.routes[id]
	}
	if r.last == nil {
		r.last = r.newRoute(id, i.row, sourceRow)
		r.routes[r.last.routeID] = r.last
	}
	if id.form == rowVerbatim && !r.schemaName.IsByRow() && !r.tableName.IsByRow() && r.hasOwnNames() {
		r.verbatim[e.Shape] = r.last
	}
	return r.last
}

func cloneName(n change.Name) change.Name {
	return change.Name{Database: strings.Clone(n.Database), Schema: strings.Clone(n.Schema), Table: strings.Clone(n.Table)}
}

// newRoute copies what it keeps of the message, since a session remembers its id.
func (r *batchReader) newRoute(id routeID, row, sourceRow string) *route {
	id.source, id.target, id.columns = cloneName(id.source), cloneName(id.target), strings.Clone(id.columns)
	to := &route{routeID: id, shape: id.sourceShape, isTyped: id.sourceShape != nil, hasOwnKey: r.mapping == nil}
	to.isUnordered = !to.isTyped && message.IsOneOfPartitions(r.item.Message())
	if id.form == rowVerbatim || id.form == rowPartial && to.isTyped {
		return to
	}
	to.shape = r.mapping.shapeOf(id.sourceShape, r.event.Key, r.members(0, row), r.members(1, sourceRow))
	return to
}

// hasOwnNames reports whether the metadata that names the table is sure to be the source's.
func (r *batchReader) hasOwnNames() bool { return r.item.Table() != nil }
