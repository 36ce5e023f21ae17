package kafka_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// shortSession is the least that a real broker allows by default.
const shortSession = "session_timeout: 6s, "

// isSharedBy reports whether the group is settled, with so many members that all
// have partitions.
func (t topic) isSharedBy(members, partitions int) func() bool {
	admin := t.admin()
	return func() bool {
		groups, _ := admin.DescribeGroups(t.tb.Context(), t.name)
		group := groups[t.name]
		for _, member := range group.Members {
			if assigned, ok := member.Assigned.AsConsumer(); !ok || len(assigned.Topics) == 0 {
				return false
			}
		}
		return group.State == "Stable" && len(group.Members) == members && len(group.AssignedPartitions()[t.name]) == partitions
	}
}

func TestThreeProcessesLoseNothingThroughKillsAndRebalances(t *testing.T) {
	t.Parallel()
	const partitions, keys = 12, 97
	in := newTopic(t, testserver.StartKafka(t), partitions)
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(5, 5))
	out := newSink(t, func([]string) bool {
		mu.Lock()
		delay, fails := time.Duration(random.IntN(60))*time.Millisecond, random.IntN(20) == 0
		mu.Unlock()
		time.Sleep(delay) // a slow sink keeps batches in flight during each rebalance
		return !fails
	})

	// Record n has key n%keys. Half of the keys are retired as the test goes on, so
	// that no later write covers a stale one.
	var stopLoad atomic.Bool
	produced := make(chan []int, 1)
	producer := in.Client(t, kgo.DefaultProduceTopic(in.name))
	keyOf := func(n int) int { return n%keys + n/500*keys*(n%keys%2) }
	go func() {
		var all []int
		defer func() { produced <- all }()
		for !stopLoad.Load() && t.Context().Err() == nil {
			var records []*kgo.Record
			for range 50 {
				records = append(records, kgo.KeyStringRecord(strconv.Itoa(keyOf(len(all))), strconv.Itoa(len(all))))
				all = append(all, len(all))
			}
			if err := producer.ProduceSync(t.Context(), records...).FirstErr(); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()

	p := pipeline(t, in.input(shortSession+"commit_period: 200ms"), out.output())
	var members [3]*testbinary.Process
	settle := func(witness *testbinary.Process, count int) {
		witness.Await(fmt.Sprint(count, " members"), in.isSharedBy(count, partitions))
		witness.Await("progress", out.holds(len(out.written())+500))
	}
	for i := range members {
		members[i] = p.Start()
	}
	settle(members[0], 3)
	rounds := 1
	if os.Getenv("SLUICE_LONG") != "" {
		rounds = 12
	}
	for round := range rounds {
		stopped, killed, survivor := round%3, (round+1)%3, (round+2)%3
		members[stopped].Stop()
		settle(members[survivor], 2)
		members[stopped] = p.Start()
		members[killed].Kill() // as the other joins
		members[killed] = p.Start()
		members[killed].AwaitLog("gave this member")
		settle(members[survivor], 3)
	}
	stopLoad.Store(true)
	all := <-produced
	members[0].Await("all to be committed", func() bool {
		var sum int64
		for _, offset := range in.committed() {
			sum += offset
		}
		return sum == int64(len(all))
	})
	for _, member := range members {
		member.Stop()
	}

	seen, last, newest := map[int]bool{}, map[int]int{}, map[int]int{}
	for _, line := range out.written() {
		n, err := strconv.Atoi(line)
		require.NoError(t, err)
		seen[n], last[keyOf(n)] = true, n
	}
	for _, n := range all {
		require.True(t, seen[n], "record %d is lost", n)
		newest[keyOf(n)] = n
	}
	require.Equal(t, newest, last, "keys are stale")
	t.Logf("%d records, %d writes, %d keys", len(all), len(out.written()), len(newest))
}

func TestAHandoverWaitsForTheBatchInFlightAndCommitsIt(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 2)
	var held atomic.Int32
	gate := make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	out := newSink(t, func(batch []string) bool {
		if strings.HasSuffix(batch[0], "-0") && held.Add(1) <= 2 {
			<-gate
		}
		return true
	})
	in.write(0, numbers("a-", 0, 100)...)
	in.write(1, numbers("b-", 0, 100)...)
	p := pipeline(t, in.input(shortSession+"commit_period: 1h"), out.output())
	first := p.Start()
	first.Await("both batches", func() bool { return held.Load() == 2 })

	// The second is ready once it has its first, empty assignment, and from then
	// the first owes it a partition.
	second := p.Start().AwaitReady()
	require.Never(t, out.holds(1), time.Second, 10*time.Millisecond)
	release()
	second.Await("the handover", in.isSharedBy(2, 2))
	second.Await("all records", out.holds(200))
	first.Stop()
	second.Stop()
	require.Equal(t, numbers("a-", 0, 100), withPrefix(out.written(), "a-"))
	require.Equal(t, numbers("b-", 0, 100), withPrefix(out.written(), "b-"))
}

func TestTwoProcessesWithOneInstanceIDAreAStop(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartKafka(t), 1)
	p := pipeline(t, in.input(shortSession+"instance_id: same"), stdout)
	first := p.Start().AwaitReady()
	p.Start()
	first.FailsWith("its own instance_id")
}

func TestAMemberThatWasFrozenWritesNothingOld(t *testing.T) {
	t.Parallel()
	requireNothingOld(t, testserver.StartKafka(t), func(member *testbinary.Process) { member.Signal(syscall.SIGSTOP) })
}

// Such a member learns that it was expelled from its join, and not from a heartbeat.
func TestAMemberThatWasFrozenInARebalanceWritesNothingOld(t *testing.T) {
	t.Parallel()
	cluster := testserver.StartFakeKafka(t)
	requireNothingOld(t, cluster, func(member *testbinary.Process) {
		frozen := make(chan struct{})
		cluster.Fake.ControlKey(kmsg.JoinGroup.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			member.Signal(syscall.SIGSTOP)
			cluster.Fake.SleepControl(func() { time.Sleep(200 * time.Millisecond) }) // for the signal to take effect
			close(frozen)
			// The answer to a join that arrives after the session has run out.
			response := request.ResponseKind().(*kmsg.JoinGroupResponse)
			response.ErrorCode = kerr.UnknownMemberID.Code
			return response, nil, true
		})
		cluster.Fake.ControlKey(kmsg.Heartbeat.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			response := request.ResponseKind().(*kmsg.HeartbeatResponse)
			response.ErrorCode = kerr.RebalanceInProgress.Code
			return response, nil, true
		})
		<-frozen
	})
}

func requireNothingOld(t *testing.T, cluster *testserver.Kafka, freeze func(*testbinary.Process)) {
	in := newTopic(t, cluster, 1)
	in.write(0, numbers("", 0, 20)...)
	slow := `pipeline: {processors: [{log: {message: holding}}, {sleep: {duration: '${! env("PAUSE") }'}}]}`
	start := func(pause string) *testbinary.Process {
		p := pipeline(t, in.input("session_timeout: 3s, max_batch_count: 1"), slow, "output: {stdout: {}}")
		p.Env = []string{"PAUSE=" + pause}
		return p.Start()
	}
	frozen := start("3s")
	frozen.AwaitLog("holding")
	freeze(frozen)
	successor := start("0s")
	successor.AwaitLines(20)
	successor.Stop()
	in.write(0, "new")
	frozen.Signal(syscall.SIGCONT)
	require.Equal(t, []string{"new"}, frozen.AwaitLines(1))
}
