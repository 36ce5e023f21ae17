package status

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/secret"
)

// The slow side of a stream.
const (
	slowNeither = "neither"
	slowSource  = "source"
	slowSink    = "sink"
)

const (
	// hungAfterStalls is how many stall timeouts must pass with neither an answer
	// nor an error before a restart looks better than waiting.
	hungAfterStalls = 15
	// behindAfter is above the error of source times, which may be whole seconds.
	behindAfter = 2 * time.Second
)

// DefaultStallTimeout is the default of an input's stall_timeout.
const DefaultStallTimeout = 20 * time.Second

// Lanes are an input's.
type Lanes interface {
	Stats() lane.Stats
	Backlog() lane.Backlog
}

// Input is all that an input's Status is judged from.
type Input struct {
	Health
	Name         string
	StallTimeout time.Duration
	Lanes        Lanes
	// Source is asked only while this process leads.
	Source func() Source

	rates atomic.Pointer[Rates] // nil unless Measure is running
}

// rateWindow is how many seconds an input's rates look back.
const rateWindow = 10

// Measure keeps the input's rates until ctx ends.
func (in *Input) Measure(ctx context.Context) {
	defer in.rates.Store(nil)
	meter := Meter{Window: rateWindow}
	read, readBytes, delivered, deliveredBytes := meter, meter, meter, meter
	for ticks := time.Tick(time.Second); ctx.Err() == nil; {
		totals := in.Lanes.Stats()
		read.Record(totals.Read)
		readBytes.Record(totals.ReadBytes)
		delivered.Record(totals.Delivered)
		deliveredBytes.Record(totals.DeliveredBytes)
		in.rates.Store(&Rates{read.Rate(), readBytes.Rate(), delivered.Rate(), deliveredBytes.Rate()})
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
}

func age(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return max(time.Since(t), 0)
}

func (in *Input) status(at Location) Status {
	record, backlog, limit := in.read(), in.Lanes.Backlog(), in.StallTimeout
	s := record.status(at)
	s.Input, s.Stats, s.Rates = in.Name, in.Lanes.Stats(), *cmp.Or(in.rates.Load(), &Rates{})
	if s.State != "" {
		return s
	}
	s.Leader = record.wasReady
	var source Source
	if s.Leader {
		source = in.Source()
	}
	s.describeSource(source)

	down, silent := age(record.downSince), age(source.WaitingSince)
	if record.isSteady() {
		down = 0
	}
	s.State, s.SlowSide = Stalled, slowSource
	switch {
	case backlog.Stuck > limit:
		s.SlowSide, s.Hung = slowSink, backlog.Unanswered > hungAfterStalls*limit
		var cause error
		if age(record.lastErrorAt) <= backlog.Stuck {
			cause = record.lastError
		}
		s.explain(fmt.Sprintf("nothing has been acknowledged for %v", backlog.Stuck.Round(time.Second)), cause)
	case down > limit:
		s.explain(fmt.Sprintf("reading has failed for %v", down.Round(time.Second)), record.downCause)
	case record.standby:
		s.State, s.SlowSide, down = Standby, "", 0
	case !record.wasReady:
		s.State, s.SlowSide = Starting, ""
		s.explain("not connected to the source yet", record.downCause)
	case silent > limit:
		s.explain(fmt.Sprintf("the source has sent nothing, not even a heartbeat, for %v", silent.Round(time.Second)), nil)
		// A source that gives up silent connections does all that a restart would.
		isRetrying := !record.lastErrorAt.IsZero() && age(record.lastErrorAt) <= hungAfterStalls*limit
		s.Hung, down = down == 0 && !isRetrying && silent > hungAfterStalls*limit, max(down, silent)
	case backlog.Queued > behindAfter/2 || s.QueuedBytes > lane.QueueBytes/2:
		s.State, s.SlowSide = Running, slowSink
	case down > 0 || backlog.Lag > behindAfter:
		s.State = Running
	default:
		s.State, s.SlowSide = Running, slowNeither
	}
	s.LagSeconds = max(backlog.Lag, down).Seconds()
	return s
}

func (s *Status) describeSource(source Source) {
	s.Position = source.Position
	if !source.StoredAt.IsZero() {
		s.CheckpointAgeSeconds = new(age(source.StoredAt).Seconds())
	}
	if !source.PurgeAt.IsZero() {
		s.PurgeInSeconds = new(time.Until(source.PurgeAt).Seconds())
	}
	for _, snapshot := range source.Snapshots {
		s.Snapshots = append(s.Snapshots, Snapshot{
			Table: snapshot.Table, Rows: snapshot.Rows, TotalRows: snapshot.TotalRows,
			SecondsLeft: snapshot.TimeLeft.Seconds(), Done: snapshot.Done,
		})
	}
}

// status leaves State empty unless the component has ended.
func (r healthRecord) status(at Location) Status {
	s := Status{Stream: at.Stream, Label: at.Label, Path: at.Path}
	if r.lastError != nil {
		s.LastError = &LastError{Message: secret.Redact(r.lastError.Error()), Time: r.lastErrorAt.UTC()}
	}
	if r.stopCause != nil {
		s.State = Stopped
		s.explain("", r.stopCause)
	} else if r.finished {
		s.State = Finished
	}
	return s
}

// Component is a processor or an output that fails behind a stock input.
type Component struct{ Health }

func (c *Component) status(at Location) Status {
	record := c.read()
	s := record.status(at)
	if down := age(record.downSince); s.State == "" && down > DefaultStallTimeout {
		s.State, s.SlowSide, s.LagSeconds = Stalled, slowSink, down.Seconds()
		s.explain(fmt.Sprintf("it has failed for %v", down.Round(time.Second)), record.downCause)
	}
	s.State = cmp.Or(s.State, Running)
	return s
}
