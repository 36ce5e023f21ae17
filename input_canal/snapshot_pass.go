package inputcanal

import (
	"time"

	"github.com/sluice/sluice/input_canal/snapshot"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
)

// loadInOnePass reads a table that has no key to walk by, in one transaction,
// while the stream waits.
func (r *reader) loadInOnePass() error {
	table, name := r.load.table, r.place.snapshots.current.Table
	for try := 1; ; try++ {
		if err := r.awaitVisible(); err != nil {
			return err
		}
		// The SELECT holds off DDL until the transaction ends.
		for _, sql := range []string{"START TRANSACTION WITH CONSISTENT SNAPSHOT", table.All() + " LIMIT 0"} {
			if _, err := r.load.conn.Query(sql); err != nil {
				return err
			}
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
	if err := r.streamRows(table); err != nil {
		return err
	}
	r.finishTable()
	_, err := r.load.conn.Query("COMMIT")
	return err
}

func (r *reader) streamRows(table *snapshot.Table) error {
	batch := &r.load.scratch
	batch.SetOrigin(r.snapshotOrigin())
	count, started := 0, time.Now()
	send := func(rejected error) error {
		var w window
		w.add(batch, rejected)
		if err := r.send(&w, started); err != nil {
			return err
		}
		r.editProgress(func(p *tableProgress) { p.Rows = int64(count) })
		r.noteFacts()
		err := failure.Sleep(r.ctx, time.Until(r.load.due))
		started = time.Now()
		return err
	}
	r.load.limit = r.chunkRows
	err := r.load.conn.Select(table.All(), table.NewReader(func(row *change.Row, rejected error) error {
		if rejected != nil {
			if err := send(nil); err != nil {
				return err
			}
		}
		batch.AddRow(change.Snapshot, nil, row, count)
		if count++; rejected != nil || batch.TextSize() >= chunkText || batch.Len() >= r.chunkLimit() {
			return send(rejected)
		}
		return nil
	}))
	if err != nil {
		batch.Take()
		return err
	}
	return send(nil)
}
