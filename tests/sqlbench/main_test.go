// Package sqlbench_test measures sql_writer beside MySQL's replica and pgloader.
package sqlbench_test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
)

func TestMain(m *testing.M) {
	testbench.Peers{}.Serve()
	m.Run()
}

// A shape whose name ends in distant has its target that far away.
const (
	distance = 20 * time.Millisecond
	distant  = "-20ms-away"
)

// inUTC makes a TIMESTAMP read the same in every server.
const inUTC = "--default-time-zone=+00:00"

// copyCommand runs sql_writer with its defaults.
func copyCommand(b *testing.B, by testbench.Interface, input, dsn string) *exec.Cmd {
	return by.Command(b, testbinary.New(b, "input: {%s}\noutput: {sql_writer: {dsn: %q}}", input, dsn))
}
