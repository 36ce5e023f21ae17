package testserver

import (
	"crypto/rand"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Kafka is a cluster for a test: franz-go's kfake over TCP, or a real one.
type Kafka struct {
	// Brokers is a list with commas.
	Brokers string
	// Fake is nil for a real cluster.
	Fake *kfake.Cluster

	mu    sync.Mutex // guards all below
	down  bool
	conns []net.Conn
}

// StartKafka uses the plaintext cluster in KAFKA_BROKERS if that is set, and
// otherwise starts a fake one.
func StartKafka(tb testing.TB) *Kafka {
	tb.Helper()
	if brokers := os.Getenv("KAFKA_BROKERS"); brokers != "" {
		return &Kafka{Brokers: brokers}
	}
	return StartFakeKafka(tb)
}

// StartFakeKafka starts three brokers, unless options say otherwise, for a test
// that has to configure or break them.
func StartFakeKafka(tb testing.TB, options ...kfake.Opt) *Kafka {
	tb.Helper()
	return StartDistantKafka(tb, 0, options...)
}

// StartDistantKafka is StartFakeKafka with each broker so far away.
func StartDistantKafka(tb testing.TB, roundTrip time.Duration, options ...kfake.Opt) *Kafka {
	tb.Helper()
	k := &Kafka{}
	listen := func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		if err != nil {
			return nil, err
		}
		advertised := listener.Addr()
		if roundTrip > 0 {
			advertised, err = net.ResolveTCPAddr(network, StartDistantProxy(tb, advertised.String(), roundTrip))
		}
		return gatedListener{listener, k, advertised}, err
	}
	var err error
	k.Fake, err = kfake.NewCluster(append([]kfake.Opt{kfake.ListenFn(listen), kfake.GroupMinSessionTimeout(time.Second)}, options...)...)
	require.NoError(tb, err)
	tb.Cleanup(k.Fake.Close)
	k.Brokers = strings.Join(k.Fake.ListenAddrs(), ",")
	return k
}

// SetDown starts or ends an outage of a fake cluster, which keeps its data.
// Present connections are cut either way.
func (k *Kafka) SetDown(down bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, conn := range k.conns {
		_ = conn.Close()
	}
	k.down, k.conns = down, nil
}

type gatedListener struct {
	net.Listener
	cluster    *Kafka
	advertised net.Addr
}

// Addr is what the broker tells its clients to connect to.
func (l gatedListener) Addr() net.Addr { return l.advertised }

func (l gatedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	if l.cluster.down {
		_ = conn.Close()
	} else {
		l.cluster.conns = append(l.cluster.conns, conn)
	}
	return conn, nil
}

// Client returns a client that the test's end closes.
func (k *Kafka) Client(tb testing.TB, options ...kgo.Opt) *kgo.Client {
	tb.Helper()
	own := []kgo.Opt{kgo.SeedBrokers(strings.Split(k.Brokers, ",")...), kgo.MetadataMinAge(50 * time.Millisecond)}
	client, err := kgo.NewClient(append(own, options...)...)
	require.NoError(tb, err)
	tb.Cleanup(client.Close)
	return client
}

// NewTopic creates a topic whose name no other test has.
func (k *Kafka) NewTopic(tb testing.TB, partitions int32) string {
	tb.Helper()
	name := "sluice-" + strings.ToLower(rand.Text()[:10])
	_, err := kadm.NewClient(k.Client(tb)).CreateTopic(tb.Context(), partitions, -1, nil, name)
	require.NoError(tb, err)
	return name
}

// Produce writes records to the partitions that they name.
func (k *Kafka) Produce(tb testing.TB, records ...*kgo.Record) {
	tb.Helper()
	client := k.Client(tb, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	require.NoError(tb, client.ProduceSync(tb.Context(), records...).FirstErr())
}

// Count is the sum of the end offsets of a topic's partitions.
func (k *Kafka) Count(tb testing.TB, topic string) (count int) {
	tb.Helper()
	client := k.Client(tb)
	defer client.Close()
	ends, err := kadm.NewClient(client).ListEndOffsets(tb.Context(), topic)
	require.NoError(tb, err)
	ends.Each(func(end kadm.ListedOffset) { count += int(max(end.Offset, 0)) })
	return count
}

// Records returns what a topic holds now, in order within each partition. The
// topic must have no gaps, as transactions and deletions leave.
func (k *Kafka) Records(tb testing.TB, topic string) (records []*kgo.Record) {
	tb.Helper()
	client := k.Client(tb, kgo.ConsumeTopics(topic))
	defer client.Close()
	for count := k.Count(tb, topic); len(records) < count; {
		fetches := client.PollFetches(tb.Context())
		require.NoError(tb, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}
