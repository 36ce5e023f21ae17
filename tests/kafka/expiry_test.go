package kafka_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// expire leaves what offsets.retention.minutes leaves of an empty group: nothing.
func (t topic) expire() {
	deleted, err := t.admin().DeleteGroup(t.tb.Context(), t.name)
	require.NoError(t.tb, err)
	require.NoError(t.tb, deleted.Err)
}

func (t topic) commit(partition int32, offset int64) {
	offsets := kadm.Offsets{t.name: {partition: {Topic: t.name, Partition: partition, At: offset, LeaderEpoch: -1}}}
	require.NoError(t.tb, t.admin().CommitAllOffsets(t.tb.Context(), t.name, offsets))
}

// followAdvice does what the kafka-consumer-groups.sh command in a log would.
func (t topic) followAdvice(log string) {
	advice := regexp.MustCompile(`--group ` + t.name + ` --topic ` + t.name + `:([\d,]+) --reset-offsets --to-earliest --execute`).FindStringSubmatch(log)
	require.NotNil(t.tb, advice, log)
	for number := range strings.SplitSeq(advice[1], ",") {
		partition := int32(must(strconv.Atoi(number)))
		t.commit(partition, t.Fake.PartitionInfo(t.name, partition).LogStartOffset)
	}
}

func TestExpiredOffsetsAreNoFirstStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		start   string
		brokers *kversion.Versions
		want    []string
	}{
		"latest":            {"latest", kversion.Tip(), []string{"while away"}},
		"earliest":          {"earliest", kversion.Tip(), []string{"old", "read", "while away"}},
		"with no topic IDs": {"latest", kversion.V2_7_0(), []string{"old", "read", "while away"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			in := newTopic(t, testserver.StartFakeKafka(t, kfake.MaxVersions(c.brokers)), 1)
			in.write(0, "old")
			p := pipeline(t, in.input("stop_at_end: true, start_from: "+c.start), stdout)
			p.Start().Succeeds()
			in.write(0, "read")
			p.Start().Succeeds()
			in.expire()
			in.write(0, "while away")

			process := p.Start().Succeeds()
			require.Equal(t, c.want, process.Lines())
			require.Contains(t, process.Log(), "no longer has its offsets for "+in.name+":0")
		})
	}
}

func TestExpiredOffsetsAndRemovedRecordsAreAStop(t *testing.T) {
	t.Parallel()
	for _, start := range []string{"earliest", "latest"} {
		in := newTopic(t, testserver.StartFakeKafka(t), 3)
		p := pipeline(t, in.input("instance_id: one, start_from: "+start), stdout)
		p.Start().AwaitReady().Kill()
		_, err := in.admin().LeaveGroup(t.Context(), kadm.LeaveGroup(in.name).InstanceIDs("one"))
		require.NoError(t, err)
		in.expire()
		for partition := range int32(3) {
			in.write(partition, "first", "second")
		}
		require.NoError(t, in.Fake.DeleteRecords(in.name, 0, 1))
		require.NoError(t, in.Fake.DeleteRecords(in.name, 2, 1))

		p.Configure("%s", in.input("stop_at_end: true, start_from: "+start)+stdout)
		p.Command("doctor", testbinary.ConfigFile).FailsWith("has no offsets for " + in.name + ":0,2")
		stopped := p.Start().FailsWith("has no offsets for "+in.name+":0,2", "offsets.retention.minutes")
		require.Empty(t, stopped.Lines())
		require.Empty(t, in.committed())
		in.followAdvice(stopped.Log())
		require.ElementsMatch(t, []string{"second", "first", "second", "second"}, p.Start().Succeeds().Lines())
	}
}

func TestEitherCopyOfTheTrailIsEnough(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	p := pipeline(t, in.input("stop_at_end: true, start_from: latest"), stdout)
	p.Start().Succeeds()
	for round, lose := range []func(){
		func() { require.NoError(t, os.RemoveAll(filepath.Join(p.Dir, "sluice-state"))) },
		func() { p.Env = []string{"XDG_STATE_HOME=" + t.TempDir()} },
	} {
		in.expire()
		in.write(0, strconv.Itoa(round))
		lose()
		require.Equal(t, []string{strconv.Itoa(round)}, p.Start().Succeeds().Lines())
	}
}

