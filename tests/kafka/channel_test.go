package kafka_test

import (
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func listens(address string) func() bool {
	return func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
}

func TestTheChannelExampleFeedsOneSubscriberFromBothSides(t *testing.T) {
	t.Parallel()
	in, address := newTopic(t, testserver.StartKafka(t), 1), freeAddress(t)
	in.write(0, `{"@event_name":"orderConfirmed","item":1}`)
	process := example(t, "kafka_channel.yaml", "KAFKA_BROKERS="+in.Brokers, "KAFKA_TOPIC="+in.name, "KAFKA_GROUP="+in.name, "EVENTS_ADDRESS="+address).Start()
	process.AwaitLines(1)
	process.Await("the HTTP input", listens(address))
	for _, event := range []string{`{"@event_name":"other","item":3}`, `{"@event_name":"orderConfirmed","item":2}`} {
		status, text := post(t, "http://"+address+"/events", event)
		require.Equal(t, http.StatusOK, status, text)
	}
	require.Equal(t, []string{`{"bill":1,"via":"kafka"}`, `{"bill":2,"via":"http"}`}, process.Stop().Lines())
	require.Equal(t, map[int32]int64{0: 1}, in.committed())
	require.Regexp(t, `(?s)Billing is starting.*Billing has made its last commit`, process.Log())
}

func TestAFailureGoesBackToTheSenderAndStopsNothing(t *testing.T) {
	t.Parallel()
	in, address := newTopic(t, testserver.StartKafka(t), 1), freeAddress(t)
	out := newSink(t, func(batch []string) bool { return batch[0] != "503" })
	process := pipeline(t, in.input("channel_inputs: [{http_server: {address: '"+address+"', timeout: 1m}}]"), mapping("root = this"), out.output()).Start().AwaitReady()
	process.Await("the HTTP input", listens(address))
	for body, want := range map[string]int{"not JSON": http.StatusBadGateway, "503": http.StatusBadGateway, "1": http.StatusOK} {
		status, text := post(t, "http://"+address+"/post", body)
		require.Equal(t, want, status, text)
	}
	in.write(0, "2")
	process.Await("the record", out.holds(2))
	process.Stop()
	require.Equal(t, []string{"1", "2"}, out.written())
}
