package inputcanal

import (
	"github.com/sluice/sluice/input_canal/snapshot"
)

// quietTries is how often a single pass looks for a moment with no change to its table.
const quietTries = 5

// loadInOnePass reads a table that has no key to walk by, in one transaction,
// while the stream waits.
func (r *reader) loadInOnePass() error {
	table, name := r.load.table, r.place.snapshots.current.Table
	for try := 1; ; try++ {
		if err := r.awaitVisible(); err != nil {
			return err
		}
		if err := r.openView(table); err != nil {
			return err
		}
		now, err := snapshot.Describe(r.load.conn, r.dialect, name)
		if err != nil {
			return err
		}
		if now == nil || now.Signature != table.Signature {
			return snapshot.ErrChanged
		}
		if try > quietTries {
			r.log.Warnf("%v has no usable key and never stops changing, so its first changes after the snapshot may repeat what its rows already show", name)
			break
		}
		var w window
		if err := r.throughWindow(&w); err != nil {
			return err
		}
		if w.spoiled {
			r.load.disconnect()
			return nil
		}
		if w.edits == nil {
			break
		}
	}
	r.load.limit = r.chunkRows
	count := func(p *tableProgress, rows int, _ snapshot.Cursor) { p.Rows += int64(rows) }
	if _, err := r.sendRows(table, table.All(), &window{}, count); err != nil {
		return err
	}
	r.finishTable()
	_, err := r.load.conn.Query("COMMIT")
	return err
}
