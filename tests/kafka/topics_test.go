package kafka_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// byContent writes each record to the topic that it names.
func (t topic) byContent() string { return topic{t.Kafka, t.tb, `"${! content() }"`}.output("") }

func (t topic) configure(name, value string) {
	altered, err := t.admin().AlterTopicConfigs(t.tb.Context(), []kadm.AlterConfig{{Name: name, Value: &value}}, t.name)
	require.NoError(t.tb, err)
	require.NoError(t.tb, altered[0].Err)
}

func TestANewTopicIsNoFailure(t *testing.T) {
	t.Parallel()
	for _, withZooKeeper := range []bool{false, true} {
		in := newTopic(t, testserver.StartFakeKafka(t), 1)
		in.CreateTopicsOnDemand(testserver.Creation{
			Partitions: 1, WithZooKeeper: withZooKeeper, Lag: 2, Configs: map[string]string{"max.message.bytes": "3000000"},
		})
		in.write(0, "1", "2000000", "2")
		out := topic{in.Kafka, t, "new"}
		log := pipeline(t, in.input("stop_at_end: true"), mapping(`root = "x".repeat(this)`), out.output("")).Start().Succeeds().Log()
		require.NotContains(t, log, "level=warn")
		require.Equal(t, 3, out.Count(t, out.name))
	}
}

func TestATopicThatTheUserMayNotCreateIsAwaited(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	in.CreateTopicsOnDemand(testserver.Creation{IsDenied: true})
	in.write(0, "later")
	process := pipeline(t, in.input("stop_at_end: true, on_reject: skip"), in.byContent()).Start()
	process.AwaitLog("create the topic, or grant this user Create")
	require.NoError(t, in.Fake.CreateTopic("later", 1, nil))
	process.Succeeds()
	require.Equal(t, 1, in.Count(t, "later"))
}

func TestTopicsThatCollideAreNamed(t *testing.T) {
	t.Parallel()
	for _, withZooKeeper := range []bool{false, true} {
		in := newTopic(t, testserver.StartFakeKafka(t), 1)
		in.CreateTopicsOnDemand(testserver.Creation{Partitions: 1, WithZooKeeper: withZooKeeper})
		in.write(0, "cdc.a_b.c", "cdc.a.b_c")
		const want = "topic cdc.a.b_c cannot be created beside cdc.a_b.c"
		pipeline(t, in.input("on_reject: skip"), in.byContent()).Start().FailsWith(want)
		pipeline(t, in.input(""), topic{in.Kafka, t, "cdc.a.b_c"}.output("")).Command("doctor", testbinary.ConfigFile).FailsWith(want)
	}
}

func TestTheAdviceForAnIllegalTopicKeepsTablesApart(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t, kfake.AllowAutoTopicCreation()), 1)
	in.write(0, "订单", "用户", "orders")
	run := func(table string) *testbinary.Process {
		return pipeline(t, in.input("stop_at_end: true"), mapping("meta table = content().string()"), topic{in.Kafka, t, "'cdc." + table + "'"}.output("")).Start()
	}
	log := run("${! @table }").FailsWith("is not a legal topic").Log()
	advice := regexp.MustCompile(`(?m)^stopped: .*(\$\{! @table.*?\) })`).FindStringSubmatch(log)
	require.NotNil(t, advice, log)
	run(advice[1]).Succeeds()
	names := withPrefix(must(in.admin().ListTopics(t.Context())).Names(), "cdc.")
	require.Len(t, names, 3)
	require.Contains(t, names, "cdc.orders")
}

