// Package status judges how each input is doing, for readiness, metrics and `connect status`.
package status

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/lane"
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
	lane.Stats           `json:"totals"`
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

// Rates are per second, over the last ten.
type Rates struct {
	Read           float64 `json:"read_messages"`
	ReadBytes      float64 `json:"read_bytes"`
	Delivered      float64 `json:"delivered_messages"`
	DeliveredBytes float64 `json:"delivered_bytes"`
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
