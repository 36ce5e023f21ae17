package ops_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestReadinessFollowsTheSinkWithDefaultSettings(t *testing.T) {
	t.Parallel()
	source, sink := sharedShop(t), startSink(t)
	quiet := newShop(t, testserver.StartMySQL(t, testserver.MariaDB))
	idle := run(t, testbinary.New(t, "%s", quiet.input("")+sink.output())).awaitState("running")
	p := testbinary.New(t, "%s", source.input("")+sink.output())
	n := run(t, p).awaitState("running")
	source.insert(1)
	n.Await("the first row", func() bool { return n.metric("sluice_delivered_messages_total") == 1 })
	require.Contains(t, p.Command("status", n.address).Succeeds().Stdout(), "input (mysql_binlog): running")

	sink.down.Store(true)
	source.insert(2)
	n.Await("a retry", func() bool { return n.metric("sluice_retries_total") > 0 })
	since, earlyLag := time.Now(), n.metric("sluice_lag_seconds")
	n.awaitRoute("/isready", http.StatusServiceUnavailable, "503")
	t.Logf("not ready after %v", time.Since(since))
	require.Less(t, time.Since(since), 30*time.Second)
	require.Greater(t, n.metric("sluice_lag_seconds"), max(earlyLag, 20))
	require.Zero(t, n.metric("sluice_ready"))
	require.Equal(t, "ok\n", idle.get("/isready"))
	require.Zero(t, idle.metric("sluice_lag_seconds"))
	require.Less(t, idle.metric("sluice_checkpoint_age_seconds"), 15.0)
	require.EqualValues(t, 1, n.metric("sluice_queue_messages"))
	require.Equal(t, "sink", n.status("slow_side").String())
	require.Equal(t, "ok\n", n.get("/isalive"))
	p.Command("status", n.address).FailsWith("input is stalled: nothing has been acknowledged", "last error")

	sink.down.Store(false)
	n.awaitRoute("/isready", http.StatusOK, "ok")
	require.NotEmpty(t, sink.value(2))
	n.Await("no lag", func() bool { return n.metric("sluice_lag_seconds") == 0 })
	require.EqualValues(t, 2, n.metric("sluice_delivered_messages_total"))
	n.Await("as many bytes delivered as read", func() bool {
		totals := n.status("totals")
		return totals.Get("read_bytes").Int() > 0 && totals.Get("read_bytes").Int() == totals.Get("delivered_bytes").Int()
	})
}

func TestReadinessFollowsTheSource(t *testing.T) {
	t.Parallel()
	source := startCanal(t)
	proxy := testserver.StartProxy(t, "")
	n := run(t, testbinary.New(t, "%soutput: {drop: {}}", canalInput(proxy.Addr, "stall_timeout: 3s, network_timeout: 1h")))
	n.awaitRoute("/isready", http.StatusServiceUnavailable, proxy.Addr)
	proxy.Redirect(source.Addr)
	n.awaitRoute("/isready", http.StatusOK, "ok")

	proxy.Silence()
	n.awaitRoute("/isready", http.StatusServiceUnavailable, "the source has sent nothing")
	require.Equal(t, "source", n.status("slow_side").String())
	require.GreaterOrEqual(t, n.metric("sluice_lag_seconds"), 3.0)
	proxy.Redirect("")
	n.awaitRoute("/isready", http.StatusServiceUnavailable, "reading has failed")
	require.Equal(t, "ok\n", n.get("/isalive"))
	proxy.Redirect(source.Addr)
	n.awaitRoute("/isready", http.StatusOK, "ok")
}

func TestLivenessFailsOnlyForAWriteThatNeverEnds(t *testing.T) {
	t.Parallel()
	source, sink := startCanal(t), startSink(t)
	sink.down.Store(true)
	source.insert(1)
	n := run(t, testbinary.New(t, "%s", canalInput(source.Addr, "stall_timeout: 300ms")+sink.output()))
	n.Await("a long outage", func() bool { return n.status("lag_seconds").Float() > 6 })
	require.Equal(t, "ok\n", n.get("/isalive"))
	sink.hung.Store(true)
	n.awaitRoute("/isalive", http.StatusServiceUnavailable, "nothing has been acknowledged")
	sink.hung.Store(false)
	n.awaitRoute("/isalive", http.StatusOK, "ok")
}

func TestAStoppedStreamIsNotReadyUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	good, bad := startCanal(t), startCanal(t)
	p := testbinary.New(t, "")
	p.WriteFile("good.yaml", canalInput(good.Addr, "")+"output: {drop: {}}")
	p.WriteFile("bad.yaml", canalInput(bad.Addr, "")+"pipeline: {processors: [{mapping: 'root = throw(\"no good\")'}]}\noutput: {drop: {}}")
	n := serve(t, p, "127.0.0.1", "streams", "good.yaml", "bad.yaml")
	n.awaitRoute("/isready", http.StatusOK, "ok")

	bad.insert(1)
	n.awaitRoute("/isready", http.StatusServiceUnavailable, "bad/input is stopped")
	n.awaitRoute("/isready?stream=good", http.StatusOK, "ok")
	n.awaitRoute("/isready?stream=other", http.StatusServiceUnavailable, "no stream")
	require.Contains(t, n.status("reason").String(), "no good")
	require.Contains(t, n.get("/metrics"), `sluice_state{label="",path="input",state="stopped",stream="bad"} 1`)
	require.Equal(t, "ok\n", n.get("/isalive"))

	code, text := n.ask(http.MethodDelete, "/streams/bad", "")
	require.Equal(t, http.StatusOK, code, text)
	require.NotContains(t, n.get("/metrics"), `state="stopped",stream="bad"`)
	require.Equal(t, "ok\n", n.get("/isready"))
}

func TestAFailingOutputBehindAStockInputIsNotReady(t *testing.T) {
	t.Parallel()
	cache := testserver.StartRedis(t)
	proxy := testserver.StartProxy(t, "")
	n := run(t, testbinary.New(t, `
input: {generate: {interval: 1h, mapping: 'root = {"op":"insert","database":"d","table":"t","key":{"id":1},"after":{"id":1}}'}}
output: {redis_writer: {url: "redis://%s", key: k}}`, proxy.Addr))
	n.awaitRoute("/isready", http.StatusServiceUnavailable, "output is stalled")
	proxy.Redirect(cache.Addr)
	n.awaitRoute("/isready", http.StatusOK, "ok")
}