func TestWhatIsNewerThanAnExpiredGroupIsReadWhole(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	recreated, later := topic{in.Kafka, t, in.name + "-recreated"}, topic{in.Kafka, t, in.name + "-later"}
	require.NoError(t, in.Fake.CreateTopic(recreated.name, 1, nil))
	recreated.write(0, "old")
	p := pipeline(t, topic{in.Kafka, t, "'/^sluice-/'"}.inputOf(in.name, "stop_at_end: true, start_from: latest"), stdout)
	p.Start().Succeeds()
	in.expire()

	recreated.recreate()
	recreated.write(0, "in a recreated topic")
	require.NoError(t, in.Fake.CreateTopic(later.name, 1, nil))
	later.write(0, "in a new topic")
	_, err := in.admin().CreatePartitions(t.Context(), 1, in.name)
	require.NoError(t, err)
	in.write(1, "in a new partition")
	require.ElementsMatch(t, []string{"in a recreated topic", "in a new topic", "in a new partition"}, p.Start().Succeeds().Lines())
}

func TestAPartitionThatLacksTheOffsetOfItsSiblingsMayHaveNoGap(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 3)
	in.commit(0, 0)
	in.write(1, "whole")
	in.write(2, "removed", "kept")
	require.NoError(t, in.Fake.DeleteRecords(in.name, 2, 1))
	p := pipeline(t, in.input("stop_at_end: true"), stdout)
	in.followAdvice(p.Start().FailsWith("has no offsets for " + in.name + ":2 ").Log())
	require.ElementsMatch(t, []string{"whole", "kept"}, p.Start().Succeeds().Lines())
}

func TestAnAddedTopicStartsAtStartFrom(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	p := pipeline(t, in.input("stop_at_end: true"), stdout)
	p.Start().Succeeds()
	added := newTopic(t, in.Kafka, 1)
	added.write(0, "removed", "kept")
	require.NoError(t, in.Fake.DeleteRecords(added.name, 0, 1))
	p.Configure("%s", topic{in.Kafka, t, in.name + ", " + added.name}.inputOf(in.name, "stop_at_end: true")+stdout)
	require.Equal(t, []string{"kept"}, p.Start().Succeeds().Lines())
}

func TestARunningMemberOutlivesItsOffsets(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 1)
	in.write(0, "read")
	process := pipeline(t, in.input("session_timeout: 2s, commit_period: 1h"), stdout).Start()
	process.AwaitLines(1)

	away := in.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat, kmsg.JoinGroup}, Err: kerr.CoordinatorNotAvailable, Count: -1})
	process.Await("an empty group", func() bool { return len(in.Fake.GroupInfo(in.name).Members) == 0 })
	in.expire()
	away.Remove()
	process.Await("a new offset", func() bool { return len(in.committed()) == 1 })
	in.write(0, "later")
	require.Equal(t, []string{"read", "later"}, process.AwaitLines(2))
}

// Brokers before 2.1 count an offset's age from its commit, also in an active group.
func TestIdlePartitionsAreCommittedAgain(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t), 2)
	in.write(0, "read")
	process := pipeline(t, in.input("commit_period: 10ms"), stdout).Start()
	process.Await("the commit", func() bool { return in.committed()[0] == 1 })
	var renewed atomic.Bool
	in.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Count: -1, Observe: true, When: func(r kmsg.Request) bool {
		renewed.Store(len(r.(*kmsg.OffsetCommitRequest).Topics[0].Partitions) == 2)
		return true
	}})
	process.Await("a commit of both", renewed.Load)
	require.True(t, maps.Equal(in.committed(), map[int32]int64{0: 1, 1: 0}))
}

func TestStartFromCommittedRefusesAGroupWithNoOffsets(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 1)
	in.write(0, "first")
	run := func(start string) *testbinary.Process {
		return pipeline(t, in.input("stop_at_end: true, start_from: "+start), stdout).Start()
	}
	run("committed").FailsWith("has no offsets for "+in.name, "start once with start_from: earliest")
	require.Equal(t, []string{"first"}, run("earliest").Succeeds().Lines())
	in.write(0, "second")
	require.Equal(t, []string{"second"}, run("committed").Succeeds().Lines())
	in.expire()
	run("committed").FailsWith("has no offsets for " + in.name)
}
