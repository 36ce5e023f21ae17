package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mapping"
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
	byWarning := map[bool]int{}
	for _, d := range diagnoses {
		for _, p := range d.Problems {
			byWarning[p.Warning]++
		}
	}
	faults, warnings := byWarning[false], byWarning[true]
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
	checked, findings := make([]bool, len(parts)), make([]preflight.Findings, len(parts))
	var checks sync.WaitGroup
	for i, p := range parts {
		if source, isSource := p.checker.(plugin.SourceChecks); isSource {
			source.SetPlan(plan)
		}
		checks.Go(func() { findings[i], checked[i] = p.check(ctx) })
	}
	checks.Wait()
	checkTables(ctx, parts, findings)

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
		touchesOutside := p.Kind == engine.Cache || p.Kind != engine.Processor && !slices.Contains(wrappers, p.Name)
		if checked[i] || touchesOutside {
			problems := problemsOf(unlisted(findings[i], listed))
			diagnoses = append(diagnoses, diagnosis{Path: p.Path, Label: p.Label, Name: p.Name, Checked: checked[i], Problems: problems})
		}
	}
	return append(diagnoses, diagnosis{Path: "ordered delivery", Checked: true, Problems: problemsOf(findingsOf(plan))})
}

// checkTables adds what each output finds in the tables of the inputs.
func checkTables(ctx context.Context, parts []*part, findings []preflight.Findings) {
	for _, input := range parts {
		checks, _ := input.checker.(plugin.SourceChecks)
		lister, canList := checks.Source.(preflight.TableLister)
		if !canList {
			continue
		}
		source := sync.OnceValue(func() preflight.Source { return lister.ListTables(ctx) })
		for i, p := range parts {
			if output, ok := p.checker.(preflight.TableChecker); ok {
				findings[i] = append(findings[i], output.CheckTables(ctx, source())...)
			}
		}
	}
}

func (p *part) check(ctx context.Context) (findings preflight.Findings, checked bool) {
	if p.unbuilt != nil || p.Name == "resource" && p.unresolved != nil {
		return preflight.Findings{{Err: cmp.Or(p.unbuilt, p.unresolved)}}, true
	}
	if p.checker != nil {
		return p.checker.Check(ctx), true
	}
	checked, err := checkStock(ctx, p.Component)
	findings.Fail(err)
	return findings, checked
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

const dialTimeout = 5 * time.Second

// checkStock tries a component only if that sends it nothing, and its target does
// not depend on the message.
func checkStock(ctx context.Context, c engine.Component) (checked bool, err error) {
	text := func(field string) string {
		value, _ := c.Config[field].(string)
		return value
	}
	switch fixed, varies := mapping.Prefix(text("url")); {
	case c.Kind == "output" && c.Name == "file":
		dir, _ := mapping.Prefix(text("path"))
		return true, checkDirectory(filepath.Dir(dir))
	case c.Kind == "cache" && c.Name == "file":
		return true, checkDirectory(text("directory"))
	case c.Name != "http_client" && c.Name != "http" && c.Name != "websocket", text("proxy_url") != "", varies && strings.Count(fixed, "/") < 3:
		return false, nil
	default:
		return true, checkListens(ctx, fixed)
	}
}

func checkDirectory(dir string) error {
	if err := checkpoint.CheckWritable(dir); err != nil {
		return failure.Stopf("%w", err).WithFix("use a directory that this user can write")
	}
	return nil
}

func checkListens(ctx context.Context, address string) error {
	target, err := url.Parse(address)
	if err != nil || target.Host == "" {
		return failure.Stopf("url is not of the form http://host:port/path").WithFix("correct it, and percent-encode any password in it")
	}
	port := "80"
	if target.Scheme == "https" || target.Scheme == "wss" {
		port = "443"
	}
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port)))
	if err != nil {
		return failure.Retryf("%w", err).WithFix("start the server at %s, or correct url", target.Host)
	}
	return conn.Close()
}