func TestAChangedTopicNeedsNoRestart(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartFakeKafka(t)
	in, out := newTopic(t, cluster, 1), newTopic(t, cluster, 1)
	out.configure("max.message.bytes", "4096")
	process := pipeline(t, in.input("on_reject: skip, commit_period: 10ms"), mapping(`meta to = this.1`+"\n"+`root = "x".repeat(this.0)`),
		out.output(`compression: none, partition: "${! @to }"`)).Start()
	send := func(messages ...string) {
		in.write(0, messages...)
		process.Await("the commit", func() bool { return in.committed()[0] == int64(in.Count(t, in.name)) })
	}

	send("[1,0]", "[5000,0]")
	out.configure("max.message.bytes", "8192")
	send("[5001,0]", "[2,0]")
	out.configure("max.message.bytes", "2048")
	send("[5002,0]", "[1500,0]", "[1501,0]")
	_, err := out.admin().CreatePartitions(t.Context(), 1, out.name)
	require.NoError(t, err)
	send("[3,1]")

	sizes := map[int32][]int{}
	for _, record := range out.records() {
		sizes[record.Partition] = slices.Compact(append(sizes[record.Partition], len(record.Value)))
	}
	require.Equal(t, map[int32][]int{0: {1, 5001, 2, 1500, 1501}, 1: {3}}, sizes)
}

func batchOf(r kmsg.Request) (batch kmsg.RecordBatch) {
	_ = batch.ReadFrom(r.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records) // the fake refuses a damaged one
	return batch
}

func lacksAKey(r kmsg.Request) bool {
	raw := kmsg.FetchResponseTopicPartition{RecordBatches: r.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records}
	parsed, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &raw, kgo.DefaultDecompressor(), nil)
	return slices.ContainsFunc(parsed.Records, func(record *kgo.Record) bool { return record.Key == nil })
}

func TestAnOldBrokersRefusalOfARecordWithNoKeyIsAReject(t *testing.T) {
	t.Parallel()
	for policy, c := range map[string]struct {
		faults int
		want   []string
	}{
		"compact": {-1, []string{"first", "last"}},
		// Here the same answer can only mean damage on the way.
		"delete": {6, []string{"first", "no key", "last"}},
	} {
		cluster := testserver.StartFakeKafka(t, kfake.MaxVersions(kversion.V2_3_0()))
		in, out := newTopic(t, cluster, 1), newTopic(t, cluster, 1)
		out.configure("cleanup.policy", policy)
		in.write(0, "first", "no key", "last")
		cluster.Fake.Fault(kfake.Fault{Keys: produces, Topic: out.name, Err: kerr.CorruptMessage, Count: c.faults, When: lacksAKey})
		process := pipeline(t, in.input("stop_at_end: true, on_reject: skip"), mapping(`meta key = if content() != "no key" { content().string() }`), out.output("")).Start()
		process.Await("the end", process.Exited)
		require.Equal(t, policy == "compact", strings.Contains(process.Succeeds().Log(), "give every record a key"))
		require.Equal(t, c.want, out.values())
	}
}

func TestIdempotenceCanBeTurnedOffForBrokersThatRefuseIt(t *testing.T) {
	t.Parallel()
	for key, refusal := range map[kmsg.Key]*kerr.Error{kmsg.InitProducerID: kerr.ClusterAuthorizationFailed, kmsg.Produce: kerr.UnsupportedForMessageFormat} {
		in, out := newTopic(t, testserver.StartFakeKafka(t), 1), newTopic(t, testserver.StartFakeKafka(t), 1)
		want := numbers("", 0, 300)
		in.write(0, want...)
		out.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{key}, Err: refusal, Count: -1, When: func(r kmsg.Request) bool {
			return key != kmsg.Produce || batchOf(r).ProducerID >= 0
		}})
		pipeline(t, in.input("stop_at_end: true"), out.output("")).Start().FailsWith("set idempotent: false")

		out.Fake.Fault(kfake.Fault{Keys: produces, Err: kerr.NotLeaderForPartition, Count: 2})
		pipeline(t, in.input("stop_at_end: true"), out.output("idempotent: false")).Start().Succeeds()
		require.Equal(t, want, out.values(), fmt.Sprint(refusal))
	}
}
