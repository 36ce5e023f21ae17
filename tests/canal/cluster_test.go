package canal_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// sessionTimeout is the most that the tests' ZooKeeper grants, and far less than the input asks for.
const sessionTimeout = 4 * time.Second

// cluster is a destination of two servers, under a chroot of its own.
type cluster struct {
	t *testing.T
	*testcanal.Store
	zooKeeper     *testserver.ZooKeeper
	session       *zk.Conn
	chroot        string
	first, second *testcanal.Server
	log           *testcanal.Log
}

func newCluster(t *testing.T, zooKeeper *testserver.ZooKeeper, v testcanal.Version) *cluster {
	c := &cluster{t: t, Store: v.NewStore(), zooKeeper: zooKeeper, session: zooKeeper.Connect(t), log: testcanal.NewLog()}
	c.chroot, c.first, c.second = "/"+strings.ReplaceAll(t.Name(), "/", "."), c.Serve(t), c.Serve(t)
	parent := ""
	for name := range strings.SplitSeq(c.node("cluster")[1:], "/") {
		parent += "/" + name
		c.create(c.session, parent, "", zk.FlagPersistent)
	}
	c.create(c.session, c.node("cluster/"+c.first.Addr), "", zk.FlagEphemeral)
	c.create(c.session, c.node("cluster/"+c.second.Addr), "", zk.FlagEphemeral)
	c.second.SetStandby(true)
	c.runOn(c.first)
	return c
}

func (c *cluster) node(name string) string {
	return path.Join(c.chroot, "otter/canal/destinations/example", name)
}

func (c *cluster) create(session *zk.Conn, node, data string, flags int32) {
	_, err := session.Create(node, []byte(data), flags, zk.WorldACL(zk.PermAll))
	require.NoError(c.t, err)
}

func (c *cluster) runOn(server *testcanal.Server) {
	server.SetStandby(false)
	_ = c.session.Delete(c.node("running"), -1)
	c.create(c.session, c.node("running"), fmt.Sprintf(`{"active":true,"address":%q,"cid":1}`, server.Addr), zk.FlagEphemeral)
}

// electJavaClient does what canal's own client does.
func (c *cluster) electJavaClient() (session *zk.Conn) {
	session = c.zooKeeper.Connect(c.t)
	_, _ = session.Create(c.node("1001"), nil, zk.FlagPersistent, zk.WorldACL(zk.PermAll))
	c.create(session, c.node("1001/running"), `{"active":true,"address":"192.0.2.7:50001","clientId":1001}`, zk.FlagEphemeral)
	return session
}

func (c *cluster) elected() string {
	data, _, _ := c.session.Get(c.node("1001/running"))
	return string(data)
}

// member is a process that reads a cluster.
type member struct {
	*testbinary.Process
	url string
}

func (c *cluster) join(zooKeeperAddr, output string) member {
	address := "127.0.0.1:" + strconv.Itoa(testserver.FreePort(c.t))
	pipeline := testbinary.New(c.t, "input: {canal_server: {zookeeper: [%q], destination: example, batch_size: 1, stall_timeout: 1s, network_timeout: 1h}}\nhttp: {address: %q}\n%s",
		zooKeeperAddr+c.chroot, address, output)
	return member{pipeline.Start(), "http://" + address}
}

func (m member) awaitState(state string, isLeader bool) member {
	m.Await("the state "+state, func() bool {
		response, err := http.Get(m.url + "/status")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return gjson.GetBytes(body, "@dig:state|0").Str == state && gjson.GetBytes(body, "@dig:leader|0").Bool() == isLeader
	})
	return m
}

func TestCluster(t *testing.T) {
	t.Parallel()
	zooKeeper := testserver.StartZooKeeper(t, sessionTimeout)
	// These mostly wait for sessions to end, so all run at once, whatever -parallel is.
	var running sync.WaitGroup
	run := func(name string, v testcanal.Version, test func(*testing.T, *cluster)) {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, newCluster(t, zooKeeper, v)) }) })
	}
	for name, test := range map[string]func(*testing.T, *cluster){
		"ExcludesJavaClients":               excludesJavaClients,
		"CutOffLeaderEndsFirst":             cutOffLeaderEndsFirst,
		"PausedLeaderSendsNothing":          pausedLeaderSendsNothing,
		"LeaderObeysItsNode":                leaderObeysItsNode,
		"DoctorNamesFaultsOfSetup":          doctorNamesFaultsOfSetup,
		"ExampleStartsALazyServer":          exampleStartsALazyServer,
		"StandbyWithoutZooKeeperIsNotReady": standbyWithoutZooKeeperIsNotReady,
	} {
		run(name, testcanal.Newest, test)
	}
	for _, v := range testcanal.Versions {
		run("FollowsTheRunningServer/"+v.String(), v, followsTheRunningServer)
	}
	running.Go(func() { t.Run("OutlivesARestartOfZooKeeper", outlivesARestartOfZooKeeper) })
	running.Wait()
}

