package inputdts

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/standby"
	"github.com/sluice/sluice/internal/status"
)

type source struct {
	*settings
	res                 *service.Resources
	log                 *service.Logger
	decoder             *record.Decoder
	stats               *statistics
	skips, saveFailures *service.MetricCounter
	watchdog            watchdog

	file, server, user *store
	// kept is in use, and book is set, only if an output keeps the position.
	kept   *store
	keptIn *checkpoint.Kept
	book   *checkpoint.Book
	// acked is read through watermark.
	acked atomic.Pointer[position]
	// followed is the reader's position, as last seen while standing by.
	followed position

	// lock keeps a second process out in assign mode. In subscribe mode the group does.
	lock         *checkpoint.Dir
	hasLoggedIn  bool
	seemsRefused bool
	// hasStarted tells a reconnect from the start of the process.
	hasStarted bool
	// stopAt is where stop_at_end ends, in the DStore that it was taken from.
	stopAt position

	startStats sync.Once
}

var _ status.Reporter = (*source)(nil)

func newSource(conf *service.ParsedConfig, res *service.Resources) (*source, error) {
	settings, err := readSettings(conf, res)
	if err != nil {
		return nil, err
	}
	s := &source{
		settings: settings, res: res, log: res.Logger(), decoder: record.NewDecoder(settings.decoding),
		stats: newStatistics(res), skips: plugin.NewSkipCounter(res),
		saveFailures: res.Metrics().NewCounter("sluice_dts_checkpoint_failures_total", "store"),
		watchdog:     watchdog{reconnects: res.Metrics().NewCounter("sluice_dts_silent_reconnects_total")},
	}
	s.file, s.server, s.user = s.newStore("local_file"), s.newStore("server"), s.newStore("user_store")
	s.kept = &store{label: "output"}
	s.file.backend = fileStore{settings}
	s.acked.Store(&position{})
	return s, nil
}

// Run reads for as long as one connection lasts.
func (s *source) Run(ctx context.Context, in *plugin.Input) error {
	s.startStats.Do(func() { go s.keepReporting(ctx, in) })
	if err := s.openUserStore(ctx); err != nil {
		return err
	}
	if s.subscribe {
		return s.readAsMember(ctx, in)
	}
	if s.lock == nil {
		if err := s.checkpoint.RequireLasting(); err != nil {
			return err
		}
		lock, err := checkpoint.OpenDir(s.checkpoint.Path)
		if err != nil {
			return err
		}
		s.lock = lock
	}
	d, err := s.logIn(ctx)
	if err != nil {
		return err
	}
	defer d.client.Close()
	s.server.backend = serverStore{s.settings, d.client}
	return s.read(ctx, in, d, nil)
}

func (s *source) keepReporting(ctx context.Context, in *plugin.Input) {
	for failure.Sleep(ctx, s.statsPeriod) == nil {
		since := s.watchdog.waitingSince()
		s.stats.report(in.Stats().QueuedBytes, !since.IsZero() && time.Since(since) > s.stallTimeout)
	}
}

// State has no time of purge, because DTS does not tell its retention.
func (s *source) State() status.Source {
	currentAt := []time.Time{s.file.saver.CurrentAt(), s.server.saver.CurrentAt(), s.user.saver.CurrentAt()}
	state := status.Source{StoredAt: slices.MaxFunc(currentAt, time.Time.Compare), WaitingSince: s.watchdog.waitingSince()}
	if p := s.watermark(); p.seconds != 0 {
		state.Position = p.String()
	}
	return state
}

// logIn takes a silent server for a wrong password only until that has worked
// once, and not the first time, which a cut connection would explain.
func (s *source) logIn(ctx context.Context) (*dstore, error) {
	d, err := s.connect(ctx, s.log)
	wasRefused := s.seemsRefused
	s.seemsRefused = errors.Is(err, errNoLogin)
	if s.seemsRefused && wasRefused && !s.hasLoggedIn {
		return nil, &failure.Error{Class: failure.Stop, Err: err}
	}
	s.hasLoggedIn = s.hasLoggedIn || err == nil
	return d, err
}

// read delivers from the stored position until ctx ends or reading fails. It
// returns with nothing in flight, and the acknowledged position saved. In assign
// mode there is no lease.
func (s *source) read(ctx context.Context, in *plugin.Input, d *dstore, lease *standby.Lease) (err error) {
	defer func() {
		if errors.Is(err, errSilent) {
			s.watchdog.givenUp++
			s.watchdog.reconnects.Incr(1)
		}
	}()
	s.watchdog.wait()
	// Patience grows, so that a store which is only slow gets the time that it needs.
	d.patience = s.stallTimeout << min(s.watchdog.givenUp, maxDoublings)
	held, sought, err := s.watchdog.examine(ctx, d, s.watermark())
	if err != nil {
		return err
	}
	if s.keptIn != nil {
		if err := s.takeKept(ctx, lease != nil); err != nil {
			return err
		}
	}
	if err := s.begin(ctx, held); err != nil {
		return err
	}
	newLane := in.NewLane
	if s.book != nil {
		committer := in.NewCommitter(s, s.book)
		if err := s.beginKept(ctx, committer); err != nil {
			return err
		}
		newLane = committer.NewLane
		defer committer.Finish(context.WithoutCancel(ctx))
	}
	in.Ready()

	for _, to := range inUse(s.all()...) {
		to.saver.Start(context.WithoutCancel(ctx))
	}
	defer func() { _ = s.saveAll((*checkpoint.Saver).Finish) }() // Close tells if no store took it
	queue := newLane(lease)
	if s.stopAt.cluster != d.cluster || s.stopAt.offset == 0 || held.isRenumbered {
		s.stopAt = position{cluster: d.cluster, offset: held.end}
	}
	r := reader{source: s, lane: queue, floor: held.first, at: s.watermark()}
	next, end := r.at.offset+1, int64(math.MaxInt64)
	if sought >= held.start {
		next = min(sought, next)
	}
	if in.StopAtEnd() {
		end = s.stopAt.offset
	}
	err = r.run(ctx, d, next, end)
	// The next DStore may no longer have what is queued.
	err = cmp.Or(err, queue.Drain(ctx))
	_ = queue.Close(context.WithoutCancel(ctx)) // fails only when its context ends
	s.stats.dropQueued()
	return err
}

// begin finds the start and stores it.
func (s *source) begin(ctx context.Context, held *span) error {
	start, err := s.findStart(ctx, held)
	if err != nil {
		return err
	}
	for _, stale := range start.passedOver {
		s.log.Warnf("Passing over a position that is out of range: %s", stale)
	}
	s.acked.Store(&start.position)
	for _, to := range s.all() {
		to.saved.Store(nil) // another process may have written there since
	}
	s.hasStarted, s.followed = true, position{}
	if held.isRenumbered {
		s.log.Warnf("DStore %s does not show the last record at its offset, so the position was found by time", start.cluster)
		s.watchdog.last = fingerprint{}
	}
	if err := s.saveAll((*checkpoint.Saver).Save); err != nil {
		return err
	}
	if !s.isStored() {
		return errors.New("no store took the first position")
	}
	s.log.Infof("Reading DStore %s from offset %d, by %s", start.cluster, start.offset+1, start.origin)
	return nil
}

// Close has nothing left to store: read does that before it returns.
func (s *source) Close(context.Context) (err error) {
	s.closeKept()
	if s.lock != nil {
		err = s.lock.Close()
	}
	if !s.isStored() {
		return errors.Join(err, errors.New("no store took the last position, so the next start will repeat changes"))
	}
	return err
}
