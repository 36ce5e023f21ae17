package mysqlbinlog

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/snapshot"
)

const (
	firstChunkRows = 16
	// A chunk is one transaction, which DDL waits for, so it aims to be this short.
	chunkTime = 200 * time.Millisecond
	// chunkRoom is how much of the lane is free when a read begins.
	chunkRoom = lane.QueueBytes / 2
	// quietTries is how often a pass looks for a moment with no change to its table.
	quietTries = 5
	// spillTries is how often in a row a pass may run out of disk.
	spillTries = 3
)

// prepareRead does the waiting that would otherwise fall inside a transaction.
func (s *snapshotter) prepareRead() error {
	if err := s.stream.CatchUp(s.reader.Conn); err != nil {
		return err
	}
	if s.table == nil {
		return snapshot.ErrInterrupted
	}
	if err := s.lane.WaitBelow(s.session.ctx, lane.QueueBytes-chunkRoom); err != nil {
		return err
	}
	return s.stream.awaitVisible(s.reader.Conn)
}

// output takes runs of at most rows rows, within the config's limits.
func (s *snapshotter) output(rows int, send func(snapshot.Run) error) snapshot.Output {
	rows = min(rows, s.session.conf.chunkRows)
	if rate := s.session.conf.snapshotRate; rate > 0 {
		rows = min(rows, rate/10+1)
	}
	return snapshot.Output{FirstRow: int(s.queue.current.Rows), MaxRows: rows, MaxText: chunkText, Send: send}
}

// send hands a run to the stream. With advances it counts as the table's next rows.
func (s *snapshotter) send(run snapshot.Run, advances bool) error {
	for _, key := range run.Incomplete {
		s.noteIncomplete(key)
	}
	if s.table == nil {
		return snapshot.ErrInterrupted
	}
	last := run.Batch
	if run.Reason != nil {
		_ = s.stream.insert(run.Batch, nil) // a failure comes again below
		last = run.Rejected
	}
	if advances {
		s.editProgress(func(p *tableProgress) { p.After, p.Rows = run.Last, p.Rows+int64(run.Rows) })
	}
	err := s.stream.insert(last, run.Reason)
	if rate := s.session.conf.snapshotRate; rate > 0 {
		s.due = s.due.Add(time.Duration(run.Rows) * time.Second / time.Duration(rate))
	}
	if now := time.Now(); s.due.Before(now) {
		s.due = now // time that went unused is not saved up
	}
	return err
}

// readChunk reads the next range of keys, or some of the rows that are incomplete.
func (s *snapshotter) readChunk() error {
	if p := s.queue.current; p.Walked && len(p.Incomplete) == 0 {
		s.queue = s.queue.withCurrentFinished()
		return nil
	}
	if err := s.prepareRead(); err != nil {
		return err
	}
	var keys []string
	var rows, bytes int
	to := s.output(s.chunkRows, func(run snapshot.Run) error {
		rows, bytes = rows+run.Rows, bytes+run.Batch.TextSize()+run.Rejected.TextSize()
		return s.send(run, keys == nil)
	})
	// Keys that are noted from here on may be too new for the chunk's transaction.
	p, limit := s.queue.current, to.MaxRows
	sql := s.table.Range(p.After, p.Last, limit)
	if len(p.Incomplete) > 0 && (p.Walked || len(p.Incomplete) > maxIncomplete/20) {
		keys = p.Incomplete[:min(limit, len(p.Incomplete))]
		sql = s.table.Matching(keys)
	}
	started, queued := time.Now(), s.lane.QueuedBytes()
	err := s.reader.Chunk(s.table, sql, to)
	if bytes > 0 {
		// What the lane will have room for, and what the sink takes in chunkTime.
		drained := max(bytes-(s.lane.QueuedBytes()-queued), 0)
		room := chunkRoom*3/4 + float64(drained)*min(float64(chunkTime)/float64(time.Since(started)), 2)
		s.chunkRows = max(min(int(room*float64(rows)/float64(bytes)), 4*limit), 1)
	}
	// With a row for each key, nothing is missing from a SELECT that was cut off.
	isWhole := err == nil || errors.Is(err, snapshot.ErrInterrupted) && s.table != nil && keys != nil && rows == len(keys)
	if isWhole {
		s.ddlFailures = 0
		s.editProgress(func(p *tableProgress) {
			p.Incomplete, p.Walked = p.Incomplete[len(keys):], p.Walked || keys == nil && rows < limit
		})
	}
	return err
}

// readInOnePass reads a table that has no key to walk by, while the stream waits.
func (s *snapshotter) readInOnePass() error {
	name, err := s.queue.current.Table, snapshot.ErrBusy
	for try := 1; errors.Is(err, snapshot.ErrBusy); try++ {
		if try > quietTries {
			s.session.log.Warnf("%v has no usable key and never stops changing, so its first changes after the snapshot may repeat what its rows already show", name)
		}
		err = s.tryPass(try <= quietTries)
	}
	if err == nil {
		*s.failedSpills = 0
		s.queue = s.queue.withCurrentFinished()
	}
	if !errors.Is(err, binlog.ErrSpill) {
		return err
	}
	// The next session waits for the sink, and then reads the table again.
	*s.failedSpills++
	if *s.failedSpills < spillTries {
		return err
	}
	return failure.Stopf("the snapshot of %v, which has no key to resume by, was held up by the sink %d times: %w", name, spillTries, err)
}

func (s *snapshotter) tryPass(mustBeQuiet bool) error {
	if err := s.prepareRead(); err != nil {
		return err
	}
	// There is room above this for one more run, so sending that never waits.
	limit := lane.QueueBytes - 4*chunkText
	// Under a low rate limit it would take minutes to fill the lane, and so to notice an outage.
	if rate := s.session.conf.snapshotRate; rate > 0 {
		limit = min(limit>>10, rate) << 10
	}
	// hasRoom holds until the next run is sent, since a look at the lane is too costly for every row.
	// isStalled is set from when the lane has been full for snapshot.MaxStall until it has room.
	var hasRoom, isStalled bool
	to := s.output(s.session.conf.chunkRows, func(run snapshot.Run) error {
		hasRoom = false
		if err := s.send(run, true); err != nil || s.session.conf.snapshotRate == 0 {
			return err
		}
		return failure.Sleep(s.session.ctx, time.Until(s.due)) // a pass has no pause between transactions
	})
	to.SpillPath = s.session.conf.spillPath
	to.HasRoom = func() bool {
		hasRoom = hasRoom || s.lane.QueuedBytes() < limit
		if !hasRoom && !isStalled {
			ctx, cancel := context.WithTimeout(s.session.ctx, snapshot.MaxStall)
			defer cancel()
			hasRoom = s.lane.WaitBelow(ctx, limit) == nil
		}
		isStalled = !hasRoom
		return hasRoom
	}
	return s.reader.Pass(s.table, mustBeQuiet, to)
}
