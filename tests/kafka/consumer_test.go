package kafka_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestRecordsArriveWithTheirMetadata(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 2)
	at := time.Now().Truncate(time.Second)
	in.Produce(t,
		&kgo.Record{Topic: in.name, Partition: 1, Timestamp: at, Key: []byte("k"), Value: []byte("18446744073709551615"),
			Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("t1")}, {Key: "kafka_tombstone", Value: []byte("true")}}},
		&kgo.Record{Topic: in.name, Partition: 1, Timestamp: at, Key: []byte{}, Value: []byte{}},
		&kgo.Record{Topic: in.name, Partition: 1, Timestamp: at})
	p := pipeline(t, in.input("stop_at_end: true"), mapping(`root = @.assign({"body": content().string()})`), stdout)

	lines := p.Start().Succeeds().Lines()
	require.Len(t, lines, 3)
	for offset, rest := range []string{
		`"body":"18446744073709551615","kafka_key":"k","trace":"t1"`,
		`"body":"","kafka_key":""`,
		`"body":"","kafka_tombstone":true`,
	} {
		require.JSONEq(t, fmt.Sprintf(`{"kafka_topic":%q,"kafka_partition":1,"kafka_offset":%d,"kafka_timestamp_ms":%d,%s}`,
			in.name, offset, at.UnixMilli(), rest), lines[offset])
	}
	require.Equal(t, map[int32]int64{0: 0, 1: 3}, in.committed())
	require.Empty(t, p.Start().Succeeds().Lines())
}

func TestAStuckPartitionIsNotCommittedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 2)
	in.write(0, numbers("a", 0, 100)...)
	var repaired atomic.Bool
	out := newSink(t, func(batch []string) bool { return repaired.Load() || len(withPrefix(batch, "a40")) == 0 })
	p := pipeline(t, in.input("commit_period: 20ms"), out.output())

	process := p.Start()
	process.Await("all before the stuck record", out.holds(40))
	in.write(1, numbers("b", 0, 100)...)
	process.Await("the commits", func() bool { return maps.Equal(in.committed(), map[int32]int64{0: 40, 1: 100}) })
	process.Stop()
	require.Equal(t, map[int32]int64{0: 40, 1: 100}, in.committed())

	repaired.Store(true)
	p.Start().Await("the rest", out.holds(200))
	require.Equal(t, numbers("a", 0, 100), withPrefix(out.written(), "a"))
}

// The backlog compresses so well that the stuck partitions fill the queue with
// one fetch each. The others are then cut short, and read again.
func TestABacklogBeyondTheQueueIsReadOnceAndInOrder(t *testing.T) {
	t.Parallel()
	const stuck, partitions, each = 4, 6, 1500
	in := newTopic(t, testserver.StartKafka(t), partitions)
	producer := in.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	padding := []byte(strings.Repeat("x", 10_000))
	fill := func(from, to int) {
		var records []*kgo.Record
		for n := from * each; n < to*each; n++ {
			records = append(records, &kgo.Record{Topic: in.name, Partition: int32(n / each), Value: padding})
		}
		require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
	}
	var held atomic.Int32
	gate := make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	out := newSink(t, func(batch []string) bool {
		if batch[0][0]-'0' < stuck {
			held.Add(1)
			<-gate
		}
		return true
	})

	fill(0, stuck)
	process := pipeline(t, in.input(""), mapping(`root = "%d:%d".format(@kafka_partition, @kafka_offset)`), out.output()).Start()
	process.Await("the stuck batches", func() bool { return held.Load() == stuck })
	fill(stuck, partitions)
	process.Await("the other partitions", out.holds((partitions-stuck)*each))
	release()
	process.Await("all records", out.holds(partitions*each))
	process.Stop()
	for partition := range partitions {
		prefix := fmt.Sprint(partition, ":")
		require.Equal(t, numbers(prefix, 0, each), withPrefix(out.written(), prefix))
	}
}

func TestOnlyCommittedTransactionsAreRead(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 1)
	producer := in.Client(t, kgo.TransactionalID(in.name), kgo.DefaultProduceTopic(in.name), kgo.TransactionTimeout(5*time.Minute))
	begin := func(value string) {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	begin("committed")
	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	begin("aborted")
	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	begin("open")

	p := pipeline(t, in.input("stop_at_end: true"), stdout)
	require.Equal(t, []string{"committed"}, p.Start().Succeeds().Lines())
	require.Equal(t, map[int32]int64{0: 4}, in.committed())
}

