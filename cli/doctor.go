package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/secret"
)

const checkTimeout = time.Minute

func doctorCommand() *ucli.Command {
	return &ucli.Command{
		Name: "doctor", Usage: "Check a config's sources, checkpoint stores, handles and sinks", ArgsUsage: "CONFIG",
		Description: "It changes nothing, and lists every fault with its fix. The exit code is 1 if there is a fault.",
		Flags:       configFlags(jsonFlag()),
		Action:      onDryRun(doctor),
	}
}

// diagnosis is what the doctor found in one component.
type diagnosis struct {
	Path  string `json:"path"`
	Label string `json:"label,omitempty"`
	Name  string `json:"name,omitempty"`
	// Checked is false for a stock component that Sluice has no checks for.
	Checked  bool      `json:"checked"`
	Problems []problem `json:"problems"`
}

type problem struct {
	Cause   string `json:"cause"`
	Fix     string `json:"fix,omitempty"`
	Warning bool   `json:"warning,omitempty"`
}

func problemsOf(findings preflight.Findings) []problem {
	problems := []problem{}
	for _, finding := range findings {
		cause, fix, _ := strings.Cut(secret.Redact(finding.Err.Error()), "; fix: ")
		problems = append(problems, problem{Cause: cause, Fix: fix, Warning: finding.Warning})
	}
	return problems
}

func doctor(c *ucli.Context, run *dryRun, _ []string) error {
	diagnoses := diagnose(c.Context, run)
	faults, warnings := count(diagnoses)
	err := printResult(c, diagnoses, printDiagnoses)
	summary := english.Plural(faults, "fault", "") + ", " + english.Plural(warnings, "warning", "")
	if err == nil && faults > 0 {
		return errors.New(summary)
	}
	fmt.Fprintln(c.App.ErrWriter, summary)
	return err
}

// diagnose checks all components at once.
func diagnose(ctx context.Context, run *dryRun) (diagnoses []diagnosis) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	parts, plan := run.list(), run.plan()
	checkers, findings := make([]preflight.Checker, len(parts)), make([]preflight.Findings, len(parts))
	var checks sync.WaitGroup
	for i, p := range parts {
		if source, isSource := p.checker.(plugin.SourceChecks); isSource {
			source.SetPlan(plan)
		}
		checkers[i] = p.checks()
		if checkers[i] != nil {
			checks.Go(func() { findings[i] = checkers[i].Check(ctx) })
		}
	}
	checks.Wait()

	var ofCaches preflight.Findings
	for i, p := range parts {
		if p.Kind == engine.Cache {
			ofCaches = append(ofCaches, findings[i]...)
		}
	}
	for i, p := range parts {
		var listed preflight.Findings
		if p.Kind == engine.Input {
			listed = ofCaches // an input repeats the faults of its cache
		}
		checked := checkers[i] != nil
		if touchesOutside := p.Kind == engine.Cache || p.Kind != engine.Processor && !slices.Contains(wrappers, p.Name); checked || touchesOutside {
			diagnoses = append(diagnoses, diagnosis{Path: p.Path, Label: p.Label, Name: p.Name, Checked: checked, Problems: problemsOf(unlisted(findings[i], listed))})
		}
	}
	return append(diagnoses, diagnosis{Path: "ordered delivery", Checked: true, Problems: problemsOf(findingsOf(plan))})
}

// checks is nil for a component with nothing to check.
func (p *part) checks() preflight.Checker {
	switch {
	case p.unbuilt != nil || p.Name == "resource" && p.unresolved != nil:
		return checkFunc(func(context.Context) error { return cmp.Or(p.unbuilt, p.unresolved) })
	case p.checker != nil:
		return p.checker
	}
	return stockChecker(p.Component)
}

// unlisted leaves out repeats, and findings that only pass on one that is listed elsewhere.
func unlisted(findings, listed preflight.Findings) (rest preflight.Findings) {
	for _, finding := range findings {
		isQuoted := func(other preflight.Finding) bool { return strings.Contains(finding.Err.Error(), other.Err.Error()) }
		if !slices.ContainsFunc(slices.Concat(rest, listed), isQuoted) {
			rest = append(rest, finding)
		}
	}
	return rest
}

func findingsOf(plan *safety.Plan) (findings preflight.Findings) {
	if !plan.IsStrict() {
		return nil
	}
	for _, refusal := range plan.Refusals {
		findings.Fail(refusal)
	}
	for i := 0; len(plan.Refusals) == 0 && i < len(plan.Slowdowns); i++ {
		findings.Warn(plan.Slowdowns[i])
	}
	return findings
}

func count(diagnoses []diagnosis) (faults, warnings int) {
	for _, d := range diagnoses {
		for _, p := range d.Problems {
			if p.Warning {
				warnings++
			} else {
				faults++
			}
		}
	}
	return faults, warnings
}

func printDiagnoses(w io.Writer, diagnoses []diagnosis) error {
	var text strings.Builder
	for _, d := range diagnoses {
		title := strings.TrimSpace(d.Path + " " + d.Label)
		if d.Name != "" {
			title += " (" + d.Name + ")"
		}
		if !d.Checked {
			fmt.Fprintf(&text, "--    %s: not checked\n", title)
		} else if len(d.Problems) == 0 {
			fmt.Fprintf(&text, "ok    %s\n", title)
		}
		for _, p := range d.Problems {
			verdict := "FAULT"
			if p.Warning {
				verdict = "warn "
			}
			fmt.Fprintf(&text, "%s %s: %s\n", verdict, title, p.Cause)
			if p.Fix != "" {
				fmt.Fprintf(&text, "      fix: %s\n", p.Fix)
			}
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
