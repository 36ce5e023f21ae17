package engine

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"io"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strconv"
	"syscall"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/sirupsen/logrus"
	ucli "github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/internal/configtext"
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
	LookUp configtext.Variables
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

type logFilter func(string) string

var _ logrus.Hook = logFilter(nil)

func (logFilter) Levels() []logrus.Level { return logrus.AllLevels }

func (filter logFilter) Fire(entry *logrus.Entry) error {
	entry.Message = filter(entry.Message)
	for name, value := range entry.Data {
		switch value := value.(type) {
		case string:
			entry.Data[name] = filter(value)
		case error:
			entry.Data[name] = filter(value.Error())
		}
	}
	return nil
}

// FilterLog passes the text of each log entry through filter, in any format and
// to any destination.
func FilterLog(filter func(string) string) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		earlier := field(builder, "outLoggerFn").Interface().(func(*service.Logger))
		service.CLIOptOnLoggerInit(func(log *service.Logger) {
			field(log, "m", "entry").Interface().(*logrus.Entry).Logger.AddHook(logFilter(filter))
			if earlier != nil {
				earlier(log)
			}
		})(builder)
	}
}

// OnConfigParse is Benthos's option of that name, but it keeps an earlier one.
func OnConfigParse(hook func(*service.ParsedConfig) error) service.CLIOptFunc {
	return chain("OnManagerInitialised", service.CLIOptOnConfigParse(hook))
}

// OnStreamStart is Benthos's option of that name, but it keeps an earlier one.
func OnStreamStart(hook func(*service.RunningStreamSummary) error) service.CLIOptFunc {
	return chain("OnStreamInit", service.CLIOptOnStreamStart(hook))
}

// chain runs the hook that option sets, and then the one that it replaces.
func chain(name string, option service.CLIOptFunc) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		hook := field(builder, "opts", name)
		earlier := reflect.ValueOf(hook.Interface())
		option(builder)
		added := reflect.ValueOf(hook.Interface())
		hook.Set(reflect.MakeFunc(hook.Type(), func(args []reflect.Value) []reflect.Value {
			if failed := added.Call(args); errorIn(failed) != nil {
				return failed
			}
			return earlier.Call(args)
		}))
	}
}

// PrintTo redirects what Benthos's commands print, the log included.
func PrintTo(stdout, stderr io.Writer) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		field(builder, "opts", "Stdout").Set(reflect.ValueOf(stdout))
		field(builder, "opts", "Stderr").Set(reflect.ValueOf(stderr))
	}
}

// Shutdown returns a function that ends `run` or `streams` gracefully, as a signal
// does. It must be called before the streams start. It also holds a signal that
// comes while they do: Benthos is not listening yet, and an exit would store no position.
//
// Benthos waits for the end of its context, and then reads the context again for the
// time that the streams get to close. So the one that it waits on is replaced at once.
func (c *Command) Shutdown(log *service.Logger) func() {
	early := make(chan os.Signal, 1)
	signal.Notify(early, os.Interrupt, syscall.SIGTERM)
	original := c.context.Context
	running, shutDown := context.WithCancel(original)
	c.context.Context = awaitedContext{running, func() {
		c.context.Context = original
		signal.Stop(early) // Benthos listens from here on
		if len(early) > 0 {
			log.Infof("Received %s during the start", unix.SignalName((<-early).(syscall.Signal)))
			shutDown()
		}
	}}
	return shutDown
}

// awaitedContext tells when something begins to wait for its end.
type awaitedContext struct {
	context.Context
	onWait func()
}

func (a awaitedContext) Done() <-chan struct{} {
	a.onWait()
	return a.Context.Done()
}
