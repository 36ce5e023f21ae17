package testserver

import (
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
)

const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// ZooKeeper is a running server. It keeps its nodes and sessions when it is started again.
type ZooKeeper struct {
	Process
	Addr string
}

// StartZooKeeper starts Debian's server, which grants no session longer than maxSession.
func StartZooKeeper(tb testing.TB, maxSession time.Duration) *ZooKeeper {
	tb.Helper()
	Program(tb, "/usr/share/zookeeper/bin/zkServer.sh")
	java, dir, port := Program(tb, "java"), tb.TempDir(), FreePort(tb)
	config := filepath.Join(dir, "zoo.cfg")
	text := fmt.Sprintf("tickTime=200\nmaxSessionTimeout=%d\ndataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%d\nmaxClientCnxns=0\n"+
		"admin.enableServer=false\nforceSync=no\npreAllocSize=64\n", maxSession.Milliseconds(), dir, port)
	require.NoError(tb, os.WriteFile(config, []byte(text), 0o600))

	z := &ZooKeeper{Addr: "127.0.0.1:" + strconv.Itoa(port)}
	z.Process = Process{
		Path: java, LogPath: filepath.Join(dir, "log"), Probe: z.probe,
		Args: []string{"-Xmx64m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", zooKeeperJar, "org.apache.zookeeper.server.ZooKeeperServerMain", config},
	}
	tb.Cleanup(z.Kill)
	z.Start(tb)
	return z
}

func (z *ZooKeeper) probe() error {
	conn, err := net.Dial("tcp", z.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	var first string
	_, err = io.WriteString(conn, "srvr")
	if err == nil {
		_, err = fmt.Fscan(conn, &first)
	}
	if err == nil && first != "Zookeeper" {
		return fmt.Errorf("it answers %q", first)
	}
	return err
}

// Connect opens a session, which lasts until it is closed or the test ends.
func (z *ZooKeeper) Connect(tb testing.TB) *zk.Conn {
	tb.Helper()
	conn, _, err := zk.Connect([]string{z.Addr}, time.Minute, zk.WithLogger(log.New(io.Discard, "", 0)))
	require.NoError(tb, err)
	tb.Cleanup(conn.Close)
	return conn
}
