package filters_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func example(t *testing.T, name string, variables ...string) *testbinary.Pipeline {
	p := testbinary.New(t, "%s", testbinary.Example(t, name))
	p.Env = variables
	return p
}

func TestTheExamplesPassTheirUnitTests(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"event_subscription", "change_filter_batch", "change_filter_table", "change_filter_operation"} {
		require.Contains(t, example(t, name+".yaml").Command("test", testbinary.ConfigFile).Succeeds().Log(), "succeeded")
	}
}

func produce(t *testing.T, values ...string) (variables []string) {
	cluster := testserver.StartKafka(t)
	topic := cluster.NewTopic(t, 1)
	for _, value := range values {
		cluster.Produce(t, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	return []string{"BROKERS=" + cluster.Brokers, "TOPIC=" + topic, "GROUP=" + topic}
}

func TestSkippedEventsAreCommitted(t *testing.T) {
	t.Parallel()
	p := example(t, "event_subscription.yaml", produce(t,
		`{"@event_name":"orderConfirmed","id":18446744073709551617,"amount":5,"channel":"web"}`, `{"@event_name":"ping"}`, "\ufeff{}")...)
	toTheEnd := func() *testbinary.Process {
		return p.Command("run", "--set", "input.kafka_consumer.stop_at_end=true", testbinary.ConfigFile).Succeeds()
	}
	first := toTheEnd()
	require.Equal(t, []string{
		`{"amount":5,"channel":"web","id":18446744073709551617}`, `{"event":"orderConfirmed","order":18446744073709551617}`,
	}, first.Lines())
	require.Contains(t, first.Log(), "byte-order mark")
	second := toTheEnd()
	require.Empty(t, second.Lines())
	require.NotContains(t, second.Log(), "byte-order mark")
}

// shopCanal has a product that is added and repriced, and a customer.
func shopCanal(t *testing.T) (variable string) {
	id := testcanal.Column{Name: "id", Type: "int", Key: true}
	products := testcanal.Table{Database: "shop", Name: "products", Columns: []testcanal.Column{
		id, {Name: "status", Type: "varchar(9)"}, {Name: "price", Type: "decimal(6,2)"},
	}}
	customers := testcanal.Table{Database: "shop", Name: "customers", Columns: []testcanal.Column{
		id, {Name: "password", Type: "varchar(9)"}, {Name: "settings", Type: "varchar(99)"},
	}}
	server, log := testcanal.Start(t), testcanal.NewLog()
	server.Append(log.Begin(""),
		log.Insert(products, testcanal.Row{"1", "live", "5.00"}),
		log.Insert(customers, testcanal.Row{"2", "secret", "{}"}),
		log.Update(products, testcanal.Row{"1", "live", "5.00"}, testcanal.Row{"1", "live", "12.00"}),
		log.End(""))
	return "CANAL_ADDRESSES=" + server.Addr
}

func TestTheHandlerExamplesRun(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"change_filter_batch.yaml":     `[{"id":1,"op":"insert","price":"12.00"}]`,
		"change_filter_table.yaml":     `{"evict":[{"id":1}`,
		"change_filter_operation.yaml": `{"op":"insert","rows":[{"id":2,"settings":{}}],"table":"customers"}`,
	} {
		process := example(t, name, shopCanal(t)).Start()
		require.Contains(t, process.AwaitLines(1)[0], want)
		process.Stop()
	}
}

func TestTheCustomBinary(t *testing.T) {
	t.Parallel()
	source, binary := filepath.Join(testbinary.Root(), "examples", "shop"), filepath.Join(t.TempDir(), "shop")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, ".")
	build.Dir = source
	out, err := build.CombinedOutput()
	require.NoError(t, err, string(out))

	var address string
	start := func(config string, variables ...string) (stop func() (log string)) {
		address = fmt.Sprintf("127.0.0.1:%d", testserver.FreePort(t))
		var log strings.Builder
		cmd := exec.CommandContext(t.Context(), binary, "run", filepath.Join(source, config))
		cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), &log, &log
		cmd.Env = append(append(os.Environ(), variables...), "HTTP_ADDRESS="+address)
		testserver.DieWithTests(cmd)
		require.NoError(t, cmd.Start())
		return func() string {
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
			require.NoError(t, cmd.Wait(), &log)
			return log.String()
		}
	}
	request := func(method, path, token, body string) string {
		r, _ := http.NewRequest(method, "http://"+address+path, strings.NewReader(body))
		r.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(text)))
	}
	await := func(path, want string) {
		require.Eventually(t, func() bool { return strings.Contains(request("GET", path, "", ""), want) }, testbinary.Patience, 10*time.Millisecond, path)
	}
	order := func(id int, quantity string) string {
		return fmt.Sprintf(`{"@event_name":"orderConfirmed","id":%d,"quantity":%s,"card":"x"}`, id, quantity)
	}

	const token = "a-token-for-this-test"
	stop := start("events.yaml", append(produce(t, order(1, "0"), order(2, "5")), "SLUICE_ADMIN_TOKEN="+token)...)
	await("/orders/2", `200 {"id":2,"quantity":5}`)
	require.Contains(t, request("GET", "/orders/1", "", ""), "404")
	require.Contains(t, request("POST", "/events", "", order(3, "1")), "401")
	require.Contains(t, request("POST", "/events", token, order(3, `"many"`)), "422")
	require.Equal(t, "204 ", request("POST", "/events", token, order(3, "1")))
	require.Equal(t, `200 {"id":3,"quantity":1}`, request("GET", "/orders/3", "", ""))
	await("/isready", "200")
	require.Regexp(t, `(?s)the shop is open.*the shop is closed`, stop())

	stop = start("changes.yaml", shopCanal(t))
	await("/prices/1", `200 {"price":"12.00"}`)
	stop()
}
