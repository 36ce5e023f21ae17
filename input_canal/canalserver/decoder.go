package canalserver

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
)

const (
	chunkBytes = 256 << 10
	// maxPlans bounds memory on a server that makes tables without end.
	maxPlans = 50_000
)

// lane is the part of plugin.Lane that a decoder fills.
type lane interface {
	Push(ctx context.Context, chunk message.Chunk) error
	AddRejected(chunk message.Chunk, reason error)
}

// decoder turns the entries of one connection into chunks.
type decoder struct {
	settings *settings
	lane     lane
	values   values
	plans    map[string]*plan
	// skipBeforeMS drops to 0 at the first newer change. An event has the time
	// at which its statement began, so a later one can seem older.
	skipBeforeMS int64

	// chunk is reused: flush takes a copy.
	chunk chunk
	// held is the chunk before, while its last change may be the last of the open transaction.
	held *chunk
	// released is the newest batch that may be acknowledged once the lane has delivered what it has.
	released int64

	// inTransaction is set from a BEGIN to its end.
	inTransaction bool
	repeats       *repeats
	origin        change.Origin
	// file is that of origin, and filePrefix starts the ids of its transactions. They
	// are kept to save making their text for each entry.
	file, filePrefix string

	// These are reused from row to row.
	planKey       []byte
	change        rowChange
	images        images
	before, after change.Row
}

func newDecoder(s *settings, server versions, to lane, p *progress) *decoder {
	return &decoder{
		settings: s, lane: to, plans: map[string]*plan{}, skipBeforeMS: s.skipBeforeMS, chunk: chunk{progress: p},
		values: values{server: server, zone: s.zone, acceptReplacement: s.acceptReplacement},
	}
}

// resumeAfter passes over the changes up to a cursor, which it then keeps at the last one
// that the lane has. With nil it does neither.
func (d *decoder) resumeAfter(queued *cursor) {
	d.repeats = newRepeats(queued)
	d.inTransaction = queued != nil && queued.InTransaction
}

// flush hands the chunk over, even an empty one: that waits for room in the lane. An
// empty one joins a held one, or it would acknowledge changes that are not delivered.
func (d *decoder) flush(ctx context.Context) error {
	if d.chunk.Len() > 0 || d.held == nil {
		if err := d.release(ctx); err != nil {
			return err
		}
		d.held = &chunk{progress: d.chunk.progress, isKept: d.repeats != nil, marks: d.chunk.takeMarks()}
		d.held.Batch = d.chunk.Take()
		d.held.Zone = d.settings.zone
	}
	d.held.endsInTransaction = d.repeats.isOpen(d.inTransaction)
	d.held.completes, d.chunk.completes = max(d.held.completes, d.chunk.completes), 0
	if d.inTransaction && d.held.AwaitsEnd() {
		return nil
	}
	return d.release(ctx)
}

// release gives the held chunk to the lane.
func (d *decoder) release(ctx context.Context) error {
	c := d.held
	if c == nil {
		return nil
	}
	d.held, d.released = nil, max(d.released, c.completes)
	if d.repeats == nil {
		return d.lane.Push(ctx, c)
	}
	queued := *d.repeats.queued
	queued.follow(c, c.Len()) // while c is still ours
	err := d.lane.Push(ctx, c)
	if err == nil {
		*d.repeats.queued = queued
	}
	return err
}

// begin opens a transaction that starts at e.
func (d *decoder) begin(e *entry) {
	d.end()
	d.locate(e)
	d.inTransaction = true
	d.identifyTransaction(e)
}

func (d *decoder) identifyTransaction(e *entry) {
	d.origin.Transaction = cmp.Or(d.origin.GTID, change.TransactionID{Prefix: d.filePrefix, Sequence: e.offset})
}

// end marks the last change as that of its transaction, unless the lane has it already.
func (d *decoder) end() {
	d.inTransaction = false
	if d.chunk.Len() == 0 && d.held != nil {
		d.held.EndTransaction()
		d.held.endsInTransaction = d.repeats.isOpen(false)
	}
	d.chunk.EndTransaction()
}

// decode adds an entry's changes. With undo it adds the changes that reverse them.
func (d *decoder) decode(ctx context.Context, e *entry, undo bool) error {
	err := e.err
	if isLogged := e.kind == entryBegin || e.kind == entryEnd || e.kind == entryRowData; err == nil && isLogged && !undo {
		if err := d.enter(e, e.kind == entryRowData); err != nil {
			return err
		}
	}
	switch {
	case err != nil:
	case e.kind == entryBegin:
		d.begin(e)
		d.origin.Thread = e.thread()
	case e.kind == entryEnd:
		d.end()
	case e.kind == entryRowData && e.timeMS >= d.skipBeforeMS:
		d.skipBeforeMS = 0
		err = d.change.parse(e.value)
		if err == nil {
			return d.decodeChange(ctx, e, undo)
		}
	}
	if err != nil {
		return d.reject(ctx, e, 0, original{Entry: e.raw}, failure.Rejectf("reading canal's entry: %w", err))
	}
	return nil
}

// enter shows e to the search for repeats.
func (d *decoder) enter(e *entry, hasChanges bool) error {
	if d.repeats == nil {
		return nil
	}
	d.locate(e)
	return d.repeats.see(d.file, e, hasChanges)
}

// undo reverses the changes of entries, as a transaction that starts at their rollback.
func (d *decoder) undo(ctx context.Context, rollback *entry, entries [][]byte) error {
	d.begin(rollback)
	if err := d.enter(rollback, true); err != nil {
		return err
	}
	var e entry
	for _, raw := range slices.Backward(entries) {
		e.parse(raw)
		if err := d.decode(ctx, &e, true); err != nil {
			return err
		}
	}
	d.end()
	return nil
}

