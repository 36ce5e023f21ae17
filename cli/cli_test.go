package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/status"
)

// tape is a source that tells what it was asked, and fails if it is run.
type tape struct{ name string }

func (tape) Close(context.Context) error { return nil }

func (tape) Run(context.Context, *plugin.Input) error {
	return failure.Stopf("the tape was run")
}

func (t tape) ShowCheckpoint(context.Context) (checkpoint.Summary, error) {
	return checkpoint.Summary{Input: "tape", Store: "memory", Position: t.name, Details: map[string]string{"reel": "7"}}, nil
}

func (tape) SetCheckpoint(_ context.Context, to string, dryRun bool) (checkpoint.Move, error) {
	return checkpoint.Move{To: checkpoint.Summary{Store: "memory", Position: to}, Applied: !dryRun}, nil
}

func (t tape) ImportCheckpoint(ctx context.Context, file []byte, dryRun bool) (checkpoint.Move, error) {
	return t.SetCheckpoint(ctx, "<"+string(file)+">", dryRun)
}

func (tape) ExportCheckpoint(_ context.Context, product string) ([]byte, error) {
	return []byte("for " + product), nil
}

func init() {
	plugin.RegisterInput("tape", service.NewConfigSpec().Field(service.NewStringField("name").Default("start")),
		func(conf *service.ParsedConfig, _ *service.Resources) (plugin.Source, error) {
			name, err := conf.FieldString("name")
			return tape{name}, err
		})
	gate.Install()
}

const tapeConfig = "input: {tape: {name: '${TAPE:start}'}}\noutput: {drop: {}}\nhttp: {enabled: false}\nlogger: {level: none}\n"

func file(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// command returns what a command printed.
func command(t *testing.T, stdin string, args ...string) (string, error) {
	for stream, content := range map[**os.File]string{&os.Stdin: stdin, &os.Stdout: ""} {
		original := *stream
		replacement, err := os.OpenFile(file(t, content), os.O_RDWR, 0)
		require.NoError(t, err)
		*stream = replacement
		defer func() { *stream, _ = original, replacement.Close() }()
	}
	_, failure := run(t.Context(), append([]string{"connect"}, args...), nil)
	out, err := os.ReadFile(os.Stdout.Name())
	require.NoError(t, err)
	return string(out), failure
}

func TestCheckpointCommands(t *testing.T) {
	t.Setenv("TAPE", "") // so that the env file's value is undone
	config := file(t, tapeConfig)
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"show", config}, "position  start\nreel      7\n"},
		{[]string{"show", "--json", config}, `"position":"start"`},
		{[]string{"show", config, "-s", "input.tape.name=other"}, "position  other"},
		{[]string{"show", config, "--env-file=" + file(t, "TAPE=from-file")}, "position  from-file"},
		{[]string{"show", config, "--as", "DTS"}, "for dts\n"},
		{[]string{"set", config, "-1h"}, "to:   -1h\n\nStored in memory."},
		{[]string{"set", config, "latest", "--dry-run"}, "nothing was changed"},
		{[]string{"import", config, "-"}, "to:   <piped>"},
		{[]string{"import", "--dry-run", config, file(t, "\ufeffé")}, "to:   <é>\n\nDry run"},
		{[]string{"import", config, file(t, "\xff\xfea\x00")}, "to:   <a>"},
	} {
		out, err := command(t, "piped", append([]string{"checkpoint"}, c.args...)...)
		require.NoError(t, err, c.args)
		require.Contains(t, out, c.want, c.args)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	config := file(t, tapeConfig)
	for want, args := range map[string][]string{
		"usage: ":                 {"checkpoint", "set", config},
		"not defined: -dryrun":    {"checkpoint", "set", config, "latest", "--dryrun"},
		"needs an argument: -as":  {"checkpoint", "show", config, "--as"},
		"no such file":            {"checkpoint", "show", config + ".absent"},
		"one of Sluice's inputs":  {"checkpoint", "show", file(t, "input: {stdin: {}}")},
		"not a checkpoint file":   {"checkpoint", "import", config, file(t, strings.Repeat(" ", checkpoint.MaxImportBytes+1))},
		"does not reach a stream": {"checkpoint", "show", "--stream", "-s", "input.tape.name=other", file(t, "input: {tape: {}}")},
		"not one stream's file":   {"doctor", "--stream", filepath.Dir(config)},
		"linter errors":           {"doctor", file(t, tapeConfig+"nonsense: 1")},
	} {
		_, err := command(t, "", args...)
		require.ErrorContains(t, err, want)
	}
}

func TestTheDoctorStartsNothing(t *testing.T) {
	made := filepath.Join(t.TempDir(), "made")
	out, err := command(t, "", "doctor", file(t, `
input: {broker: {inputs: [{tape: {}}, {generate: {mapping: root = 1}}]}}
pipeline: {processors: [{subprocess: {name: touch, args: [`+made+`]}}]}
output: {file: {path: `+made+`}}`))
	require.NoError(t, err)
	require.Contains(t, out, "ok    input.broker.inputs.0 (tape)\n--    input.broker.inputs.1 (generate): not checked\nok    output (file)\n")
	require.NoFileExists(t, made)
}

func TestLintRefusesAnUnsafeConfig(t *testing.T) {
	code, err := run(t.Context(), []string{"connect", "lint", file(t, tapeConfig+"buffer: {memory: {}}")}, nil)
	require.Equal(t, 1, code)
	require.ErrorContains(t, err, "remove the buffer")
}

func TestACustomBinarysHooksRunBesideOurs(t *testing.T) {
	errEnough := errors.New("enough")
	var calls []string
	_, err := run(t.Context(), []string{"connect", "run", file(t, tapeConfig)}, []service.CLIOptFunc{
		service.CLIOptOnLoggerInit(func(*service.Logger) { calls = append(calls, "logger") }),
		service.CLIOptOnConfigParse(func(*service.ParsedConfig) error {
			calls = append(calls, "config")
			return errEnough
		}),
	})
	require.ErrorIs(t, err, errEnough)
	require.Equal(t, []string{"logger", "config"}, calls)
}

func TestLintFindsItsFilesAmongFlags(t *testing.T) {
	unsafe, safe := file(t, tapeConfig+"buffer: {memory: {}}"), file(t, tapeConfig)
	for _, args := range [][]string{
		{"-c", unsafe, "--log.level", "debug", "lint", "--deprecated", safe},
		{"-c", safe, "lint", "-r", file(t, "cache_resources: []"), "--deprecated", unsafe},
	} {
		_, err := command(t, "", args...)
		require.ErrorContains(t, err, unsafe+": ")
		require.NotContains(t, err.Error(), safe)
	}
}

func TestOnlyALoopbackListenerIsTrusted(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:4195": true, "[::1]:4195": true, "LocalHost:4195": true,
		":4195": false, "0.0.0.0:4195": false, "[::]:4195": false, "sluice:4195": false, "": false,
	} {
		require.Equal(t, want, isLoopback(address), address)
	}
}

func TestProgressBars(t *testing.T) {
	for want, snapshot := range map[string]status.Snapshot{
		"[#######.......................]  25% a.b, 1,000 of about 4,000 rows, 1m30s left": {Table: "a.b", Rows: 1000, TotalRows: 4000, SecondsLeft: 90},
		"[#############################.]  99% a.b, 50 of about 50 rows":                   {Table: "a.b", Rows: 50, TotalRows: 10},
		"[##############################] 100% a.b, 0 rows":                                {Table: "a.b", Done: true},
	} {
		require.Equal(t, want, progressBar(snapshot))
	}
}
