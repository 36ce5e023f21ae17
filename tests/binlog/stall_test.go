package binlog_test

import (
	"io"
	"math"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// throttle passes on a server's bytes in pieces that fit no packet or TLS record,
// and no more of them than its allowance.
type throttle struct {
	allowance, connections atomic.Int64
}

func (th *throttle) start(t *testing.T, target string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	th.allowance.Store(math.MaxInt64)
	t.Cleanup(func() {
		_ = listener.Close()
		th.allowance.Store(math.MaxInt64)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			th.connections.Add(1)
			go th.forward(client, target)
		}
	}()
	return listener.Addr().String()
}

func (th *throttle) forward(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	piece := make([]byte, 997)
	for i := 0; err == nil; i++ {
		var n int
		n, err = server.Read(piece[:[]int{1, 2, len(piece)}[i%3]])
		for th.allowance.Load() <= 0 {
			time.Sleep(time.Millisecond)
		}
		th.allowance.Add(-int64(n))
		_, _ = client.Write(piece[:n])
		time.Sleep(100 * time.Microsecond)
	}
}

func TestAChangeDoesNotWaitForTheRestOfALaterPacket(t *testing.T) {
	t.Parallel()
	server := mysqlOffsets.start(t) // its own, so that all the bytes are this test's
	for name, options := range map[string]string{"plain": "", "tls": "?tls=skip-verify"} {
		t.Run(name, func(t *testing.T) {
			var link throttle
			d := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY, s MEDIUMTEXT)")
			d.dsn = testserver.ReaderDSN(link.start(t, server.Addr)) + options
			process := d.configure("timeout: 1m").Start().AwaitReady()
			connections := link.connections.Load()

			link.allowance.Store(0)
			d.exec("INSERT INTO t VALUES (1, '')", "INSERT INTO t VALUES (2, REPEAT('0123456789', 40000))", "INSERT INTO t VALUES (3, '')")
			link.allowance.Store(200_000)
			process.Await("a stall inside the second row", func() bool { return link.allowance.Load() <= 0 })
			require.Len(t, process.AwaitLines(1), 1)

			link.allowance.Store(math.MaxInt64)
			lines := process.AwaitLines(3)
			require.Equal(t, []string{`{"id":1}`, `{"id":2}`, `{"id":3}`}, keysOf(parse(t, lines)))
			require.Equal(t, strings.Repeat("0123456789", 40000), gjson.Get(lines[1], "after.s").Str)
			require.Equal(t, connections, link.connections.Load(), "it did not start again")
			process.Stop()
		})
	}
}