func (d *decoder) decodeChange(ctx context.Context, e *entry, undo bool) error {
	if len(d.change.sql) > 0 && len(d.change.rows) == 0 {
		if undo {
			return nil
		}
		return d.addStatement(ctx, e)
	}
	if !d.change.changesRows() {
		return nil
	}
	p := d.planFor(e)
	if !p.followed {
		return nil
	}
	if server := &d.values.server; e.hasProps && server.newest >= countsRows {
		server.oldest = max(server.oldest, countsRows)
	}
	if p.tableID != d.change.tableID {
		p.tableID = d.change.tableID
		p.forget()
	}
	if undo {
		slices.Reverse(d.change.rows)
	}
	return d.addRows(ctx, e, p, undo)
}

func (d *decoder) planFor(e *entry) *plan {
	d.planKey = append(append(append(d.planKey[:0], e.database...), 0), e.table...)
	p := d.plans[string(d.planKey)]
	if p == nil {
		if len(d.plans) >= maxPlans {
			clear(d.plans)
		}
		p = &plan{database: validText(e.database), name: validText(e.table)}
		p.followed = d.settings.tables.Match(p.database, p.name)
		p.keyColumns = d.settings.keyOf(p.database, p.name)
		p.keepsRowID = slices.ContainsFunc(p.keyColumns, isRowID)
		p.mayBeHeartbeat = d.settings.mayBeHeartbeat(p.database, p.name)
		d.plans[string(d.planKey)] = p
	}
	return p
}

func validText(text []byte) string { return strings.ToValidUTF8(string(text), "\uFFFD") }

var opOf = [...]change.Op{eventInsert: change.Insert, eventUpdate: change.Update, eventDelete: change.Delete}
var opposite = [...]change.Op{change.Insert: change.Delete, change.Update: change.Update, change.Delete: change.Insert}

func (d *decoder) addRows(ctx context.Context, e *entry, p *plan, undo bool) error {
	op := opOf[d.change.event]
	if undo {
		op = opposite[op]
	}
	d.setOrigin(e)
	for number, raw := range d.change.rows {
		var err error
		if cause := d.addRow(p, op, raw, number, undo); cause != nil {
			row := original{Op: op.String(), Before: stringsOf(d.images.before), After: stringsOf(d.images.after)}
			err = d.reject(ctx, e, number, row, cause)
		} else if d.chunk.TextSize() >= chunkBytes {
			err = d.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) addRow(p *plan, op change.Op, raw []byte, number int, undo bool) error {
	row := &d.images
	if err := row.parse(raw); err != nil {
		return failure.Rejectf("reading canal's row: %w", err)
	}
	if p.mayBeHeartbeat && isHeartbeat(row) {
		return nil
	}
	if !p.keepsRowID {
		row.before, row.after = withoutRowID(row.before), withoutRowID(row.after)
	}
	if undo {
		row.before, row.after = row.after, row.before
	}
	if err := p.fit(row); err != nil {
		return err
	}
	if undo && op != change.Delete && len(row.after) < len(p.columns) {
		return failure.Rejectf("an XA transaction was rolled back after its rows were delivered, and the binlog lacks the old values").
			WithFix("copy the row to the sink again; set binlog_row_image = FULL, or raise %s", fieldXAWait)
	}
	var before, after *change.Row
	var err error
	if op != change.Insert {
		before, err = &d.before, p.fill(&d.before, row.before, &d.values)
	}
	if op != change.Delete && err == nil {
		after, err = &d.after, p.fill(&d.after, row.after, &d.values)
	}
	if err == nil {
		from := d.chunk.Len()
		d.chunk.AddRow(op, before, after, number)
		d.repeats.keep(&d.chunk, from, d.inTransaction)
	}
	return err
}

// setOrigin says that the next changes come from e.
func (d *decoder) setOrigin(e *entry) {
	d.locate(e)
	if !d.inTransaction { // with no BEGIN, only a GTID tells which rows belong together
		d.origin.Transaction = d.origin.GTID
	} else if d.origin.Transaction == (change.TransactionID{}) { // it began on another connection
		d.identifyTransaction(e)
	}
	d.chunk.SetOrigin(d.origin)
}

func (d *decoder) locate(e *entry) {
	o := &d.origin
	if d.file != string(e.file) {
		d.file = validText(e.file)
		d.filePrefix = d.file + ":"
	}
	if o.GTID.Prefix != string(e.gtid) {
		o.GTID.Prefix = validText(e.gtid)
	}
	if o.GTIDSet != string(e.gtidSet) {
		o.GTIDSet = validText(e.gtidSet)
	}
	o.TimeMS, o.Position, o.ServerID = e.timeMS, change.NewPosition(d.file, e.offset), e.serverID
}

// reject queues a change that cannot be decoded behind those before it. A cause
// that is a stop is returned.
func (d *decoder) reject(ctx context.Context, e *entry, number int, what original, cause error) error {
	if d.repeats.isBehind(1) && d.repeats.hasPassed {
		return nil // it was set aside, or the lane would not have got past it
	}
	what.Database, what.Table = validText(e.database), validText(e.table)
	if what.Table != "" {
		cause = fmt.Errorf("%s.%s: %w", what.Database, what.Table, cause)
	}
	if err := cmp.Or(d.flush(ctx), d.release(ctx)); err != nil {
		return err
	}
	if failure.ClassOf(cause) == failure.Stop {
		return cause
	}
	body, _ := json.Marshal(what) // it is all text
	d.lane.AddRejected(&rejected{body: body, database: what.Database, table: what.Table, position: e.position(number)}, cause)
	return nil
}
