package ops_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

func TestASignalDuringTheStartIsACleanStop(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "")
	// The first of so many streams runs long before the last is built.
	for i := range 300 {
		config := "input: {generate: {mapping: root = 1, count: 1}}\noutput: {drop: {}}"
		require.NoError(t, os.WriteFile(filepath.Join(p.Dir, fmt.Sprintf("stream%d.yaml", i)), []byte(config), 0o600))
	}
	process := p.Command("streams", "-o", testbinary.ConfigFile, "stream*.yaml").AwaitReady().Stop()
	require.Contains(t, process.Log(), "Received SIGTERM")
}

func TestOneSignalLeavesTheShutdownDelayWhole(t *testing.T) {
	t.Parallel()
	// Each line is a tenth of a second, so the signal comes well after the start.
	process := testbinary.New(t, "input: {generate: {mapping: root = 1, interval: 100ms}}\noutput: {stdout: {}}\nshutdown_delay: 500ms").Start()
	process.AwaitLines(30)
	log := process.Stop().Log()
	require.Contains(t, log, "Shutdown delay is in effect")
	require.NotContains(t, log, "Shutdown delay failed")
}
