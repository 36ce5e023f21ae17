package mysqlbinlog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/snapshot"
)

const (
	// passRoom is how much of the lane is free when a pass begins.
	passRoom = lane.QueueBytes / 2
	// busyPause is how long the stream has to itself after a pass that could not be exact.
	busyPause = 200 * time.Millisecond
	// After busyTime of those, other tables go first, and there is a warning.
	busyTime, busyWarningInterval = 5 * time.Second, time.Minute
	// spillTries is how often in a row a pass may run out of disk.
	spillTries = 3
)

func (s *snapshotter) output(send func(snapshot.Run) error) snapshot.Output {
	return snapshot.Output{FirstRow: int(s.queue.current.Rows), Send: send}
}

// send hands a run to the stream.
func (s *snapshotter) send(run snapshot.Run) error {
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
	if !run.IsReread {
		s.editProgress(func(p *tableProgress) {
			p.walkTo(s.reader.Progress())
			p.Rows += int64(run.Rows)
		})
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

// sendInTurn also waits out a row that overfills the lane, or the next would be held as JSON beside it.
func (s *snapshotter) sendInTurn(run snapshot.Run) error {
	isHuge := run.Batch.Size() > lane.QueueBytes
	if err := s.send(run); err != nil || !isHuge {
		return err
	}
	return s.lane.WaitBelow(s.session.ctx, lane.QueueBytes)
}

// readChunk sends the next rows in key order, or some of those that are incomplete.
func (s *snapshotter) readChunk() error {
	switch p := s.queue.current; {
	case p.Walked && len(p.Incomplete) == 0:
		s.endTurn(s.queue.withCurrentFinished())
		return nil
	case p.Walked || len(p.Incomplete) > snapshot.MaxIncomplete/20:
		s.reader.Reread(p.Incomplete)
	}
	before := s.reader.Progress().After
	reread, err := s.reader.Read(s.output(s.sendInTurn))
	if err != nil || s.table == nil {
		return err
	}
	if now := s.reader.Progress(); reread > 0 || now.Walked || !slices.Equal(before, now.After) {
		s.ddlFailures = 0
		s.editProgress(func(p *tableProgress) {
			p.walkTo(now)
			p.Incomplete = p.Incomplete[reread:]
		})
	}
	return nil
}

// readInOnePass reads a table that has no key to walk by, while the stream waits.
func (s *snapshotter) readInOnePass() error {
	name := s.queue.current.Table // which DDL during the pass may take from the queue
	err := s.tryPass(true)
	if errors.Is(err, snapshot.ErrBusy) && s.table != nil && len(s.table.Shape.Key) > 0 {
		err = s.tryPass(false) // a change that its rows show already does no harm by key
	}
	if errors.Is(err, snapshot.ErrBusy) {
		s.postponePass(name)
		return nil
	}
	if err == nil {
		*s.failedSpills = 0
		s.endTurn(s.queue.withCurrentFinished())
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

// postponePass leaves a table with no key unread, since an inexact pass would double or lose rows in a copy.
func (s *snapshotter) postponePass(name schema.Name) {
	now := time.Now()
	s.due, s.busySince = now.Add(busyPause), cmp.Or(s.busySince, now)
	if now.Sub(s.busySince) < busyTime {
		return
	}
	if now.Sub(s.warnedOfBusy[name]) >= busyWarningInterval {
		s.session.log.Warnf("The snapshot of %v waits, and keeps trying: the table has no key, and changes too often to tell "+
			"which changes its rows would show; fix: add a primary key to it, or pause its writers for a second", name)
		if s.warnedOfBusy == nil {
			s.warnedOfBusy = map[schema.Name]time.Time{}
		}
		s.warnedOfBusy[name] = now
	}
	if len(s.queue.waiting) > 0 {
		s.enqueue([]schema.Name{name})
		s.busySince = time.Time{}
	}
}

func (s *snapshotter) tryPass(isExact bool) error {
	// This is the waiting that would otherwise fall inside the transaction.
	if err := s.reader.CatchUp(); err != nil {
		return err
	}
	if s.table == nil {
		return snapshot.ErrInterrupted
	}
	if err := s.lane.WaitBelow(s.session.ctx, lane.QueueBytes-passRoom); err != nil {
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
	// The stream stands still from before the first run, and by then the pass is sure to go ahead.
	announce := sync.OnceValue(s.announceLoad)
	to := s.output(func(run snapshot.Run) error {
		hasRoom = false
		if err := announce(); err != nil {
			return err
		}
		if err := s.send(run); err != nil || s.session.conf.snapshotRate == 0 {
			return err
		}
		return failure.Sleep(s.session.ctx, time.Until(s.due)) // a pass has no pause between transactions
	})
	spill := snapshot.Spill{Path: s.session.conf.spillPath}
	spill.HasRoom = func() bool {
		hasRoom = hasRoom || s.lane.QueuedBytes() < limit
		if !hasRoom && !isStalled {
			ctx, cancel := context.WithTimeout(s.session.ctx, snapshot.MaxStall)
			defer cancel()
			hasRoom = s.lane.WaitBelow(ctx, limit) == nil
		}
		isStalled = !hasRoom
		return hasRoom
	}
	if err := s.reader.Pass(isExact, to, spill); err != nil {
		return err
	}
	return announce() // if the table is empty
}
