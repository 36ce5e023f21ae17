// Package cli is the `connect` command, without any plugin. A binary that wants
// only some of Sluice's plugins imports those, and calls Main.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	ucli "github.com/urfave/cli/v2"

	// Benthos's own components.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure/extended"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/heap"
	"github.com/sluice/sluice/internal/metrics"
)

const (
	modulePath     = "github.com/sluice/sluice"
	defaultAddress = "127.0.0.1:4195"
)

// Main runs the command in os.Args and exits.
func Main(options ...service.CLIOptFunc) {
	heap.Tune()
	code, err := run(context.Background(), os.Args, options)
	if err != nil {
		fmt.Fprintln(os.Stderr, forUser(err.Error()))
	}
	os.Exit(code)
}

func run(ctx context.Context, args []string, options []service.CLIOptFunc) (int, error) {
	if asksForVersion(args) {
		return 0, printVersion(os.Stdout)
	}
	args, err := loadEnvFiles(args)
	if err != nil {
		return 1, err
	}
	describeSluice()
	gate.Install()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var p process
	// Those that come after a custom binary's options cannot be replaced by them.
	code, err := engine.RunCLI(ctx, p.loader.prepare, slices.Concat(baseOptions(args), options, []service.CLIOptFunc{
		engine.FilterLog(forUser),
		engine.OnConfigParse(p.configure),
		engine.OnStreamStart(func(summary *service.RunningStreamSummary) error { return p.start(ctx, summary) }),
	})...)
	err = p.loader.finish(code, err)
	if cause := p.stopped.Load(); cause != nil {
		err = errors.Join(err, fmt.Errorf("stopped: %w", *cause))
	}
	if err != nil {
		code = max(code, 1)
	}
	return code, err
}

// process is what Sluice adds to Benthos's `run` and `streams`.
type process struct {
	loader  loader
	monitor monitor
	conf    *service.ParsedConfig
	// stopped is the first failure that stopped the stream of `run`.
	stopped atomic.Pointer[error]
}

// configure comes before anything is built.
func (p *process) configure(conf *service.ParsedConfig) error {
	res, command := conf.Resources(), p.loader.command
	p.conf, p.monitor.deployer = conf, p.loader.deployer
	shutDown := command.Shutdown(res.Logger())
	if command.Name == "run" { // in streams mode the other streams run on
		engine.SetConfigFile(res, "", command.Config)
		gate.Supervise(res, gate.Supervisor{OnStop: func(cause error) {
			p.stopped.CompareAndSwap(nil, &cause)
			shutDown() // behind a stock input or under --watcher, it would run on
		}})
	}
	return p.monitor.serve(conf, p.loader.listening)
}

func (p *process) start(ctx context.Context, summary *service.RunningStreamSummary) error {
	if d := p.loader.deployer; d != nil {
		if err := d.start(ctx, engine.StreamsOf(summary), p.conf, p.loader.documents); err != nil {
			return err
		}
	}
	p.monitor.running.Store(summary)
	return nil
}

func baseOptions(args []string) []service.CLIOptFunc {
	return []service.CLIOptFunc{
		service.CLIOptSetArgs(args...),
		service.CLIOptSetBinaryName("connect"),
		service.CLIOptSetProductName("Sluice"),
		service.CLIOptSetVersion(version()),
		service.CLIOptSetMainSchemaFrom(configSchema),
		service.CLIOptSetEnvVarLookup(lookUpAndLearn),
		service.CLIOptAddCommand(checkpointCommand()),
		service.CLIOptAddCommand(doctorCommand()),
		service.CLIOptAddCommand(snapshotCommand()),
		service.CLIOptAddCommand(statusCommand()),
		engine.PrintTo(os.Stdout, redactedWriter{os.Stderr, forUser}),
	}
}

func configSchema() *service.ConfigSchema {
	schema := service.GlobalEnvironment().FullConfigSchema(version())
	schema.SetFieldDefault(listenAddress(), "http", "address")
	schema.SetFieldDefault(map[string]any{"@service": "sluice"}, "logger", "static_fields")
	schema.SetFieldDefault(map[string]any{metrics.Name: map[string]any{}}, "metrics")
	schema.SetFieldDefault(map[string]any{defaultTracer: map[string]any{}}, "tracer")
	return schema
}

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

// version is Sluice's module version, and the time of its commit if known.
func version() (name, date string) {
	name, date = "(devel)", "unknown"
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return name, date
	}
	for _, module := range append(build.Deps, &build.Main) {
		if module.Path == modulePath {
			name = cmp.Or(release, module.Version)
		}
	}
	for _, setting := range build.Settings {
		if setting.Key == "vcs.time" {
			date = setting.Value
		}
	}
	return name, date
}
