// Package preflight holds the findings of the checks that a component runs at
// start. A check changes nothing and reports every fault, so `connect doctor` can
// run it without starting the pipeline.
package preflight

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
)

// Finding is something wrong.
type Finding struct {
	Err error
	// Warning is set when the pipeline can run all the same.
	Warning bool
}

// Findings are the result of a component's checks.
type Findings []Finding

// Checker is a component with checks.
type Checker interface {
	Check(ctx context.Context) Findings
}

// Fail adds a fault, if err is not nil.
func (f *Findings) Fail(err error) {
	if err != nil {
		*f = append(*f, Finding{Err: err})
	}
}

// Warn adds a risk that does not prevent running.
func (f *Findings) Warn(err error) { *f = append(*f, Finding{Err: err, Warning: true}) }

// Logger takes warnings. Benthos's logger is one.
type Logger interface {
	Warn(message string)
}

// LogWarnings writes the warnings to log.
func (f Findings) LogWarnings(log Logger) {
	for _, finding := range f {
		if finding.Warning {
			log.Warn(finding.Err.Error())
		}
	}
}

// Err joins the faults. It is a stop if any of them is.
func (f Findings) Err() error {
	var faults []error
	var classes []failure.Class
	for _, finding := range f {
		if !finding.Warning {
			faults, classes = append(faults, finding.Err), append(classes, failure.ClassOf(finding.Err))
		}
	}
	for _, gravest := range []failure.Class{failure.Stop, failure.Reject, failure.Retry} {
		if slices.Contains(classes, gravest) {
			return &failure.Error{Class: gravest, Err: errors.Join(faults...)}
		}
	}
	return nil
}

// TableLister is an input that can tell its tables before it has read a change.
type TableLister interface {
	// ListTables gives up in silence, since the input's own checks tell why.
	ListTables(ctx context.Context) Source
}

// Source is what an output can know of an input ahead of time.
type Source struct {
	Tables []*change.Shape
	// IsExact is set if an output keeps its position.
	IsExact bool
	// Ask runs a query on its server. It is nil unless that is MySQL.
	Ask func(sql string) ([][]string, error)
}

// TableChecker is an output that can check its sink against an input's tables.
type TableChecker interface {
	CheckTables(ctx context.Context, source Source) Findings
}
