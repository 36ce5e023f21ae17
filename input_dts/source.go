package inputdts

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/standby"
)

type source struct {
	*settings
	res      *service.Resources
	log      *service.Logger
	decoder  *record.Decoder
	keeper   keeper
	stats    *statistics
	skips    *service.MetricCounter
	watchdog watchdog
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
	closed     chan struct{}
}

func newSource(conf *service.ParsedConfig, res *service.Resources) (*source, error) {
	settings, err := readSettings(conf, res)
	if err != nil {
		return nil, err
	}
	return &source{
		settings: settings, res: res, log: res.Logger(),
		decoder:  record.NewDecoder(settings.decoding),
		keeper:   keeper{log: res.Logger(), failures: res.Metrics().NewCounter("sluice_dts_checkpoint_failures_total", "store")},
		watchdog: watchdog{reconnects: res.Metrics().NewCounter("sluice_dts_silent_reconnects_total")},
		stats:    newStatistics(res), closed: make(chan struct{}), skips: plugin.NewSkipCounter(res),
	}, nil
}

// Run reads for as long as one connection lasts.
func (s *source) Run(ctx context.Context, in *plugin.Input) error {
	s.startStats.Do(func() { go every(s.statsPeriod, s.closed, func() { s.report(in) }) })
	stores, err := s.openStores(ctx, s.res)
	if err != nil {
		return err
	}
	if s.subscribe {
		return s.readAsMember(ctx, in, stores)
	}
	if s.lock == nil {
		if err := s.checkpoint.RequireLasting(); err != nil {
			return err
		}
		if s.lock, err = checkpoint.OpenDir(s.checkpoint.Path); err != nil {
			return err
		}
	}
	d, err := s.logIn(ctx)
	if err != nil {
		return err
	}
	defer d.close()
	stores[server] = serverStore{s.settings, d.client}
	return s.read(ctx, in, d, stores, nil)
}

func (s *source) report(in *plugin.Input) {
	since := s.watchdog.since.get()
	s.stats.report(in.Stats().QueuedBytes, !since.IsZero() && time.Since(since) > s.stallTimeout)
}

// logIn takes a silent server for a wrong password only until that has worked
// once, and not the first time, which a cut connection would explain.
func (s *source) logIn(ctx context.Context) (*dstore, error) {
	d, err := s.connect(ctx, s.log)
	wasRefused := s.seemsRefused
	if s.seemsRefused = errors.Is(err, errNoLogin); s.seemsRefused && wasRefused && !s.hasLoggedIn {
		return nil, &failure.Error{Class: failure.Stop, Err: err}
	}
	s.hasLoggedIn = s.hasLoggedIn || err == nil
	return d, err
}

// read delivers from the stored position until ctx ends or reading fails. It
// returns with nothing in flight, and the acknowledged position saved. In assign
// mode there is no lease.
func (s *source) read(ctx context.Context, in *plugin.Input, d *dstore, stores stores, lease *standby.Lease) (err error) {
	defer func() {
		if errors.Is(err, errSilent) {
			s.watchdog.giveUp()
		}
	}()
	s.watchdog.wait()
	d.patience = s.watchdog.patience(s.stallTimeout)
	held, sought, err := s.watchdog.survey(ctx, d, s.keeper.position())
	if err != nil {
		return err
	}
	if err := s.begin(ctx, held, stores); err != nil {
		return err
	}
	in.Ready()

	defer s.keeper.keepSaving(ctx, stores, s.checkpointPeriod)()
	lane := in.NewLane(lease)
	if s.stopAt.cluster != d.cluster || s.stopAt.offset == 0 || held.isRenumbered {
		s.stopAt = position{cluster: d.cluster, offset: held.end}
	}
	r := reader{source: s, lane: lane, floor: held.first, at: s.keeper.position()}
	from := fetcher{store: d, watchdog: &s.watchdog, stats: s.stats, next: r.at.offset + 1, due: r.at.offset + 1, end: math.MaxInt64}
	if sought >= held.start {
		from.next = min(sought, from.due)
	}
	if in.StopAtEnd() {
		from.end = s.stopAt.offset
	}
	err = r.run(ctx, &from)
	// The next DStore may no longer have what is queued.
	if drainErr := lane.Drain(ctx); err == nil {
		err = drainErr
	}
	_ = lane.Close(context.WithoutCancel(ctx)) // fails only when its context ends
	s.stats.dropQueued()
	return err
}

// begin finds the start and stores it.
func (s *source) begin(ctx context.Context, held *span, stores stores) error {
	start, err := s.findStart(ctx, held, stores)
	if err != nil {
		return err
	}
	for _, stale := range start.passedOver {
		s.log.Warnf("Passing over a position that is out of range: %s", stale)
	}
	s.keeper.restart(start.position)
	s.hasStarted, s.followed = true, position{}
	if held.isRenumbered {
		s.log.Warnf("DStore %s does not show the last record at its offset, so the position was found by time", start.cluster)
		s.watchdog.last = fingerprint{}
	}
	if err := s.keeper.save(ctx, stores); err != nil {
		return err
	}
	if !s.keeper.isStored() {
		return errors.New("no store took the first position")
	}
	s.log.Infof("Reading DStore %s from offset %d, by %s", start.cluster, start.offset+1, start.origin)
	return nil
}

// Close has nothing left to store: read does that before it returns.
func (s *source) Close(context.Context) error {
	close(s.closed)
	var err error
	if s.lock != nil {
		err = s.lock.Close()
	}
	if !s.keeper.isStored() {
		return errors.Join(err, errors.New("no store took the last position, so the next start will repeat changes"))
	}
	return err
}
