package mysqlbinlog

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/status"
)

// source is the mysql_binlog input. It lasts through reconnections, each of which
// has its own session, stream and snapshotter.
type source struct {
	conf *settings
	log  *service.Logger

	store *pointStore
	lane  *plugin.Lane
	// These are nil unless an output keeps the position.
	keptIn *checkpoint.Kept
	kept   *keptPoint
	// watermark is set once a position is known. From then on start_from is ignored.
	watermark atomic.Pointer[watermark]
	// isStored is set once the first position is in the checkpoint.
	isStored bool
	// end is where the binlog of endServer ended at the start, for stop_at_end.
	end       binlog.Position
	endServer string
	// failedSpills counts the snapshot passes in a row that ran out of disk.
	failedSpills int

	requests atomic.Pointer[[]snapshotRequest]
	health   health
}

var (
	_ plugin.Source       = (*source)(nil)
	_ plugin.Exclusive    = (*source)(nil)
	_ plugin.Snapshotter  = (*source)(nil)
	_ plugin.Positioned   = (*source)(nil)
	_ status.Reporter     = (*source)(nil)
	_ preflight.Checker   = (*source)(nil)
	_ checkpoint.Editor   = (*source)(nil)
	_ checkpoint.Importer = (*source)(nil)
	_ checkpoint.Exporter = (*source)(nil)
)

// Checkpoint says where the position, and so the lease, is kept.
func (s *source) Checkpoint() checkpoint.Config { return s.conf.checkpoint }

// StoresPosition is false for files that are read with no checkpoint set.
func (s *source) StoresPosition() bool {
	return s.conf.server != nil || s.conf.checkpoint.PathGiven || s.conf.checkpoint.Cache != ""
}

// SkipsHistory reports whether start_from is latest.
func (s *source) SkipsHistory() bool { return s.conf.server != nil && s.conf.start.kind == fromLatest }

func (s *source) Run(ctx context.Context, in *plugin.Input) error {
	if err := s.loadCheckpoint(ctx, in); err != nil {
		return err
	}
	if s.lane == nil && s.kept != nil {
		s.lane = s.kept.committer.NewLane(nil)
	} else if s.lane == nil {
		s.lane = in.NewLane(nil)
	}
	// With nothing queued, the watermark is the point to read from.
	if err := s.lane.Drain(ctx); err != nil {
		return err
	}
	session, err := s.openSession(ctx)
	if err != nil {
		return err
	}
	defer session.close()
	session.ahead = newLookAhead(session)
	defer session.ahead.discard()
	defer session.closeSpares()
	from, err := s.findStart(session)
	if err != nil {
		return err
	}
	if !from.shared.snapshots.isActive() { // or else the snapshot takes the connection
		session.close()
	}
	return s.read(session, from, in)
}

func (s *source) loadCheckpoint(ctx context.Context, in *plugin.Input) error {
	if s.watermark.Load() != nil {
		return nil
	}
	stored, err := s.loadOwn(ctx)
	if s.keptIn != nil {
		stored, err = s.loadKept(ctx, in, stored, err)
	} else if stored != nil {
		s.log.Infof("Resuming from the stored position %v, in %s; start_from is not used", stored, s.store.entries.Describe(checkpoint.Position))
	}
	if err != nil {
		return err
	}
	if stored != nil {
		s.watermark.Store(newWatermark(stored, s.store, s.log))
	}
	return s.pollRequests(ctx)
}

// loadOwn returns nil if the input's own checkpoint has no position.
func (s *source) loadOwn(ctx context.Context) (*resumePoint, error) {
	if !s.StoresPosition() {
		return nil, nil
	}
	if s.store == nil {
		entries, err := s.conf.checkpoint.Open(ctx)
		if err != nil {
			return nil, err
		}
		s.store = &pointStore{entries: entries}
	}
	return s.store.load(ctx)
}

// findStart returns the point to read from, fitted to the session's server.
func (s *source) findStart(session *session) (*resumePoint, error) {
	s.health.retention.Store(session.host.Retention)
	s.health.replicaChecked = time.Now()
	isNew, reads := s.watermark.Load() == nil, 1
	if isNew && session.host.Variables.HasGTID() {
		reads++ // the search for DDL
	}
	session.dialAhead(reads)
	if !s.isStored && s.conf.server != nil {
		session.conn.CheckRisks(session.host, s.conf.filter).LogWarnings(s.log)
	}
	if isNew {
		first, err := session.locate(s.conf.start)
		if err != nil {
			return nil, err
		}
		s.log.Infof("No position is stored, so start_from applies: %v, which is at %v", s.conf.start.text, first)
		s.watermark.Store(newWatermark(first, s.store, s.log))
	}
	if s.kept != nil {
		if err := s.fitKept(session); err != nil {
			return nil, err
		}
	}
	from := s.watermark.Load().point()
	if !isNew || !s.conf.start.isAtEnd() { // the end that this session has just found fits it
		if err := session.resume(from); err != nil {
			return nil, err
		}
	}
	if s.end.File == "" || s.endServer != session.identity() {
		s.end, s.endServer = session.lastLog(), session.identity()
	}
	return from, session.queueGainedTables(from)
}

