package kafka_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

var (
	fetches  = []kmsg.Key{kmsg.Fetch}
	produces = []kmsg.Key{kmsg.Produce}
)

func describe(records []*kgo.Record) (texts []string) {
	show := func(data []byte) string {
		if data == nil {
			return "null"
		}
		return fmt.Sprintf("%q", data)
	}
	for _, record := range records {
		text := show(record.Key) + " " + show(record.Value)
		for _, header := range record.Headers {
			text += fmt.Sprintf(" %s=%s", header.Key, header.Value)
		}
		texts = append(texts, text)
	}
	return texts
}

func TestACopyKeepsKeysTombstonesAndChosenHeaders(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartKafka(t)
	in, out := newTopic(t, cluster, 1), newTopic(t, cluster, 1)
	in.Produce(t,
		&kgo.Record{Topic: in.name, Key: []byte{0xff, 0}, Value: []byte{0xfe},
			Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("t1")}, {Key: "key", Value: []byte("only a header")}}},
		&kgo.Record{Topic: in.name, Key: []byte{}, Value: []byte{}},
		&kgo.Record{Topic: in.name, Value: []byte("no key")},
		&kgo.Record{Topic: in.name, Key: []byte("gone")},
		&kgo.Record{Topic: in.name, Key: []byte("revived")})
	pipeline(t, in.input("stop_at_end: true"), mapping(`root = if @kafka_key == "revived" { "a body" }`),
		out.output("metadata: {include_prefixes: [trace]}")).Start().Succeeds()
	require.Equal(t, []string{`"\xff\x00" "\xfe" trace=t1`, `"" ""`, `null "no key"`, `"gone" null`, `"revived" "a body"`}, describe(out.records()))
}

func TestDeletesAreFollowedByTombstonesOnlyIfAsked(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartKafka(t)
	for option, want := range map[string][]string{
		"":                           {`"7" "insert"`, `"7" "delete"`, `null "delete"`},
		"tombstones_on_delete: true": {`"7" "insert"`, `"7" "delete"`, `"7" null`, `null "delete"`},
	} {
		in, out := newTopic(t, cluster, 1), newTopic(t, cluster, 1)
		in.write(0, "insert", "delete", "delete")
		pipeline(t, in.input("stop_at_end: true"), mapping("meta op = content().string()\nmeta key = if @kafka_offset < 2 { \"7\" }"), out.output(option)).Start().Succeeds()
		require.Equal(t, want, describe(out.records()))
	}
}

func TestTopicKeyAndPartitionAreInterpolated(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartKafka(t)
	in, first, second := newTopic(t, cluster, 1), newTopic(t, cluster, 3), newTopic(t, cluster, 3)
	message := func(topic string, partition int) string { return fmt.Sprintf(`{"to":%q,"at":%d}`, topic, partition) }
	in.write(0, message(first.name, 2), message("not a topic", 0), message(second.name, 3), message(second.name, 1))
	output := topic{cluster, t, `"${! this.to }"`}.output(`key: "k${! this.at }", partition: "${! this.at }"`)
	log := pipeline(t, in.input("stop_at_end: true, on_reject: skip"), output).Start().Succeeds().Log()

	require.Contains(t, log, "is not a legal topic")
	require.Contains(t, log, "has partitions 0 to 2")
	for out, partition := range map[topic]int32{first: 2, second: 1} {
		records := out.records()
		require.Len(t, records, 1)
		require.Equal(t, partition, records[0].Partition)
		require.Equal(t, fmt.Sprint("k", partition), string(records[0].Key))
	}
}

func TestARecordTooLargeIsAReject(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartKafka(t)
	in := newTopic(t, cluster, 1)
	in.write(0, "1", "5000", "2")
	// The second topic's limit is found only when the broker refuses the record.
	for i, option := range []string{"", "max_record_bytes: 100000, compression: none"} {
		out := topic{cluster, t, fmt.Sprint(in.name, "-small", i)}
		_, err := out.admin().CreateTopic(t.Context(), 1, -1, map[string]*string{"max.message.bytes": new("4096")}, out.name)
		require.NoError(t, err)
		input := in.inputOf(out.name, "stop_at_end: true, dead_letter: {file: {path: dead}}")
		p := pipeline(t, input, mapping(`root = "x".repeat(this)`), out.output(option))
		p.Start().Succeeds()

		require.Equal(t, []string{"x", "xx"}, slices.Compact(out.values()))
		dead, err := os.ReadFile(filepath.Join(p.Dir, "dead"))
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(dead), "\n"))
		require.Contains(t, string(dead), `"content":"5000"`)
		require.Contains(t, string(dead), "max.message.bytes")
	}
}

func TestWritesAreIdempotentCompressedAndWaitForAllReplicas(t *testing.T) {
	t.Parallel()
	in, out := newTopic(t, testserver.StartFakeKafka(t), 1), newTopic(t, testserver.StartFakeKafka(t), 1)
	want := numbers(strings.Repeat("x", 200), 0, 100)
	in.write(0, want...)
	var weaker atomic.Bool
	out.Fake.Fault(kfake.Fault{Keys: produces, Count: -1, Observe: true, When: func(r kmsg.Request) bool {
		request := r.(*kmsg.ProduceRequest)
		var batch kmsg.RecordBatch
		if batch.ReadFrom(request.Topics[0].Partitions[0].Records) != nil || request.Acks != -1 || batch.Attributes&7 == 0 {
			weaker.Store(true)
		}
		return true
	}})
	// The broker writes these batches, and answers that it did not.
	lostAnswers := out.Fake.Fault(kfake.Fault{Keys: produces, Err: kerr.RequestTimedOut, Count: 2})

	pipeline(t, in.input("stop_at_end: true"), out.output("timeout: 1m")).Start().Succeeds()
	require.Equal(t, 2, lostAnswers.Hits())
	require.Equal(t, want, out.values())
	require.False(t, weaker.Load())
}

func TestAMissingTopicIsAwaited(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	in.write(0, "record")
	out := topic{in.Kafka, t, "later"}
	process := pipeline(t, in.input("stop_at_end: true, on_reject: skip"), out.output("")).Start()
	process.AwaitLog("create the topic")
	require.NoError(t, in.Fake.CreateTopic(out.name, 1, nil))
	process.Succeeds()
	require.Equal(t, []string{"record"}, out.values())
}

func TestWritingGoesOnInARecreatedTopic(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartFakeKafka(t)
	in, out := newTopic(t, cluster, 1), newTopic(t, cluster, 1)
	in.write(0, "old")
	process := pipeline(t, in.input("commit_period: 10ms"), out.output("timeout: 1s")).Start()
	process.Await("the commit", func() bool { return in.committed()[0] == 1 })
	out.recreate()
	in.write(0, "new")
	process.Await("the commit", func() bool { return in.committed()[0] == 2 })
	require.Equal(t, []string{"new"}, slices.Compact(out.values()))
}

func TestRecordsWithNoKeyStayInOrder(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartKafka(t)
	in, out := newTopic(t, cluster, 2), newTopic(t, cluster, 8)
	in.write(0, numbers("a", 0, 500)...)
	in.write(1, numbers("b", 0, 500)...)
	pipeline(t, in.input("stop_at_end: true"), out.output("")).Start().Succeeds()
	byPartition := map[int32][]string{}
	for _, record := range out.records() {
		byPartition[record.Partition] = append(byPartition[record.Partition], string(record.Value))
	}
	require.Len(t, byPartition, 2)
	for _, values := range byPartition {
		require.Equal(t, numbers(values[0][:1], 0, 500), values)
	}
}