func TestAPatternFindsLaterTopicsAndReadsThemWhole(t *testing.T) {
	t.Parallel()
	first := newTopic(t, testserver.StartKafka(t), 1)
	first.write(0, "before the start")
	input := strings.Replace(first.input("start_from: latest, topic_refresh_period: 1s"), "["+first.name+"]", "['/^"+first.name+"/']", 1)
	process := pipeline(t, input, stdout).Start().AwaitReady()

	for _, name := range []string{"other-" + first.name, first.name + "-later"} {
		_, err := first.admin().CreateTopic(t.Context(), 1, -1, nil, name)
		require.NoError(t, err)
		topic{first.Kafka, t, name}.write(0, name)
	}
	process.AwaitLines(1)
	require.Equal(t, []string{first.name + "-later"}, process.Stop().Lines())
}

func TestStartFromAppliesOnlyOnce(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 2)
	in.write(0, "old")
	pipeline(t, in.input("start_from: Latest, commit_period: 1h, instance_id: one"), stdout).Start().AwaitReady().Kill()
	in.write(0, "while down")
	p := pipeline(t, in.input("start_from: latest, stop_at_end: true, instance_id: one"), stdout)
	require.Equal(t, []string{"while down"}, p.Start().Succeeds().Lines())
}

func TestStartFromATime(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 2)
	at := time.Now().Add(-time.Hour).Truncate(time.Second)
	in.Produce(t, &kgo.Record{Topic: in.name, Partition: 1, Value: []byte("too old"), Timestamp: at.Add(-time.Minute)})
	for i, value := range []string{"before", "at", "after"} {
		in.Produce(t, &kgo.Record{Topic: in.name, Value: []byte(value), Timestamp: at.Add(time.Duration(i-1) * time.Second)})
	}
	p := pipeline(t, in.input(fmt.Sprintf("start_from: %q, stop_at_end: true", at.Format(time.RFC3339))), stdout)
	require.Equal(t, []string{"at", "after"}, p.Start().Succeeds().Lines())
}

func TestAnOffsetThatIsGoneIsAStop(t *testing.T) {
	t.Parallel()
	for name, offset := range map[string]int64{"deleted": 2, "past the end": 11} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := newTopic(t, testserver.StartKafka(t), 1)
			in.write(0, numbers("", 0, 10)...)
			require.NoError(t, in.admin().CommitAllOffsets(t.Context(), in.name, kadm.Offsets{in.name: {0: {Topic: in.name, At: offset, LeaderEpoch: -1}}}))
			_, err := in.admin().DeleteRecords(t.Context(), kadm.Offsets{in.name: {0: {Topic: in.name, At: 5}}})
			require.NoError(t, err)

			process := pipeline(t, in.input("stop_at_end: true"), stdout).Start()
			process.FailsWith(fmt.Sprintf("partition 0 no longer has offset %d", offset), "--reset-offsets")
			require.Empty(t, process.Lines())
			require.Equal(t, map[int32]int64{0: offset}, in.committed())
		})
	}
}

func TestRecordsDeletedAheadOfARunningReaderAreAStop(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	in.write(0, "read")
	process := pipeline(t, in.input(""), stdout).Start()
	process.AwaitLines(1)

	fault := in.Fake.Fault(kfake.Fault{Keys: fetches, Err: kerr.NotLeaderForPartition, Count: -1})
	process.Await("a refused fetch", func() bool { return fault.Hits() > 0 })
	in.write(0, "deleted", "kept")
	require.NoError(t, in.Fake.DeleteRecords(in.name, 0, 2))
	fault.Remove()
	require.Equal(t, []string{"read"}, process.FailsWith("no longer has offset 1").Lines())
	require.Equal(t, map[int32]int64{0: 1}, in.committed())
}

func TestARecreatedTopicIsAStop(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	in.write(0, "old")
	p := pipeline(t, in.input("commit_period: 1h"), stdout)
	process := p.Start()
	process.AwaitLines(1)
	in.recreate()
	in.write(0, "first", "second")
	require.Equal(t, []string{"old"}, process.FailsWith("deleted and created again").Lines())
	require.Equal(t, []string{"first", "second"}, p.Start().AwaitLines(2))
}

