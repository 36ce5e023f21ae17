package soak_test

import (
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// source is a server that takes the load, and the input that reads it.
type source struct {
	// input is the input's name, and fields its settings in YAML's flow style.
	input, fields string
	// partitions is 1 for a log, which also has statements and changes of key.
	partitions int
	// proxies carry all of the pipeline's connections, and none of the load.
	proxies []proxy
	// write and restart never overlap.
	write func([]change)
	// restart is called while the proxies refuse connections.
	restart func()

	// The rest are optional.

	// rows reads back what the source holds. A log has only what the load wrote.
	rows func() map[int]*row
	// refuseCommits is a full disk for a source that keeps the position itself.
	refuseCommits func(refuse bool) (refused int64)
	usesDisk      bool
	snapshots     bool
}

type sourceStarter func(t *testing.T, random *rand.Rand) source

type proxy struct {
	*testserver.Proxy
	target string
}

func startProxy(t *testing.T, target string) proxy {
	return proxy{testserver.StartProxy(t, target), target}
}

func (p proxy) address(t *testing.T) net.Addr {
	address, err := net.ResolveTCPAddr("tcp", p.Addr)
	require.NoError(t, err)
	return address
}
