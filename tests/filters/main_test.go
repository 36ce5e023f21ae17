// Package filters_test runs event_subscription, change_filter and the Go API
// through binaries, against real sources.
package filters_test

import (
	"os"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	peers.Serve()
	code := m.Run()
	testserver.StopShared()
	os.Exit(code)
}
