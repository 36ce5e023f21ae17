package cli

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/plugin"
)

// configFlags are those of `run` that change what a config means, and some more.
func configFlags(more ...ucli.Flag) []ucli.Flag {
	return append([]ucli.Flag{
		&ucli.StringSliceFlag{Name: "resources", Aliases: []string{"r"}, Usage: "read resources from a `FILE` too"},
		envFileFlag(),
		&ucli.StringSliceFlag{Name: "set", Aliases: []string{"s"}, Usage: "override a field, as `PATH=VALUE`"},
		&ucli.BoolFlag{Name: "stream", Usage: "CONFIG is a stream's file, as `connect streams` runs it"},
	}, more...)
}

func envFileFlag() ucli.Flag {
	return &ucli.StringSliceFlag{Name: "env-file", Aliases: []string{"e"}, Usage: "read environment variables from a `FILE`"}
}

func jsonFlag() ucli.Flag { return &ucli.BoolFlag{Name: "json", Usage: "print JSON"} }

// printResult prints as JSON if --json is given, and else for people.
func printResult[R any](c *ucli.Context, result R, forPeople func(io.Writer, R) error) error {
	if c.Bool("json") {
		return json.NewEncoder(c.App.Writer).Encode(result)
	}
	return forPeople(c.App.Writer, result)
}

// operands returns the arguments named in the command's ArgsUsage, where those in
// brackets are optional. Flags may follow them, as in `set CONFIG -1h --dry-run`, so
// parsing goes on after each. With one dash, what is not a flag is an operand.
func operands(c *ucli.Context) (found []string, err error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for _, known := range c.Command.Flags {
		define := flags.Func
		if _, isSwitch := known.(*ucli.BoolFlag); isSwitch {
			define = flags.BoolFunc
		}
		for _, name := range known.Names() {
			define(name, "", func(value string) error { return c.Set(known.Names()[0], value) })
		}
	}
	for args := c.Args().Slice(); len(args) > 0; args = flags.Args() {
		for len(args) > 0 && !isFlag(flags, args[0]) {
			found, args = append(found, args[0]), args[1:]
		}
		if err := flags.Parse(args); err != nil {
			return nil, fmt.Errorf("%w; see `%s --help`", err, c.Command.HelpName)
		}
	}
	usage := c.Command.ArgsUsage
	most := len(strings.Fields(usage))
	if len(found) < most-strings.Count(usage, "[") || len(found) > most && !strings.Contains(usage, "...") {
		return nil, fmt.Errorf("usage: %s [flags] %s", c.Command.HelpName, usage)
	}
	return found, nil
}

func isFlag(flags *flag.FlagSet, arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return strings.HasPrefix(name, "--") || strings.HasPrefix(name, "-") && flags.Lookup(name[1:]) != nil
}

// onDryRun makes the action of a command whose first operand is a config. That is
// read as `run` or `streams` would, with its lint, variables and resources.
func onDryRun(act func(c *ucli.Context, run *dryRun, args []string) error) ucli.ActionFunc {
	return func(c *ucli.Context) error {
		args, err := operands(c)
		if err != nil {
			return err
		}
		// Only the global environment is sure to have the gates that keep a dry run from acting.
		engine.ReadCommand(c).Apply(service.CLIOptSetEnvironment(service.GlobalEnvironment()))
		run, err := dryRunOf(*engine.ReadCommand(c), args[0], c.Bool("stream"))
		if err != nil {
			return withAdvice(err, args[0])
		}
		defer run.sandbox.Close()
		return act(c, run, args)
	}
}

func dryRunOf(command engine.Command, config string, isStream bool) (*dryRun, error) {
	command.Name, command.Config, command.Chilled = "run", config, false
	if isStream {
		command.Name, command.Operands = "streams", []string{config}
		for _, override := range command.Overrides {
			if path, _, _ := strings.Cut(override, "="); slices.Contains(streamSections, strings.Split(path, ".")[0]) {
				return nil, fmt.Errorf("--set %s does not reach a stream's file; fix: change the file", path)
			}
		}
	}
	files, err := listFiles(command)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 || filepath.Clean(files[len(files)-1].path) != filepath.Clean(config) {
		return nil, fmt.Errorf("%s is not one stream's file; fix: name one", config)
	}
	var (
		s         *stream
		resources []engine.Resource
		caches    []engine.ResourceID
	)
	for _, file := range files {
		s, err = file.read(command, nil, true)
		if err != nil {
			return nil, err
		}
		resources = append(resources, s.conf.Resources()...)
	}
	for _, r := range resources {
		if r.Kind == engine.Cache {
			caches = append(caches, r.ResourceID)
		}
	}
	return startDryRun(files[len(files)-1].stream, s, resources, caches)
}

// onSource makes the action of a command for a config's first source, which must
// have the ability A. lacking is what to say of one that does not.
func onSource[A any](lacking string, act func(c *ucli.Context, source A, args []string) error) ucli.ActionFunc {
	return onDryRun(func(c *ucli.Context, run *dryRun, args []string) error {
		for _, p := range run.list() {
			if checks, isSource := p.checker.(plugin.SourceChecks); isSource {
				if able, ok := checks.Source.(A); ok {
					checks.SetKeeper(run.plan())
					return act(c, able, args)
				}
				return errors.New(lacking)
			}
			if p.Kind == engine.Input && p.unbuilt != nil {
				return withAdvice(fmt.Errorf("%s: %w", p.Path, p.unbuilt), args[0])
			}
		}
		return fmt.Errorf("%s is not a config with one of Sluice's inputs", args[0])
	})
}
