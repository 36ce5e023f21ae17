package engine

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"
)

var errEnough = errors.New("enough")

func writeConfig(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func parseYAML(t *testing.T, text string) *yaml.Node {
	var document yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(text), &document))
	return document.Content[0]
}

// inStreamsMode runs body in a process that was asked for `run`.
func inStreamsMode(t *testing.T, env *service.Environment, body func(*Parser, Streams)) {
	var parser *Parser
	_, err := RunCLI(t.Context(), func(command *Command) error {
		parser, command.Name, command.Config, command.Overrides = command.Parser, "streams", "", []string{"http.enabled=false"}
		return nil
	},
		service.CLIOptSetArgs("connect", "run", "absent.yaml"), service.CLIOptSetEnvironment(env), PrintTo(io.Discard, io.Discard),
		OnStreamStart(func(summary *service.RunningStreamSummary) error {
			body(parser, StreamsOf(summary))
			return errEnough
		}))
	require.ErrorIs(t, err, errEnough)
}

func TestACommandsFilesCanBeReadAndReplaced(t *testing.T) {
	main := writeConfig(t, "shutdown_delay: 1s")
	resources := writeConfig(t, "cache_resources: [{label: given, memory: {}}]")
	_, err := RunCLI(t.Context(), func(command *Command) error {
		value, _ := command.LookUp("NAME")
		require.Equal(t, "looked up", value)
		seen := *command
		seen.LookUp, seen.Parser, seen.context, seen.builder = nil, nil, nil, nil
		require.Equal(t, Command{Name: "run", Config: "a.yaml", Resources: []string{"b.yaml"}, Overrides: []string{"c=d"}, Watch: true, Chilled: true}, seen)
		command.Config, command.Resources, command.Overrides = main, []string{resources}, []string{"http.enabled=false"}
		return nil
	},
		service.CLIOptSetArgs("connect", "-r", "b.yaml", "--chilled", "run", "-w", "-s", "c=d", "a.yaml"), PrintTo(io.Discard, io.Discard),
		service.CLIOptSetEnvVarLookup(func(context.Context, string) (string, bool) { return "looked up", true }),
		OnConfigParse(func(conf *service.ParsedConfig) error {
			delay, _ := conf.FieldString("shutdown_delay")
			require.Equal(t, "1s", delay)
			require.True(t, conf.Resources().HasCache("given"))
			return errEnough
		}))
	require.ErrorIs(t, err, errEnough)
}

func TestTheParserLintsAndOverrides(t *testing.T) {
	inStreamsMode(t, service.NewEnvironment(), func(parser *Parser, _ Streams) {
		const config = "input: {generate: {mapping: root = 1}}\nlogger: {}"
		lint := func(only ...string) []service.Lint {
			lints, err := parser.Schema(only...).NewStreamConfigLinter().LintYAML([]byte(config))
			require.NoError(t, err)
			return lints
		}
		require.Empty(t, lint())
		require.EqualError(t, service.LintError(lint("input")), "lint errors: (2,1) field logger not recognised")
		root := parseYAML(t, config)
		require.True(t, parser.ServesHTTP(root))
		require.NoError(t, parser.Override(root, []string{"http.enabled=false"}))
		require.False(t, parser.ServesHTTP(root))
		require.ErrorContains(t, parser.Override(root, []string{"nonsense=1"}), "not recognised")
	})
}

func TestStreamsAndResourcesAreBuiltInAndOutOfASandbox(t *testing.T) {
	env := service.NewEnvironment()
	var files []string
	require.NoError(t, env.RegisterProcessor("probe", service.NewConfigSpec(),
		func(_ *service.ParsedConfig, res *service.Resources) (service.Processor, error) {
			require.Equal(t, "a", StreamName(res))
			files = append(files, ConfigFile(res))
			return probe{}, nil
		}))
	inStreamsMode(t, env, func(parser *Parser, streams Streams) {
		conf, err := parser.Parse(`
input: {generate: {mapping: root = 1, interval: 1h}}
pipeline: {processors: [{probe: {}}, {cache: {resource: seen, operator: get, key: k}}]}
output: {drop: {}}
cache_resources: [{label: seen, memory: {}}]`)
		require.NoError(t, err)
		cache := conf.Resources()[0]
		require.Equal(t, ResourceID{"cache", "seen"}, cache.ResourceID)

		sandbox, err := NewSandbox("a", conf, conf.Resources())
		require.NoError(t, err)
		require.NoError(t, sandbox.Start())
		require.ErrorContains(t, sandbox.BuildAlone(Component{Kind: "input", Name: "generate", Config: map[string]any{"mapping": "root = 1", "interval": "soon"}}), "soon")
		sandbox.Close()
		require.ErrorContains(t, streams.Start("a", conf), "'seen' was not found")

		file := writeConfig(t, "")
		SetConfigFile(streams.Resources(), "a", file)
		require.NoError(t, streams.Store(t.Context(), cache))
		require.NoError(t, streams.Start("a", conf))
		require.Equal(t, []string{"", "", file}, files)
		require.NoError(t, streams.Stop("a", time.Second, time.Second))
		require.ErrorContains(t, streams.Stop("a", time.Second, time.Second), "does not exist")
		require.NoError(t, streams.Remove(t.Context(), cache.ResourceID))
		require.False(t, streams.Resources().HasCache("seen"))
	})
}

func TestAShutdownLeavesTheStreamTimeToClose(t *testing.T) {
	env := service.NewEnvironment()
	closed := make(chan error, 1)
	require.NoError(t, env.RegisterProcessor("probe", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.Processor, error) {
			return slowProbe{closed: closed}, nil
		}))
	config := writeConfig(t, `
input: {generate: {mapping: root = 1, interval: 1h}}
pipeline: {threads: 1, processors: [{probe: {}}]}
output: {drop: {}}
http: {enabled: false}`)
	var command *Command
	code, err := RunCLI(t.Context(), func(c *Command) error {
		command = c
		return nil
	},
		service.CLIOptSetArgs("connect", "run", config), service.CLIOptSetEnvironment(env), PrintTo(io.Discard, io.Discard),
		OnConfigParse(func(conf *service.ParsedConfig) error {
			command.Shutdown(conf.Resources().Logger())()
			return nil
		}))
	require.NoError(t, err)
	require.Zero(t, code)
	require.Len(t, closed, 1, "the command did not wait for its stream")
	require.NoError(t, <-closed)
}

// slowProbe takes a while to close, and tells whether it was cut off.
type slowProbe struct {
	probe
	closed chan error
}

func (p slowProbe) Close(ctx context.Context) error {
	time.Sleep(100 * time.Millisecond)
	p.closed <- ctx.Err()
	return nil
}
