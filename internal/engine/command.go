package engine

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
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

	context *ucli.Context
	builder *service.CLIOptBuilder
}

// Apply gives Benthos an option that depends on the command.
func (c *Command) Apply(option service.CLIOptFunc) { option(c.builder) }

// errRanAsStreams ends `run` once `streams` has run in its place.
var errRanAsStreams = errors.New("ran as streams")

type builderKey struct{}

// RunCLI runs Benthos's CLI, and lets edit change what a command reads.
func RunCLI(ctx context.Context, edit func(*Command) error, options ...service.CLIOptFunc) (exitCode int, err error) {
	if errVersion != nil {
		return 1, errVersion
	}
	defer recoverVersionError(&err)
	var builder *service.CLIOptBuilder
	exitCode, err = service.RunCLIToCode(context.WithValue(ctx, builderKey{}, &builder), append(slices.Clone(options), func(b *service.CLIOptBuilder) {
		builder = b
		onCommand(b, edit)
	})...)
	if errors.Is(err, errRanAsStreams) {
		return 0, nil
	}
	return exitCode, err
}

// onCommand keeps the hook of a custom binary's service.CLIOptCustomRunFlags.
func onCommand(builder *service.CLIOptBuilder, edit func(*Command) error) {
	hook := field(builder, "opts", "CustomRunExtractFn").Addr().Interface().(*func(*ucli.Context) error)
	earlier := *hook
	*hook = func(c *ucli.Context) error {
		if err := earlier(c); err != nil {
			return err
		}
		command := ReadCommand(c)
		name := command.Name
		if !slices.Contains([]string{"run", "streams", "lint", "echo", "test"}, name) {
			return nil
		}
		if err := edit(command); err != nil {
			return err
		}
		if err := command.write(); err != nil || command.Name == name {
			return err
		}
		*hook = func(*ucli.Context) error { return nil }
		command.flagSet().Bool("no-api", true, "")
		return cmp.Or(c.App.Command(command.Name).Action(c), errRanAsStreams)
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

// ReadCommand reads a command that RunCLI runs, which may be one of Sluice's own.
func ReadCommand(c *ucli.Context) *Command {
	ctx := c.Context
	builder := *ctx.Value(builderKey{}).(**service.CLIOptBuilder)
	flags := field(builder, "opts", "RootFlags").Interface().(rootFlags)
	lookUp := field(builder, "opts", "SecretAccessFn").Interface().(func(context.Context, string) (string, bool))
	command := &Command{
		Name: c.Command.Name, Config: flags.GetConfig(c), Operands: c.Args().Slice(),
		// Copies, since setting a flag writes over its slice.
		Resources: slices.Clone(flags.GetResources(c)), Overrides: slices.Clone(flags.GetSet(c)),
		Watch: flags.GetWatcher(c), Chilled: flags.GetChilled(c),
		LookUp: func(name string) (string, bool) { return lookUp(ctx, name) },
		Parser: newParser(field(builder, "opts")), context: c, builder: builder,
	}
	switch {
	case command.Name == "run" || command.Name == c.App.Name:
		command.Name, command.Operands = "run", nil // it has taken its operand for the config
	case command.Name == "echo" && len(command.Operands) == 1:
		command.Config, command.Operands = command.Operands[0], nil
	}
	if command.Name != "lint" && command.Name != "test" {
		for _, path := range field(builder, "opts", "ConfigSearchPaths").Interface().([]string) {
			if _, err := os.Stat(path); err == nil {
				command.Config = cmp.Or(command.Config, path)
			}
		}
	}
	return command
}

// write puts the command back into the flags, where Benthos reads it.
func (c *Command) write() error {
	for _, name := range []string{"Config", "Resources", "Set", "Watcher"} {
		field(c.builder, "opts", "RootFlags", name).SetZero() // or it would stand in for an empty value
	}
	return errors.Join(
		c.context.Set("config", c.Config),
		c.context.Set("resources", ucli.NewStringSlice(c.Resources...).Serialize()),
		c.context.Set("set", ucli.NewStringSlice(c.Overrides...).Serialize()),
		c.context.Set("watcher", strconv.FormatBool(c.Watch)),
		c.flagSet().Parse(append([]string{"--"}, c.Operands...)),
	)
}

func (c *Command) flagSet() *flag.FlagSet {
	return field(c.context, "flagSet").Interface().(*flag.FlagSet)
}
