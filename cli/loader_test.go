package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/plugin"
)

// witnessed gets the config file of each witness input that is built.
var witnessed = make(chan string, 1)

func init() {
	plugin.RegisterInput("witness", service.NewConfigSpec(), func(_ *service.ParsedConfig, res *service.Resources) (plugin.Source, error) {
		witnessed <- engine.ConfigFile(res)
		return nil, errors.New("witnessed")
	})
	gate.Install()
}

func TestAStreamKnowsItsConfigFile(t *testing.T) {
	const config = "input: {witness: {}}\noutput: {drop: {}}"
	path := file(t, config)
	t.Chdir(filepath.Dir(path))
	fileOf := func(args string) string {
		_, err := run(t.Context(), slices.Concat([]string{"connect", "--set", "http.enabled=false"}, strings.Fields(args)), nil)
		require.Error(t, err, args)
		require.Len(t, witnessed, 1, "%s: %v", args, err)
		return <-witnessed
	}
	for _, args := range []string{
		"run file.yaml", "run -w file.yaml", "-c file.yaml", "streams .", "streams -w file.yaml",
		"doctor file.yaml", "doctor --stream file.yaml", "checkpoint show file.yaml", "checkpoint show --stream file.yaml",
	} {
		require.Equal(t, path, fileOf(args), args)
	}

	fifo := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	go func() { _ = os.WriteFile(fifo, []byte(config), 0o600) }()
	require.Empty(t, fileOf("checkpoint show "+fifo))
}

func TestACustomBinaryGivesTheVariables(t *testing.T) {
	errEnough := errors.New("enough")
	_, err := run(t.Context(), []string{"connect", "run", file(t, "http:\n  enabled: false\n  root_path: ${FROM_VAULT}")}, []service.CLIOptFunc{
		service.CLIOptSetEnvVarLookup(func(context.Context, string) (string, bool) { return "/a #b", true }),
		service.CLIOptOnConfigParse(func(conf *service.ParsedConfig) error {
			path, _ := conf.FieldString("http", "root_path")
			require.Equal(t, "/a #b", path)
			return errEnough
		}),
	})
	require.ErrorIs(t, err, errEnough)
}

func FuzzASingleQuotedValueKeepsItsText(f *testing.F) {
	for _, value := range []string{"pa$$word", "${A}", "a #b", "a\n#b", `"`} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		t.Setenv("FUZZED", "")
		_ = assign("FUZZED=" + strings.ReplaceAll(value, "\n", "") + "\n") // it must not panic
		if !strings.ContainsAny(value, "'\\\x00") {
			require.NoError(t, assign("FUZZED='"+value+"' # note\n"))
			require.Equal(t, value, os.Getenv("FUZZED"))
		}
	})
}
