package canalserver

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	chunkBytes = 256 << 10
	// maxPlans bounds memory on a server that makes tables without end.
	maxPlans = 50_000
)

// lane is the part of plugin.Lane that a decoder fills.
type lane interface {
	Push(ctx context.Context, chunk plugin.Chunk) error
	AddRejected(chunk plugin.Chunk, reason error)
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
	chunk  chunk
	origin change.Origin
	// file is that of origin, kept to save making its text for each entry.
	file string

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

// flush hands the chunk over, even an empty one: that waits for room in the lane.
func (d *decoder) flush(ctx context.Context) error {
	full := &chunk{progress: d.chunk.progress, completes: d.chunk.completes}
	full.Batch = d.chunk.Take()
	full.Zone = d.settings.zone
	d.chunk.completes = 0
	return d.lane.Push(ctx, full)
}

// decode adds an entry's changes. With undo it adds the changes that reverse them.
func (d *decoder) decode(ctx context.Context, e *entry, undo bool) error {
	if e.err == nil && e.kind == entryBegin {
		d.origin.Thread = e.thread()
	}
	if e.err == nil && e.kind == entryRowData {
		if e.timeMS < d.skipBeforeMS {
			return nil
		}
		d.skipBeforeMS = 0
		if e.err = d.change.parse(e.value); e.err == nil {
			return d.decodeChange(ctx, e, undo)
		}
	}
	if e.err != nil {
		return d.reject(ctx, e, 0, original{Entry: e.raw}, failure.Rejectf("reading canal's entry: %w", e.err))
	}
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
	if op != change.Insert {
		before = &d.before
		if err := p.fill(before, row.before, &d.values); err != nil {
			return err
		}
	}
	if op != change.Delete {
		after = &d.after
		if err := p.fill(after, row.after, &d.values); err != nil {
			return err
		}
	}
	d.chunk.AddRow(op, before, after, number)
	return nil
}

func (d *decoder) setOrigin(e *entry) {
	o := &d.origin
	if d.file != string(e.file) {
		d.file = validText(e.file)
	}
	if o.GTID.Prefix != string(e.gtid) {
		o.GTID.Prefix = validText(e.gtid)
	}
	if o.GTIDSet != string(e.gtidSet) {
		o.GTIDSet = validText(e.gtidSet)
	}
	o.TimeMS, o.Position, o.ServerID = e.timeMS, change.NewPosition(d.file, e.offset), e.serverID
	d.chunk.SetOrigin(*o)
}

// reject queues a change that cannot be decoded behind those before it. A cause
// that is a stop is returned.
func (d *decoder) reject(ctx context.Context, e *entry, number int, what original, cause error) error {
	what.Database, what.Table = validText(e.database), validText(e.table)
	if what.Table != "" {
		cause = fmt.Errorf("%s.%s: %w", what.Database, what.Table, cause)
	}
	if err := d.flush(ctx); err != nil {
		return err
	}
	if failure.ClassOf(cause) == failure.Stop {
		return cause
	}
	body, err := json.Marshal(what)
	if err == nil {
		d.lane.AddRejected(&rejected{body: body, database: what.Database, table: what.Table, position: e.position(number)}, cause)
	}
	return err
}