// The old server stays connected, as one that is frozen or cut off from ZooKeeper does.
func followsTheRunningServer(t *testing.T, c *cluster) {
	out := startSink(t)
	m := c.join(c.zooKeeper.Addr, out.output)
	appendCounts(c.first, c.log, 0, 100)
	m.Await("acks", c.AllAcked)
	require.Zero(t, c.second.Connections())

	c.runOn(c.second)
	m.AwaitLog("Reading destination example from " + c.second.Addr)
	appendCounts(c.second, c.log, 100, 200)
	m.Await("progress", func() bool { return out.count() > 110 })
	c.second.SetStandby(true)
	c.second.Cut()
	c.Restart()
	c.runOn(c.first)
	appendCounts(c.first, c.log, 200, 300)
	m.Await("acks", c.AllAcked)
	m.Stop()
	out.requireComplete(t, 300)
}

func excludesJavaClients(t *testing.T, c *cluster) {
	java := c.electJavaClient()
	appendCounts(c.first, c.log, 0, 1)
	m := c.join(c.zooKeeper.Addr, "output: {stdout: {}}").awaitState("standby", false)
	m.AwaitLog("192.0.2.7:50001")
	require.Zero(t, c.first.Connections())

	java.Close()
	m.awaitState("running", true).AwaitLines(1)
	require.Regexp(t, `^{"active":true,"address":"127\.0\.0\.1:\d+","clientId":1001}$`, c.elected())
	m.Stop()
	require.True(t, c.AllAcked())
	c.electJavaClient() // the node is free at once
}

// The leader still reaches canal and the sink, and nobody tells it that its session has expired.
func cutOffLeaderEndsFirst(t *testing.T, c *cluster) {
	out, proxy := startSink(t), testserver.StartProxy(t, c.zooKeeper.Addr)
	leader := c.join(proxy.Addr, out.output).awaitState("running", true)
	standby := c.join(c.zooKeeper.Addr, out.output).awaitState("standby", false)
	node, total := c.elected(), 0
	keepWriting := func(until func() bool) func() bool {
		return func() bool {
			appendCounts(c.first, c.log, total, total+keyCount)
			total += keyCount
			return until()
		}
	}
	proxy.Redirect("")
	leader.Await("the session's end", keepWriting(func() bool { return c.elected() != node }))
	leader.AwaitLog("ZooKeeper has not confirmed it in time")
	leader.awaitState("stalled", false)
	standby.awaitState("running", true)

	proxy.Redirect(c.zooKeeper.Addr)
	leader.awaitState("standby", false)
	standby.Await("acks", c.AllAcked)
	out.requireComplete(t, total)
	require.Empty(t, c.State().Refusals)
}

func pausedLeaderSendsNothing(t *testing.T, c *cluster) {
	out := startSink(t)
	out.down.Store(true)
	appendCounts(c.first, c.log, 0, 100)
	leader := c.join(c.zooKeeper.Addr, out.output)
	leader.Await("a refused write", func() bool { return out.tries.Load() > 0 })
	leader.Signal(syscall.SIGSTOP)
	leader.Await("the session's end", func() bool { return c.elected() == "" })
	c.electJavaClient()
	before := c.State()
	appendCounts(c.first, c.log, 100, 200)
	leader.Signal(syscall.SIGCONT)
	leader.awaitState("standby", false)
	require.Zero(t, c.State().Acked)
	require.Equal(t, before.Read, c.State().Read)

	out.down.Store(false)
	require.NoError(t, c.session.Delete(c.node("1001/running"), -1))
	leader.Await("acks", c.AllAcked)
	out.requireComplete(t, 200)
}

