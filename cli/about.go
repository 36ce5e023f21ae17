package cli

import (
	"fmt"
	"io"
	"runtime"
	"slices"

	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/engine"
)

// release is set by the linker, for builds that have no module version.
var release string

const (
	usage       = "Sluice carries database changes and Kafka events to sinks, in order and without loss"
	description = `Write a pipeline in one YAML file, check it, and run it:

  %[1]s lint ./config.yaml
  %[1]s doctor ./config.yaml
  %[1]s run ./config.yaml

The manual and example configs are at https://` + modulePath
)

func asksForVersion(args []string) bool {
	return len(args) == 2 && slices.Contains([]string{"--version", "-version", "-v", "version"}, args[1])
}

func printVersion(w io.Writer) error {
	name, date := version()
	text := "Sluice " + name
	if date != "unknown" {
		text += " of " + date
	}
	if benthos := engine.BenthosVersion(); benthos != "" {
		text += ", on Benthos " + benthos
	}
	_, err := fmt.Fprintf(w, "%s (%s %s/%s)\n", text, runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return err
}

// describeSluice replaces the top of --help, for which Benthos has no option.
func describeSluice() {
	ucli.HelpPrinter = func(w io.Writer, template string, subject any) {
		if app, isTop := subject.(*ucli.App); isTop {
			app.Usage, app.Description = usage, fmt.Sprintf(description, app.Name)
		}
		ucli.HelpPrinterCustom(w, template, subject, nil)
	}
}
