package mysqlbinlog

import (
	"time"

	"github.com/sluice/sluice/internal/mysql/server"
	"github.com/sluice/sluice/internal/mysql/snapshot"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	firstChunkRows = 16
	// A chunk is one transaction, which DDL waits for, so it aims to be this short.
	chunkTime = 200 * time.Millisecond
	// chunkPatience is the age at which a chunk is given up, if the sink holds it up.
	chunkPatience = time.Second
	// chunkRoom is how much of the lane is free when a chunk begins.
	chunkRoom = plugin.QueueBytes / 2
)

func (r *reader) chunkLimit() int {
	limit := min(r.load.limit, r.chunkRows)
	if r.snapshotRate > 0 {
		limit = min(limit, r.snapshotRate/10+1)
	}
	return limit
}

func (r *reader) loadChunk() error {
	if progress := r.place.snapshots.current; progress.Walked && len(progress.Incomplete) == 0 {
		r.finishTable()
		return nil
	}
	err := r.prepareForView()
	table := r.load.table
	if err != nil || table == nil {
		return err
	}
	// A key that the window adds to the progress may be too new for the transaction.
	progress := r.place.snapshots.current
	w, closeWindow := r.openWindow()
	defer closeWindow()
	if err = r.openView(table); err == nil {
		err = r.catchUp()
	}
	if err == nil && !w.spoiled {
		err = r.sendChunk(table, progress, w)
	}
	if err != nil || w.spoiled {
		r.load.abandon()
		return err
	}
	_, err = r.load.conn.Query("COMMIT")
	return err
}

func (r *reader) sendChunk(table *snapshot.Table, progress *tableProgress, w *window) error {
	limit := r.chunkLimit()
	sql := table.Range(progress.After, progress.Last, limit)
	var keys []string
	if len(progress.Incomplete) > 0 && (progress.Walked || len(progress.Incomplete) > maxIncomplete/20) {
		keys = progress.Incomplete[:min(limit, len(progress.Incomplete))]
		sql = table.Matching(keys)
	}
	started, queued := time.Now(), r.lane.QueuedBytes()
	selectChunk := func(reader server.RowReader) error { return r.load.conn.Select(sql, reader) }
	sent, err := r.sendRows(table, selectChunk, w, func(p *tableProgress, rows int, last snapshot.Cursor) {
		if keys == nil {
			p.After, p.Rows = last, p.Rows+int64(rows)
		}
	})
	if sent.rows > 0 {
		// What the lane will have room for, and what the sink takes in chunkTime.
		drained := max(sent.bytes-(r.lane.QueuedBytes()-queued), 0)
		bytes := chunkRoom*3/4 + float64(drained)*min(float64(chunkTime)/float64(time.Since(started)), 2)
		r.load.limit = max(min(int(bytes*float64(sent.rows)/float64(sent.bytes)), 4*limit), 1)
	}
	// With a row for each key, nothing is missing from a SELECT that was given up.
	if err != nil || r.load.table == nil || w.spoiled && (keys == nil || sent.rows < len(keys)) {
		return err
	}
	r.load.suspicions = 0
	r.editProgress(func(p *tableProgress) {
		if p.Incomplete = p.Incomplete[len(keys):]; keys == nil {
			p.Walked = sent.rows < limit
		}
	})
	return nil
}
