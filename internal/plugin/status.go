package plugin

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/secret"
)

// State is what an input is doing.
type State string

// The states. Running, Standby and Finished are ready.
const (
	Starting State = "starting"
	Running  State = "running"
	Standby  State = "standby"
	Stalled  State = "stalled"
	Stopped  State = "stopped"
	Finished State = "finished"
)

// States lists them all.
var States = []State{Starting, Running, Standby, Stalled, Stopped, Finished}

// Ready reports whether nothing is wrong.
func (s State) Ready() bool { return s == Running || s == Standby || s == Finished }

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

// FieldStallTimeout names the setting, for a source that acts on a silence itself.
const FieldStallTimeout = fieldStallTimeout

// Status is how one input is doing. It holds no secret.
type Status struct {
	Stream string `json:"stream"`
	Label  string `json:"label"`
	Path   string `json:"path"`
	// Input is empty for a component that fails behind a stock input.
	Input string `json:"input"`

	State State `json:"state"`
	// Reason says why the state is not Running.
	Reason string `json:"reason,omitempty"`
	// Hung is set when a restart could help.
	Hung bool `json:"hung,omitempty"`
	// Leader is set while this process is the one that reads the source.
	Leader bool `json:"leader"`

	Position             string   `json:"position,omitempty"`
	LagSeconds           float64  `json:"lag_seconds"`
	CheckpointAgeSeconds *float64 `json:"checkpoint_age_seconds,omitempty"`
	PurgeInSeconds       *float64 `json:"purge_in_seconds,omitempty"`
	SlowSide             string   `json:"slow_side,omitempty"`
	Rates                Rates    `json:"rates"`
	Stats                `json:"totals"`
	LastError            *LastError `json:"last_error,omitempty"`
	Snapshots            []Snapshot `json:"snapshots,omitempty"`

	// symptom is the part of Reason that Sluice words by itself.
	symptom string
}

// explain sets Reason. Either part may be missing.
func (s *Status) explain(symptom string, cause error) {
	s.symptom, s.Reason = symptom, symptom
	if cause != nil {
		s.Reason = strings.TrimPrefix(symptom+": "+secret.Redact(cause.Error()), ": ")
	}
}

// WithCausesAs puts a notice in the place of each error's text, which can quote
// a row's values or a sink's answer.
func (s Status) WithCausesAs(notice string) Status {
	if s.Reason != s.symptom {
		s.explain(s.symptom, errors.New(notice))
	}
	if s.LastError != nil {
		s.LastError = &LastError{Message: notice, Time: s.LastError.Time}
	}
	return s
}

// LastError is the latest failure, which may have passed.
type LastError struct {
	Message string    `json:"message"`
	Time    time.Time `json:"time"`
}

// Snapshot is the progress of one table's snapshot.
type Snapshot struct {
	Table       string  `json:"table"`
	Rows        int64   `json:"rows"`
	TotalRows   int64   `json:"total_rows"`
	SecondsLeft float64 `json:"seconds_left"`
	Done        bool    `json:"done"`
}

// Fraction is between 0 and 1, and below 1 until the snapshot is done, since
// TotalRows is an estimate.
func (s Snapshot) Fraction() float64 {
	if s.Done {
		return 1
	}
	return min(float64(s.Rows)/float64(max(s.TotalRows, 1)), 0.99)
}

// Name tells the input from the others of its process.
func (s Status) Name() string {
	name := cmp.Or(s.Label, s.Path)
	if s.Stream != "" {
		return s.Stream + "/" + name
	}
	return name
}

// backlog is the worst of an input's lanes. Each is zero if no lane has a message.
type backlog struct {
	lag, queued, stuck, unanswered time.Duration
}

func age(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return max(time.Since(t), 0)
}

func (in *Input) backlog() (worst backlog) {
	for key := range in.lanes.Range {
		lane := key.(*Lane)
		if head := lane.head.Load(); head != nil {
			worst.lag, worst.queued = max(worst.lag, age(head.made)), max(worst.queued, age(head.queued))
			worst.stuck = max(worst.stuck, age(head.since))
		}
		if sent := lane.sent.Load(); sent != nil {
			worst.unanswered = max(worst.unanswered, age(*sent))
		}
	}
	// A lane that keeps up with a late source is empty most of the time.
	if head := in.lastHead.Load(); head != nil && age(head.since) < behindAfter {
		worst.lag = max(worst.lag, head.since.Sub(head.made))
	}
	return worst
}

func (in *Input) status() Status {
	record, backlog, limit := in.health.read(), in.backlog(), in.settings.stallTimeout
	s := record.status(in.place)
	s.Input, s.Stats, s.Rates = in.name, in.Stats(), in.meter.rates()
	if s.State != "" {
		return s
	}
	s.Leader = record.wasReady
	var source SourceState
	if reporter, ok := in.term.Load().source.(Reporter); ok && s.Leader {
		source = reporter.State()
	}
	s.describeSource(source)

	down, silent := age(record.downSince), age(source.WaitingSince)
	if record.isSteady() {
		down = 0
	}
	s.State, s.SlowSide = Stalled, slowSource
	switch {
	case backlog.stuck > limit:
		s.SlowSide, s.Hung = slowSink, backlog.unanswered > hungAfterStalls*limit
		var cause error
		if age(record.lastErrorAt) <= backlog.stuck {
			cause = record.lastError
		}
		s.explain(fmt.Sprintf("nothing has been acknowledged for %v", backlog.stuck.Round(time.Second)), cause)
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
	case backlog.queued > behindAfter/2 || s.QueuedBytes > QueueBytes/2:
		s.State, s.SlowSide = Running, slowSink
	case down > 0 || backlog.lag > behindAfter:
		s.State = Running
	default:
		s.State, s.SlowSide = Running, slowNeither
	}
	s.LagSeconds = max(backlog.lag, down).Seconds()
	return s
}

func (s *Status) describeSource(source SourceState) {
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
func (r healthRecord) status(at place) Status {
	s := Status{Stream: at.stream, Label: at.label, Path: at.path}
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

func (w *worker) status() Status {
	record := w.health.read()
	s := record.status(placeOf(w.res))
	if down := age(record.downSince); s.State == "" && down > defaultStallTimeout {
		s.State, s.SlowSide, s.LagSeconds = Stalled, slowSink, down.Seconds()
		s.explain(fmt.Sprintf("it has failed for %v", down.Round(time.Second)), record.downCause)
	}
	s.State = cmp.Or(s.State, Running)
	return s
}
