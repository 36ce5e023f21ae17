package mysqlbinlog

import (
	"errors"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/server"
	"github.com/sluice/sluice/internal/mysql/snapshot"
	"github.com/sluice/sluice/internal/plugin"
)

// prepareForView does the waiting that would otherwise fall inside a transaction.
func (r *reader) prepareForView() error {
	// Catching up first keeps the window short.
	err := r.catchUp()
	if err == nil {
		err = r.flush()
	}
	if err == nil {
		err = r.lane.WaitBelow(r.ctx, plugin.QueueBytes-chunkRoom)
	}
	if err != nil || r.load.table == nil {
		return err
	}
	return r.awaitVisible()
}

// openWindow starts a window that is spoiled, with its transaction ended, if the sink holds it up.
func (r *reader) openWindow() (w *window, closeWindow func()) {
	r.load.window, r.out.impatience = &window{}, &impatience{from: time.Now().Add(chunkPatience), giveUp: r.load.abandon}
	return r.load.window, func() { r.load.window, r.out.impatience = nil, nil }
}

// openView starts a transaction, whose SELECTs see the table as it is now.
func (r *reader) openView(table *snapshot.Table) error {
	_, err := r.load.conn.Query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
	if err == nil {
		_, err = r.load.conn.Query(table.All() + " LIMIT 0") // holds off DDL until the end
	}
	return err
}

var errSpoiled = errors.New("the window is spoiled")

type tally struct{ rows, bytes int }

// sendRows streams a query's rows through a window, until that is spoiled. note
// records the progress that each run of them makes.
func (r *reader) sendRows(table *snapshot.Table, query func(server.RowReader) error, w *window,
	note func(p *tableProgress, rows int, last snapshot.Cursor),
) (sent tally, err error) {
	batch, first, most := &r.load.scratch, int(r.place.snapshots.current.Rows), r.chunkLimit()
	batch.SetOrigin(r.snapshotOrigin())
	defer batch.Take()
	var decoder *snapshot.Reader
	var run pieces
	number := first
	send := func() error {
		rows := number - first - sent.rows
		for i := range run {
			sent.bytes += run[i].TextSize()
		}
		sent.rows += rows
		if err := r.send(r.settleRows(w, table.Shape, run)); err != nil {
			return err
		}
		if run = nil; r.load.table == nil {
			return errSpoiled
		}
		r.editProgress(func(p *tableProgress) { note(p, rows, decoder.Cursor()) })
		if r.noteFacts(); w.spoiled {
			return errSpoiled
		}
		return r.spend(rows, table)
	}
	decoder = table.NewReader(func(row *change.Row, rejected error) error {
		if rejected != nil {
			run.add(batch, nil)
		}
		batch.AddRow(change.Snapshot, nil, row, number)
		if number++; rejected == nil && batch.TextSize() < chunkText && batch.Len() < most {
			return nil
		}
		run.add(batch, rejected)
		return send()
	})
	if err = query(decoder); err == nil && batch.Len() > 0 {
		run.add(batch, nil)
		err = send()
	}
	if errors.Is(err, errSpoiled) {
		return sent, nil
	}
	return sent, err
}

func (r *reader) send(run pieces) error {
	err := r.flush()
	for i := 0; err == nil && i < len(run); i++ {
		err = r.out.push(run[i].Batch, run[i].rejected)
	}
	return err
}

// spend counts rows against the rate limit. Chunks wait between their
// transactions, and only a single pass inside its own.
func (r *reader) spend(rows int, table *snapshot.Table) error {
	if r.snapshotRate == 0 {
		return nil
	}
	cost := time.Duration(rows) * time.Second / time.Duration(r.snapshotRate)
	if r.load.due = r.load.due.Add(cost); time.Since(r.load.due) > 0 {
		r.load.due = time.Now() // time that went unused is not saved up
	}
	if table.InChunks() {
		return nil
	}
	return failure.Sleep(r.ctx, time.Until(r.load.due))
}
