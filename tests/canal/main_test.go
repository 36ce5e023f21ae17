package canal_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	peers.Serve()
	defer testserver.StopShared()
	m.Run()
}