func TestAPatternOutlivesADeletedTopic(t *testing.T) {
	if os.Getenv("SLUICE_LONG") == "" {
		t.Skip("the client takes 15 s to believe a deletion; set SLUICE_LONG")
	}
	t.Parallel()
	cluster, address := testserver.StartFakeKafka(t), freeAddress(t)
	kept, deleted := newTopic(t, cluster, 1), newTopic(t, cluster, 1)
	deleted.write(0, "old")
	input := topic{cluster, t, "'/^sluice-/'"}.inputOf("all", "topic_refresh_period: 1s")
	process := pipeline(t, "http: {address: "+address+"}", input, stdout).Start()
	process.AwaitLines(1)
	require.NoError(t, cluster.Fake.DeleteTopic(deleted.name))
	kept.write(0, "kept")
	process.Await("only the kept topic", answers("http://"+address+"/status", http.StatusOK, `"`+kept.name+`:0:1"`))

	require.NoError(t, cluster.Fake.CreateTopic(deleted.name, 1, nil))
	deleted.write(0, "first", "second")
	process.AwaitLines(4)
	require.Equal(t, []string{"old", "kept", "first", "second"}, process.Stop().Lines())
}

func TestReadingGoesOnAfterAnOutageAndMovedLeaders(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	in.write(0, numbers("", 0, 10)...)
	process := pipeline(t, in.input(""), stdout).Start()
	process.AwaitLines(10)
	process.Await("the commit", func() bool { return in.committed()[0] == 10 })

	in.SetDown(true)
	process.AwaitLog("reaching the brokers")
	in.Fake.ShufflePartitionLeaders()
	in.SetDown(false)
	in.write(0, numbers("", 10, 20)...)
	require.Equal(t, numbers("", 0, 20), process.AwaitLines(20))
}

func TestARejectedRecordStopsAtItsOffset(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 1)
	in.write(0, "0", "1", "not JSON", "3")
	process := pipeline(t, in.input(""), mapping("root = this"), stdout).Start().FailsWith(in.name+":0:2", "dead_letter")
	require.Equal(t, []string{"0", "1"}, process.Lines())
	require.Equal(t, map[int32]int64{0: 2}, in.committed())
}

func TestHooksRunOnceAroundReadingAndCommitting(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 1)
	in.write(0, "record")
	var committedAtShutdown atomic.Int64
	out := newSink(t, func(batch []string) bool {
		if batch[0] == "shutdown" {
			committedAtShutdown.Store(in.committed()[0])
		}
		return true
	})
	hook := func(name string) string {
		return fmt.Sprintf(`on_%s: [{mapping: 'root = %[1]q'}, {http: {url: %q}}], `, name, out.url)
	}
	process := pipeline(t, in.input(hook("startup")+hook("shutdown")+"commit_period: 1h"), out.output()).Start()
	process.Await("the record", out.holds(2))
	process.Stop()
	require.Equal(t, []string{"startup", "record", "shutdown"}, out.written())
	require.EqualValues(t, 1, committedAtShutdown.Load())
}

func TestAStartupHookMayRetryOrStop(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 1)
	in.write(0, "record")
	broken := `on_startup: [{mapping: 'root = throw("no table")'}]`
	require.Empty(t, pipeline(t, in.input(broken), stdout).Start().FailsWith("on_startup", "no table").Lines())
	late := `stop_at_end: true, on_startup: [{mapping: 'root = if counter() < 3 { throw("retry: not yet") }'}]`
	process := pipeline(t, in.input(late), stdout).Start().Succeeds()
	require.Equal(t, []string{"record"}, process.Lines())
	require.Contains(t, process.Log(), "not yet")
}

func TestMistakesInTheInputAreNamed(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	topics := func(list string) string {
		return strings.Replace(in.input("stop_at_end: true"), "["+in.name+"]", list, 1)
	}
	for want, input := range map[string]string{
		"none of the topics exists: absent": topics("[absent]"),
		"as an item of its own":             topics(`["a,b"]`),
		"missing closing )":                 topics(`["/(a/"]`),
		"earliest, latest or a time":        in.input("start_from: oldest"),
		"group.min.session.timeout.ms":      in.input("session_timeout: 24h"),
		"replay would be open to anyone":    in.input("replay: {enabled: true}"),
		"channel_inputs":                    in.input("channel_inputs: [{generate: {mapping: root = 1, interval: often}}]"),
	} {
		pipeline(t, input, stdout).Start().FailsWith(want)
	}
}
