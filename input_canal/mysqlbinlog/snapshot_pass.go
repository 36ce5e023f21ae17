package mysqlbinlog

import (
	"errors"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
	"github.com/sluice/sluice/internal/mysql/snapshot"
)

const (
	// quietTries is how often a single pass looks for a moment with no change to its table.
	quietTries = 5
	// spillTries is how often in a row a single pass may run out of disk.
	spillTries = 3
)

// loadInOnePass reads a table that has no key to walk by, in one transaction,
// while the stream waits.
func (r *reader) loadInOnePass() error {
	table := r.load.table
	opened, err := r.openPass(table)
	if opened {
		err = r.sendPass(table)
	}
	if err != nil || !opened {
		r.load.disconnect() // before anything waits for the sink
	}
	return err
}

// openPass opens a view that shows the changes sent so far and no others. If it
// reports false, the table is to be described again.
func (r *reader) openPass(table *snapshot.Table) (bool, error) {
	name := r.place.snapshots.current.Table
	for try := 1; ; try++ {
		if err := r.prepareForView(); err != nil || r.load.table == nil {
			return false, err
		}
		if err := r.openView(table); err != nil {
			return false, err
		}
		now, err := snapshot.Describe(r.load.conn, r.dialect, name)
		if err != nil {
			return false, err
		}
		if now == nil || now.Signature != table.Signature {
			return false, snapshot.ErrChanged
		}
		if try > quietTries {
			r.log.Warnf("%v has no usable key and never stops changing, so its first changes after the snapshot may repeat what its rows already show", name)
			return true, nil
		}
		w, closeWindow := r.openWindow()
		if err = r.catchUp(); err == nil {
			err = r.flush()
		}
		if closeWindow(); err != nil || w.spoiled {
			return false, err
		}
		if w.edits == nil {
			return true, nil
		}
		if _, err := r.load.conn.Query("COMMIT"); err != nil {
			return false, err
		}
	}
}

func (r *reader) sendPass(table *snapshot.Table) error {
	r.load.limit = r.chunkRows
	selectAll := func(reader server.RowReader) error {
		rows := r.newRelay(reader)
		defer rows.waiting.Reset()
		err := r.load.conn.Select(table.All(), rows)
		if err == nil {
			_, err = r.load.conn.Query("COMMIT")
		}
		if err != nil {
			return err
		}
		return rows.sendWaiting(func() bool { return true })
	}
	_, err := r.sendRows(table, selectAll, &window{}, func(p *tableProgress, rows int, _ snapshot.Cursor) { p.Rows += int64(rows) })
	if err == nil {
		r.failedSpills = 0
		r.finishTable()
	} else if errors.Is(err, binlog.ErrSpill) {
		// The next session waits for the sink, and then reads the table again.
		if r.failedSpills++; r.failedSpills == spillTries {
			return failure.Stopf("the snapshot of %v, which has no key to resume by, was held up by the sink %d times: %w",
				r.place.snapshots.current.Table, spillTries, err)
		}
	}
	return err
}
