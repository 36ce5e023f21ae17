package mysqlbinlog

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
)

const saveInterval = 500 * time.Millisecond

// source is the mysql_binlog input. It lasts through reconnections, each of
// which is a session.
type source struct {
	*settings
	log *service.Logger

	archive *archive
	lane    *plugin.Lane
	// tracker is set once a position is known. From then on start_from is ignored.
	tracker atomic.Pointer[tracker]
	// isStored is set once the first position is in the checkpoint.
	isStored bool
	saver    sync.WaitGroup
	// end is where the binlog ended at the start, for stop_at_end.
	end serverPosition
	// failedSpills counts the single passes in a row that ran out of disk.
	failedSpills int

	requests     atomic.Pointer[[]snapshotRequest]
	waitingSince atomic.Int64
	retention    atomic.Pointer[time.Duration]
}

// Checkpoint says where the position, and so the lease, is kept.
func (s *source) Checkpoint() checkpoint.Config { return s.checkpoint }

// SkipsHistory reports whether start_from is latest.
func (s *source) SkipsHistory() bool { return s.server != nil && s.start.kind == fromLatest }

var _ plugin.Positioned = (*source)(nil)

func (s *source) Run(ctx context.Context, in *plugin.Input) error {
	if s.lane == nil {
		s.lane = in.NewLane(nil)
	}
	// With nothing queued, the acknowledged place is the one to read from.
	if err := s.lane.Drain(ctx); err != nil {
		return err
	}
	if err := s.loadCheckpoint(ctx); err != nil {
		return err
	}
	session, err := s.openSession(ctx)
	if err != nil {
		return err
	}
	defer session.close()
	s.retention.Store(session.host.Retention)
	if !s.isStored && s.server != nil {
		session.conn.CheckRisks(session.host, s.filter).LogWarnings(s.log)
	}
	if s.tracker.Load() == nil {
		first, err := session.locate(s.start)
		if err != nil {
			return err
		}
		s.log.Infof("No position is stored, so start_from applies: %v, which is at %v", s.start, first)
		s.tracker.Store(newTracker(first, s.archive, s.log))
	}
	r, err := newReader(session, s.tracker.Load(), in)
	if err != nil {
		return err
	}
	return r.run()
}

func (s *source) loadCheckpoint(ctx context.Context) error {
	if !s.storesPosition() || s.tracker.Load() != nil {
		return nil
	}
	if s.archive == nil {
		store, err := s.checkpoint.Open(ctx)
		if err != nil {
			return err
		}
		s.archive = &archive{store: store}
	}
	stored, err := s.archive.load(ctx)
	if stored != nil {
		s.log.Infof("Resuming from the stored position %v, in %s; start_from is not used", stored, s.archive.store.Describe(checkpoint.Position))
		s.tracker.Store(newTracker(stored, s.archive, s.log))
	}
	if err != nil {
		return err
	}
	return s.pollRequests(ctx)
}

// becomeReady runs once the server has accepted the position.
func (s *source) becomeReady(ctx context.Context, in *plugin.Input) error {
	if !s.isStored {
		if err := s.tracker.Load().save(ctx, false); err != nil {
			return err
		}
		s.isStored = true
		s.saver.Go(func() { s.keepSaving(ctx, in) })
	}
	in.Ready()
	return nil
}

func (s *source) keepSaving(ctx context.Context, in *plugin.Input) {
	pause := failure.NewBackoff()
	for failure.Sleep(ctx, saveInterval) == nil {
		switch err := errors.Join(s.tracker.Load().save(ctx, false), s.pollRequests(ctx)); {
		case err == nil || ctx.Err() != nil:
			pause.Reset()
		case failure.ClassOf(err) == failure.Stop:
			in.Stop(err)
		default:
			in.Retrying("Storing the position", err)
			_ = pause.Wait(ctx, err) // the loop sees ctx end
		}
	}
}

func (s *source) Close(ctx context.Context) (err error) {
	s.saver.Wait()
	if s.isStored {
		err = s.tracker.Load().save(ctx, false)
	}
	if s.archive != nil {
		err = errors.Join(err, s.archive.store.Close())
	}
	return err
}

func (s *source) State() (state plugin.SourceState) {
	if t := s.tracker.Load(); t != nil {
		state = t.state(s.retention.Load())
	}
	if since := s.waitingSince.Load(); since != 0 {
		state.WaitingSince = time.Unix(0, since)
	}
	return state
}

// Check finds what a start would, and what it would only warn of.
func (s *source) Check(ctx context.Context) (findings preflight.Findings) {
	session := &session{source: s, ctx: ctx}
	defer session.close()
	if findings = session.connect(); session.conn != nil {
		findings = append(findings, session.conn.CheckRisks(session.host, s.filter)...)
	}
	if !s.storesPosition() {
		return findings
	}
	stored, _, err := s.viewCheckpoint(ctx)
	if findings.Fail(err); stored != nil && findings.Err() == nil {
		findings.Fail(session.checkResumable(stored))
	}
	return findings
}
