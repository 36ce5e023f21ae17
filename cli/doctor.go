package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/secret"
)

func doctorCommand() *ucli.Command {
	return &ucli.Command{
		Name: "doctor", Usage: "Check a config's sources, checkpoint stores, handles and sinks", ArgsUsage: "CONFIG",
		Description: "It changes nothing, and lists every fault with its fix. The exit code is 1 if there is a fault.",
		Flags:       append(configFlags(), jsonFlag()),
		Action:      doctor,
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

func doctor(c *ucli.Context) error {
	args, err := operands(c)
	if err != nil {
		return err
	}
	var (
		survey    survey
		conf      *service.ParsedConfig
		diagnoses []diagnosis
	)
	err = build(c, args[0], plugin.Supervisor{Surveyor: &survey},
		engine.OnConfigParse(func(parsed *service.ParsedConfig) error {
			conf = parsed
			return nil
		}),
		engine.OnStreamStart(func(*service.RunningStreamSummary) error {
			diagnoses = survey.diagnose(c.Context, conf)
			return errInspected
		}))
	if diagnoses == nil {
		return err
	}

	faults, warnings := count(diagnoses)
	if c.Bool("json") {
		err = json.NewEncoder(c.App.Writer).Encode(diagnoses)
	} else {
		err = printDiagnoses(c.App.Writer, diagnoses)
	}
	summary := plural(faults, "fault") + ", " + plural(warnings, "warning")
	if err == nil && faults > 0 {
		return errors.New(summary)
	}
	fmt.Fprintln(c.App.ErrWriter, summary)
	return err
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

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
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
