package sinks

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// heldCache is a Redis behind a holder.
type heldCache struct {
	*testserver.Redis
	holder *testserver.RedisHolder
	t      *testing.T
}

func newHeldCache(t *testing.T) heldCache {
	server := testserver.StartRedis(t)
	return heldCache{server, testserver.StartRedisHolder(t, server.Addr), t}
}

func (c heldCache) output(settings string) string {
	return fmt.Sprintf("output: {redis_writer: {url: 'redis://%s', key: 'item:${! this.key.id }', mode: set, %s}}", c.holder.Addr, settings)
}

func (c heldCache) items() map[string]string { return cached(c.t, c.Redis, "item:") }

// hold keeps the write with the text "late" that cause leads to.
func (c heldCache) hold(process *testbinary.Process, cause func()) *testserver.Held {
	held := c.holder.Hold(`"late"`)
	cause()
	process.Await("a write to hold", held.IsCaught)
	return held
}

// holdChanges holds an update, an insert and a delete, all of which overtake undoes.
func (s *shop) holdChanges(c heldCache, process *testbinary.Process) *testserver.Held {
	s.session.Exec(s.t, "REPLACE INTO items VALUES (101, 0, 'kept'), (103, 0, 'kept')")
	s.awaitCopies(process, c.items)
	return c.hold(process, func() {
		s.session.Exec(s.t, "BEGIN", "UPDATE items SET note = 'late' WHERE id = 101",
			"INSERT INTO items VALUES (102, 0, 'late')", "DELETE FROM items WHERE id = 103", "COMMIT")
	})
}

func (s *shop) overtake(c heldCache, process *testbinary.Process) {
	s.session.Exec(s.t, "UPDATE items SET note = 'newer' WHERE id = 101", "DELETE FROM items WHERE id = 102", "INSERT INTO items VALUES (103, -1, 'back')")
	s.awaitCopies(process, c.items)
}

func (c heldCache) requireRefused(held *testserver.Held) {
	c.t.Helper()
	before := c.items()
	held.Release(c.t)
	held.Resend(c.t)
	require.Equal(c.t, before, c.items())
}

func TestALateRedisWriteLosesAfterATimeoutAKillOrALostCheckpoint(t *testing.T) {
	t.Parallel()
	s, c := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 20), newHeldCache(t)
	pipeline := testbinary.New(t, "input: {mysql_binlog: {dsn: %q, tables: [%s], start_from: snapshot, checkpoint: {path: state}}}\n%s",
		s.server.DSN(), s.table(), c.output("timeout: 1s"))
	process := pipeline.Start()
	s.awaitCopies(process, c.items)

	held := s.holdChanges(c, process)
	s.overtake(c, process)
	c.requireRefused(held)

	for _, losesCheckpoint := range []bool{false, true} {
		held = s.holdChanges(c, process)
		process.Kill()
		if losesCheckpoint {
			require.NoError(t, os.RemoveAll(filepath.Join(pipeline.Dir, "state")))
		}
		process = pipeline.Start().AwaitReady()
		s.overtake(c, process)
		c.requireRefused(held)
	}
}

func TestAPausedLeaderLeavesRedisAlone(t *testing.T) {
	t.Parallel()
	s, c, positions := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 20), newHeldCache(t), testserver.StartRedis(t)
	start := func() *testbinary.Process {
		return testbinary.New(t, `
input:
  mysql_binlog: {dsn: %q, tables: [%s], start_from: snapshot, checkpoint: {cache: positions, key: shop}}
cache_resources:
  - {label: positions, redis_checkpoint: {url: %q, lease: 2s}}
%s`, s.server.DSN(), s.table(), positions.URL(), c.output("timeout: 1m")).Start()
	}
	leader := start()
	s.awaitCopies(leader, c.items)
	standby := start()
	standby.AwaitLog("Standing by")
	for range 2 { // the second time, the successor has led before
		held, seen := s.holdChanges(c, leader), len(leader.Log())
		leader.Signal(syscall.SIGSTOP)
		s.overtake(c, standby)
		want := c.items()
		c.requireRefused(held)
		leader.Signal(syscall.SIGCONT)
		leader.Await("the old leader standing by", func() bool { return strings.Contains(leader.Log()[seen:], "Standing by") })
		require.Equal(t, want, c.items())
		leader, standby = standby, leader
	}
}

func TestAFrozenKafkaConsumerLeavesRedisAlone(t *testing.T) {
	t.Parallel()
	const partitions = 8
	cluster, c := testserver.StartFakeKafka(t), newHeldCache(t)
	topic := cluster.NewTopic(t, partitions)
	produce := func(note string) {
		var records []*kgo.Record
		for id := range partitions {
			records = append(records, &kgo.Record{Topic: topic, Partition: int32(id), Value: []byte(insert(id, `{"note":"`+note+`"}`))})
		}
		cluster.Produce(t, records...)
	}
	allAre := func(note string) func() bool {
		return func() bool { return strings.Count(fmt.Sprint(c.items()), `"`+note+`"`) == partitions }
	}
	start := func() *testbinary.Process {
		return testbinary.New(t, "input: {kafka_consumer: {brokers: [%q], topics: [%s], group: g, start_from: earliest, session_timeout: 3s}}\n%s",
			cluster.Brokers, topic, c.output("timeout: 1m")).Start()
	}
	members := []*testbinary.Process{start()}
	produce("first")
	members[0].Await("the first records", allAre("first"))
	members = append(members, start())
	members[1].AwaitLog("gave this member 4 partitions")
	produce("second")
	members[1].Await("the second records", allAre("second"))

	// The owner of the held write cannot be told, so one member is frozen beforehand.
	members[1].Signal(syscall.SIGSTOP)
	held := c.hold(members[0], func() { produce("late") })
	members[0].Signal(syscall.SIGSTOP)
	members[1].Signal(syscall.SIGCONT)
	produce("newer")
	members[1].Await("the newer records", allAre("newer"))
	c.requireRefused(held)

	members[1].Stop()
	seen := len(members[0].Log())
	members[0].Signal(syscall.SIGCONT)
	members[0].Await("the frozen member joining again", func() bool { return strings.Contains(members[0].Log()[seen:], "gave this member 8 partitions") })
	require.True(t, allAre("newer")(), c.items())
	produce("last")
	members[0].Await("the last records", allAre("last"))
}

func TestDoctorAndRunNameWhatARedisUserLacks(t *testing.T) {
	t.Parallel()
	c := newHeldCache(t)
	require.NoError(t, c.Client.Do(t.Context(), "acl", "setuser", "app", "on", ">Qz7secret", "~item:*", "+del", "+mset", "+set").Err())
	pipeline := testbinary.New(t, "input: {generate: {count: 1, mapping: 'root = %s'}}\nshutdown_timeout: 1s\n%s",
		insert(1, `{"id":1}`), c.output("user: app, password: Qz7secret"))
	const fix = "ACL SETUSER app ~sluice:fence* +eval +hget +hset +del +watch +multi +exec"
	pipeline.Command("doctor", testbinary.ConfigFile).FailsWith(fix)
	require.NotContains(t, pipeline.Start().FailsWith(fix).Log(), "Qz7")

	var command []any
	for word := range strings.FieldsSeq(fix) {
		command = append(command, word)
	}
	require.NoError(t, c.Client.Do(t.Context(), command...).Err())
	pipeline.Command("doctor", testbinary.ConfigFile).Succeeds()
	pipeline.Start().Succeeds()
	require.Equal(t, map[string]string{"1": `{"id":1}`}, c.items())
}