// An operator makes a Java client step down with this write.
func leaderObeysItsNode(t *testing.T, c *cluster) {
	m := c.join(c.zooKeeper.Addr, "output: {stdout: {}}").awaitState("running", true)
	_, err := c.session.Set(c.node("1001/running"), []byte(strings.Replace(c.elected(), "true", "false", 1)), -1)
	require.NoError(t, err)
	m.AwaitLog("set to inactive")
	m.Await("a free node", func() bool { return c.elected() == "" })
	java := c.electJavaClient()
	m.awaitState("standby", false)

	java.Close()
	m.awaitState("running", true)
	require.NoError(t, c.session.Delete(c.node("1001/running"), -1))
	m.AwaitLog("was deleted")
}

func standbyWithoutZooKeeperIsNotReady(t *testing.T, c *cluster) {
	c.electJavaClient()
	proxy := testserver.StartProxy(t, c.zooKeeper.Addr)
	m := c.join(proxy.Addr, "output: {stdout: {}}").awaitState("standby", false)
	proxy.Redirect("")
	m.awaitState("stalled", false).AwaitLog("canal.zkServers")
	proxy.Redirect(c.zooKeeper.Addr)
	m.awaitState("standby", false)
	require.Zero(t, c.first.Connections())
}

func exampleStartsALazyServer(t *testing.T, c *cluster) {
	require.NoError(t, c.session.Delete(c.node("running"), -1))
	appendCounts(c.first, c.log, 0, 3)
	down := "127.0.0.1:" + strconv.Itoa(testserver.FreePort(t))
	p := example(t, "canal_server_cluster.yaml", "CANAL_ZOOKEEPER="+down+","+c.zooKeeper.Addr+c.chroot)
	require.Equal(t, counts(3), pick(p.AwaitLines(3), "after.n"))
}

func doctorNamesFaultsOfSetup(t *testing.T, c *cluster) {
	doctor := func(zooKeeper, fields string) *testbinary.Process {
		return testbinary.New(t, "input: {canal_server: {zookeeper: [%q], zookeeper_session_timeout: 3s, %s}}\noutput: {stdout: {}}", zooKeeper, fields).
			Command("doctor", testbinary.ConfigFile)
	}
	address := c.zooKeeper.Addr + c.chroot
	doctor(address, "destination: example").Succeeds()
	children, _, err := c.session.Children(c.node(""))
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"cluster", "running"}, children)
	require.Zero(t, c.State().Subscribers)

	doctor(address, "destination: exampel").FailsWith("no destination exampel", "[example]")
	doctor(c.zooKeeper.Addr, "destination: example").FailsWith("chroot")
	doctor("127.0.0.1:"+strconv.Itoa(testserver.FreePort(t)), "destination: example").FailsWith("connection refused", "canal.zkServers")
	doctor(startOtherProtocol(t), "destination: example").FailsWith("another protocol")

	c.electJavaClient()
	c.create(c.session, c.node("1001/filter"), `.*\..*`, zk.FlagPersistent)
	log := doctor(address, "destination: example").Succeeds().Log()
	require.Contains(t, log, "192.0.2.7:50001")
	require.Contains(t, log, "an earlier client left the filter")

	_, err = c.session.SetACL(c.node("1001"), zk.WorldACL(zk.PermRead), -1)
	require.NoError(t, err)
	doctor(address, "destination: example").FailsWith("ZooKeeper refuses access")
}

func outlivesARestartOfZooKeeper(t *testing.T) {
	zooKeeper := testserver.StartZooKeeper(t, sessionTimeout)
	c, out := newCluster(t, zooKeeper, testcanal.Newest), startSink(t)
	for _, node := range []string{"running", "cluster/" + c.first.Addr} {
		require.NoError(t, c.session.Delete(c.node(node), -1))
	}
	c.create(c.session, c.node("cluster/"+c.first.Addr), "", zk.FlagPersistent) // the test's own session may expire
	m := c.join(zooKeeper.Addr, out.output).awaitState("running", true)
	appendCounts(c.first, c.log, 0, 100)
	zooKeeper.Kill()
	m.awaitState("stalled", false)
	appendCounts(c.first, c.log, 100, 200)
	zooKeeper.Start(t)
	m.Await("acks", c.AllAcked)
	out.requireComplete(t, 200)
}
