package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/plugin"
)

var errInspected = errors.New("inspected")

// configFlags are those of `run` that change what a config means.
func configFlags() []ucli.Flag {
	return []ucli.Flag{
		&ucli.StringSliceFlag{Name: "resources", Aliases: []string{"r"}, Usage: "read resources from a `FILE` too"},
		envFileFlag(),
		&ucli.StringSliceFlag{Name: "set", Aliases: []string{"s"}, Usage: "override a field, as `PATH=VALUE`"},
		&ucli.BoolFlag{Name: "stream", Usage: "CONFIG is a stream's file, as `connect streams` runs it"},
	}
}

func envFileFlag() ucli.Flag {
	return &ucli.StringSliceFlag{Name: "env-file", Aliases: []string{"e"}, Usage: "read environment variables from a `FILE`"}
}

func jsonFlag() ucli.Flag { return &ucli.BoolFlag{Name: "json", Usage: "print JSON"} }

// build builds a config as `run` would, with its lint, variables and resources.
// The supervisor or an option must keep it from running.
func build(c *ucli.Context, config string, supervisor plugin.Supervisor, options ...service.CLIOptFunc) error {
	args := []string{"connect", "run"}
	if c.Bool("stream") {
		args[1] = "streams"
	}
	args = append(args, "--set", "http.enabled=false", "--set", `logger.file.path=""`, "--log.level", "error")
	for _, flag := range []string{"resources", "env-file", "set"} {
		for _, value := range c.StringSlice(flag) {
			args = append(args, "--"+flag, value)
		}
	}
	options = slices.Concat(watchOptions(supervisor), options, []service.CLIOptFunc{engine.PrintTo(c.App.ErrWriter, c.App.ErrWriter)})
	_, err := new(loader).run(c.Context, append(args, config), options...)
	return err
}

// inspectSource hands a config's input to inspect in place of running it.
func inspectSource(c *ucli.Context, config string, inspect func(plugin.Source) error) error {
	if _, err := readConfig(config); err != nil {
		return err
	}
	if !hasOurInput(config) {
		return fmt.Errorf("%s is not a config with one of Sluice's inputs", config)
	}

	var result error
	inspected := false
	supervisor := plugin.Supervisor{Inspect: func(built any) error {
		source := built.(plugin.Source)
		inspected, result = true, inspect(source)
		return errInspected
	}}
	err := build(c, config, supervisor)
	if !inspected {
		return err
	}
	return result
}