// read alternates between the snapshotter and the stream, on one goroutine.
func (s *source) read(session *session, from *resumePoint, in *plugin.Input) error {
	snapshots := &snapshotter{session: session, lane: s.lane, queue: from.shared.snapshots, failedSpills: &s.failedSpills}
	defer snapshots.disconnect()
	stream, err := openStream(session, from, &sender{ctx: session.ctx, lane: s.lane, watermark: s.watermark.Load()}, snapshots, &s.health)
	if err != nil {
		return err
	}
	session.closeSpares()
	snapshots.stream = stream
	snapshots.openReader()
	err = stream.start(func() error { return s.becomeReady(session.ctx, in) })
	for hasServer := s.conf.server != nil; err == nil; {
		snapshots.accept(s.requests.Load())
		switch {
		case hasServer && snapshots.progress().isActive():
			err = snapshots.advance()
		case hasServer && in.StopAtEnd() && stream.Position().Compare(s.end) >= 0:
			return stream.finish(nil)
		default:
			err = stream.readGroup()
		}
	}
	return stream.finish(err)
}

// becomeReady runs once the server has accepted the position.
func (s *source) becomeReady(ctx context.Context, in *plugin.Input) error {
	if !s.isStored {
		if err := s.beginKept(ctx); err != nil {
			return err
		}
		saver := &s.watermark.Load().saver
		if err := saver.Save(ctx); err != nil {
			return err
		}
		s.isStored = true
		saver.Poll, saver.OnStop = s.pollRequests, in.Stop
		saver.OnRetry = func(err error) { in.Retrying("Storing the position", err) }
		saver.Start(ctx)
	}
	in.Ready()
	return nil
}

func (s *source) Close(ctx context.Context) (err error) {
	if s.isStored {
		err = s.watermark.Load().saver.Finish(ctx)
	}
	if s.store != nil {
		err = errors.Join(err, s.store.entries.Close())
	}
	return errors.Join(err, s.closeKept(ctx))
}

func (s *source) State() (state status.Source) {
	if w := s.watermark.Load(); w != nil {
		state = w.state(s.health.retention.Load())
	}
	if since := s.health.waitingSince.Load(); since != 0 {
		state.WaitingSince = time.Unix(0, since)
	}
	return state
}

// Check finds what a start would, and what it would only warn of.
func (s *source) Check(ctx context.Context) preflight.Findings {
	// The checkpoint comes first, or a running pipeline could move it past the end that the session finds.
	stored, _, err := s.viewCheckpoint(ctx)
	session := &session{ctx: ctx, conf: s.conf, log: s.log}
	defer session.close()
	findings := session.connect()
	if session.conn != nil {
		findings = append(findings, session.conn.CheckRisks(session.host, s.conf.filter)...)
	}
	if !s.StoresPosition() {
		return findings
	}
	findings.Fail(err)
	if stored != nil && findings.Err() == nil {
		findings.Fail(session.checkResumable(stored))
	}
	return findings
}

const replicaCheckInterval = 30 * time.Second

// health is what the stream keeps learning about its server.
type health struct {
	// waitingSince is in Unix nanoseconds, and 0 unless the stream waits for the server.
	waitingSince atomic.Int64
	retention    atomic.Pointer[time.Duration]
	// replicaChecked is only for the stream's goroutine.
	replicaChecked time.Time
}

// recheck runs for a group that only moves the position. When idle it notices a
// primary that was turned into a silent replica, and for each new file a new retention.
func (h *health) recheck(s *session, g *binlog.Group) error {
	if g.Idle && !s.host.Variables.LogsReplicaUpdates() && time.Since(h.replicaChecked) >= replicaCheckInterval {
		conn, err := s.dial()
		if err != nil {
			return err
		}
		defer conn.Close()
		h.replicaChecked = time.Now()
		return conn.CheckReplica(s.host)
	}
	if g.Previous != nil && s.conf.server != nil && g.End.Compare(s.lastLog()) > 0 {
		h.recheckRetention(s)
	}
	return nil
}

// recheckRetention keeps the old value after a failure, which is no reason to stop reading.
func (h *health) recheckRetention(s *session) {
	conn, err := s.dial()
	if err != nil {
		return
	}
	defer conn.Close()
	if host, err := conn.Host(s.conf.statedRetention); err == nil {
		h.retention.Store(host.Retention)
	}
}
