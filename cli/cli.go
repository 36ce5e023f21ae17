// Package cli is the `connect` command, without any plugin. A binary that wants
// only some of Sluice's plugins imports those, and calls Main.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	ucli "github.com/urfave/cli/v2"

	// Benthos's own components.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure/extended"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	modulePath     = "github.com/sluice/sluice"
	defaultAddress = "127.0.0.1:4195"
)

// Main runs the command in os.Args and exits.
func Main(options ...service.CLIOptFunc) {
	spaceOutCollections()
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
	describeSluice()
	plugin.Install()
	command, operands := splitCommand(args)
	var stopped atomic.Pointer[error]
	supervisor := plugin.Supervisor{OnStop: func(cause error) {
		// In streams mode the other streams run on.
		if command != "streams" && stopped.CompareAndSwap(nil, &cause) {
			go requestShutdown(time.Second) // behind a stock input or under --watcher, it would run on
		}
	}}
	var loader loader
	monitor := monitor{loader: &loader}
	// Those that come after a custom binary's options cannot be replaced by them.
	options = slices.Concat(commandOptions(command), options, watchOptions(supervisor), holdSignals(),
		[]service.CLIOptFunc{engine.OnConfigParse(monitor.serve), engine.OnStreamStart(monitor.started)})
	code, err := loader.run(ctx, args, options...)

	if command == "lint" {
		err = errors.Join(err, lintDelivery(operands))
	}
	if code != 0 {
		err = errors.Join(err, adviseOn(operands, err))
	}
	if cause := stopped.Load(); cause != nil {
		err = errors.Join(err, fmt.Errorf("stopped: %w", *cause))
	}
	if err != nil {
		code = max(code, 1)
	}
	return code, err
}

func commandOptions(running string) (options []service.CLIOptFunc) {
	for _, command := range []*ucli.Command{checkpointCommand(), doctorCommand(), snapshotCommand(), statusCommand()} {
		options = append(options, service.CLIOptAddCommand(command))
	}
	if running == "echo" || running == "lint" || running == "test" {
		options = append(options, engine.PrintTo(redactedWriter{os.Stdout, documentForUser}, redactedWriter{os.Stderr, forUser}))
	}
	return options
}

func watchOptions(supervisor plugin.Supervisor) []service.CLIOptFunc {
	return []service.CLIOptFunc{
		engine.FilterLog(forUser),
		engine.OnConfigParse(func(conf *service.ParsedConfig) error {
			plugin.Supervise(conf.Resources(), supervisor)
			return nil
		}),
	}
}

func baseOptions(args []string) []service.CLIOptFunc {
	return []service.CLIOptFunc{
		service.CLIOptSetArgs(args...),
		service.CLIOptSetBinaryName("connect"),
		service.CLIOptSetProductName("Sluice"),
		service.CLIOptSetVersion(version()),
		service.CLIOptSetMainSchemaFrom(configSchema),
		service.CLIOptSetEnvVarLookup(lookUpAndLearn),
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
