package engine

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"reflect"
	"slices"
	"strconv"

	"github.com/redpanda-data/benthos/v4/public/service"
	ucli "github.com/urfave/cli/v2"
)

// Command is one of Benthos's commands that reads configs, after its flags are
// parsed and before it opens a file.
type Command struct {
	// Name is run, streams, lint, echo or test. Changing run to streams runs that
	// command in its place, with no API.
	Name string
	// Config is the main config, if there is one. Operands are the other files.
	Config              string
	Operands, Resources []string
	// Overrides are the values of --set.
	Overrides      []string
	Watch, Chilled bool

	// LookUp gives a variable's value, from wherever the binary takes them.
	LookUp func(name string) (string, bool)
	Parser *Parser
}

var errRanAsStreams = errors.New("ran as streams")

// RunCLI runs Benthos's CLI, and lets edit change what a command reads.
func RunCLI(ctx context.Context, edit func(*Command) error, options ...service.CLIOptFunc) (exitCode int, err error) {
	exitCode, err = service.RunCLIToCode(ctx, append(slices.Clone(options), onCommand(edit))...)
	if errors.Is(err, errRanAsStreams) {
		return 0, nil
	}
	return exitCode, err
}

func onCommand(edit func(*Command) error) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		options := field(builder, "opts").Elem()
		hook := options.FieldByName("CustomRunExtractFn").Addr().Interface().(*func(*ucli.Context) error)
		earlier := *hook
		*hook = func(c *ucli.Context) error {
			if err := earlier(c); err != nil {
				return err
			}
			command := readCommand(c, options)
			name := command.Name
			if !slices.Contains([]string{"run", "streams", "lint", "echo", "test"}, name) {
				return nil
			}
			if err := edit(command); err != nil {
				return err
			}
			if err := writeCommand(command, c, options); err != nil || command.Name == name {
				return err
			}
			*hook = func(*ucli.Context) error { return nil }
			flagsOf(c).Bool("no-api", true, "")
			return cmp.Or(c.App.Command(command.Name).Action(c), errRanAsStreams)
		}
	}
}

// rootFlags join the flags before a command's name with those after it.
type rootFlags interface {
	GetConfig(*ucli.Context) string
	GetResources(*ucli.Context) []string
	GetSet(*ucli.Context) []string
	GetWatcher(*ucli.Context) bool
	GetChilled(*ucli.Context) bool
}

func readCommand(c *ucli.Context, options reflect.Value) *Command {
	flags := options.FieldByName("RootFlags").Interface().(rootFlags)
	lookUp := options.FieldByName("SecretAccessFn").Interface().(func(context.Context, string) (string, bool))
	command := &Command{
		Name: c.Command.Name, Config: flags.GetConfig(c), Operands: c.Args().Slice(),
		// Copies, since setting a flag writes over its slice.
		Resources: slices.Clone(flags.GetResources(c)), Overrides: slices.Clone(flags.GetSet(c)),
		Watch: flags.GetWatcher(c), Chilled: flags.GetChilled(c),
		LookUp: func(name string) (string, bool) { return lookUp(c.Context, name) },
		Parser: newParser(options),
	}
	switch {
	case command.Name == "run" || command.Name == c.App.Name:
		command.Name, command.Operands = "run", nil // it has taken its operand for the config
	case command.Name == "echo" && len(command.Operands) == 1:
		command.Config, command.Operands = command.Operands[0], nil
	}
	if command.Name != "lint" && command.Name != "test" {
		for _, path := range options.FieldByName("ConfigSearchPaths").Interface().([]string) {
			if _, err := os.Stat(path); err == nil {
				command.Config = cmp.Or(command.Config, path)
			}
		}
	}
	return command
}

func writeCommand(command *Command, c *ucli.Context, options reflect.Value) error {
	root := options.FieldByName("RootFlags").Elem()
	for _, name := range []string{"Config", "Resources", "Set", "Watcher"} {
		root.FieldByName(name).SetZero() // or it would stand in for an empty value
	}
	return errors.Join(
		c.Set("config", command.Config),
		c.Set("resources", ucli.NewStringSlice(command.Resources...).Serialize()),
		c.Set("set", ucli.NewStringSlice(command.Overrides...).Serialize()),
		c.Set("watcher", strconv.FormatBool(command.Watch)),
		flagsOf(c).Parse(append([]string{"--"}, command.Operands...)),
	)
}

func flagsOf(c *ucli.Context) *flag.FlagSet { return field(c, "flagSet").Interface().(*flag.FlagSet) }
