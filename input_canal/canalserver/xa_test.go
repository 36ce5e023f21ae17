package canalserver

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

func TestXAWaitsUnacknowledgedForItsVerdict(t *testing.T) {
	log, c := testcanal.NewLog(), newCollector(testSettings(t, ""))
	require.NoError(t, c.add(log.Insert(orders, row{"1", "plain"})))
	require.NoError(t, c.add(log.Begin("a")))
	require.NoError(t, c.add(log.Insert(orders, row{"2", "xa"}), log.End("a"), log.Insert(orders, row{"3", "behind"})))
	require.Equal(t, []string{"1"}, c.pick("key.id"))
	require.EqualValues(t, 1, c.progress.delivered.Load())

	require.NoError(t, c.add(log.Verdict(pb.EventType_XAROLLBACK, "a")))
	require.Equal(t, []string{"1", "3"}, c.pick("key.id"))
	require.EqualValues(t, 4, c.progress.delivered.Load())
}

func TestOnePhaseCommitDoesNotStallABacklog(t *testing.T) {
	log, c := testcanal.NewLog(), newCollector(testSettings(t, ""))
	require.NoError(t, c.add(log.Begin("a"), log.Insert(orders, row{"1", "xa"}), log.End("a")))
	log.TimeMS += 3000
	require.NoError(t, c.add(log.Update(orders, row{"1", "xa"}, row{"1", "later"})))
	require.Equal(t, []string{`"xa"`, `"later"`}, c.pick("after.note"))
}

func TestLateRollbackWithoutOldValuesIsRejected(t *testing.T) {
	log := testcanal.NewLog()
	c := decodeAll(t, "", log.Begin("a"), log.Update(orders, row{"1"}, row{"1", "new"}), log.End("a"))
	require.NoError(t, c.add(log.Verdict(pb.EventType_XAROLLBACK, "a")))
	require.ErrorContains(t, c.rejects[0], "binlog_row_image = FULL")
}

func TestXAMemoryIsBounded(t *testing.T) {
	log, c := testcanal.NewLog(), newCollector(testSettings(t, ""))
	note := strings.Repeat("x", 1<<20)
	for i := range 50 {
		xid := strconv.Itoa(i)
		require.NoError(t, c.add(log.Begin(xid), log.Insert(orders, row{xid, note}), log.End(xid)))
		require.LessOrEqual(t, max(c.xaQueue.queuedBytes, c.xaQueue.memory.bytes), xaBytes)
	}
	require.NoError(t, c.idle())
	require.Len(t, c.bodies, 50)
	require.Less(t, len(c.xaQueue.memory.byXID), 17)
	require.Empty(t, c.xaQueue.holding)
}

// A restart would otherwise find the rollback, and not know that its rows were dropped.
func TestXAIsAcknowledgedOnlyWithItsRollback(t *testing.T) {
	log, c := testcanal.NewLog(), newCollector(testSettings(t, ""))
	require.NoError(t, c.add(log.Begin("a"), log.Insert(orders, row{"1", "a"}), log.End("a")))
	require.NoError(t, c.add(log.Begin("b"), log.End("b"), log.Verdict(pb.EventType_XAROLLBACK, "a")))
	require.Zero(t, c.progress.delivered.Load())
	require.NoError(t, c.add(log.Verdict(pb.EventType_XACOMMIT, "b")))
	require.EqualValues(t, 3, c.progress.delivered.Load())
}

// Behind a slow sink, the verdict may be waiting for room in the server's buffer.
func TestXAWaitStartsOnceEarlierBatchesAreDelivered(t *testing.T) {
	log, c := testcanal.NewLog(), newCollector(testSettings(t, "xa_wait: 1h"))
	require.NoError(t, c.add(log.Insert(orders, row{"1", "plain"})))
	require.NoError(t, c.add(log.Begin("a"), log.Insert(orders, row{"2", "xa"}), log.End("a")))
	c.xaQueue.holding["a"].seen = time.Now().Add(-2 * time.Hour)
	c.progress.delivered.Store(0)
	require.NoError(t, c.xaQueue.release(t.Context(), true))
	require.Equal(t, []string{"1"}, c.pick("key.id"))
}

// An earlier process may have delivered the rows, and died before it acknowledged them.
func TestSlowRollbackInABacklogIsUndone(t *testing.T) {
	log := testcanal.NewLog()
	prepared := [][]byte{log.Begin("a"), log.Insert(orders, row{"1", "a"}), log.End("a")}
	log.TimeMS += 1000
	require.Equal(t, []string{`"insert"`, `"delete"`}, decodeAll(t, "", append(prepared, log.Verdict(pb.EventType_XAROLLBACK, "a"))...).pick("op"))
}

// MariaDB logs no XA START, and canal.instance.filter.transaction.entry drops it.
func TestRollbackWithNoStartIsRejected(t *testing.T) {
	log := testcanal.NewLog()
	c := decodeAll(t, "", log.Insert(orders, row{"1", "a"}), log.End("a"), log.Verdict(pb.EventType_XAROLLBACK, "a"))
	require.Len(t, c.rejects, 1)
	require.ErrorContains(t, c.rejects[0], "XA transaction a was rolled back")
}

func TestReusedXIDIsNotUndoneAgain(t *testing.T) {
	log := testcanal.NewLog()
	c := decodeAll(t, "ignore_unseen_xa_rollbacks: true", log.Begin("a"), log.Insert(orders, row{"1", "a"}), log.End("a"))
	require.NoError(t, c.add(log.Verdict(pb.EventType_XAROLLBACK, "a"), log.Insert(orders, row{"1", "b"}), log.Verdict(pb.EventType_XAROLLBACK, "a")))
	require.Equal(t, []string{`"insert"`, `"delete"`, `"insert"`}, c.pick("op"))
}

// Whenever the verdicts come and the connection drops, and however the entries are cut
// into batches, either a rollback is rejected or a keyed sink ends with what was committed.
func TestXAEndsWithTheCommittedRows(t *testing.T) {
	const seeds = 300
	rejected := 0
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		log, c := testcanal.NewLog(), newCollector(testSettings(t, ""))
		var entries, verdicts [][]byte
		want := map[string]string{}
		for i := range 12 {
			id, moved := strconv.Itoa(i), strconv.Itoa(100+i)
			entries = append(entries, log.Begin(""), log.Insert(orders, row{id, "old"}), log.End(""), log.Begin(id),
				log.Update(orders, row{id, "old"}, row{id, "mid"}, row{id, "mid"}, row{moved, "new"}),
				log.Insert(orders, row{id, "again"}), log.Delete(orders, row{id, "again"}), log.End(id))
			want[moved] = "new"
			switch random.IntN(3) {
			case 0:
				verdicts = append(verdicts, log.Verdict(pb.EventType_XACOMMIT, id))
			case 1:
				verdicts = append(verdicts, log.Verdict(pb.EventType_XAROLLBACK, id))
				delete(want, moved)
				want[id] = "old"
			}
			if random.IntN(2) == 0 {
				entries, verdicts = append(entries, verdicts...), nil
			}
		}
		entries = []testcanal.Version{testcanal.V1_0_21, testcanal.Newest}[seed%2].Entries(append(entries, verdicts...)...)
		batchEnds, drops := []int{0}, seed%3
		for read := 0; read < len(entries); {
			count := min(len(entries)-read, 1+random.IntN(9))
			require.NoError(t, c.add(entries[read:read+count]...))
			read += count
			batchEnds = append(batchEnds, read)
			if random.IntN(3) == 0 || read == len(entries) {
				require.NoError(t, c.idle())
			}
			if drops > 0 && random.IntN(10) == 0 { // with the last acks lost
				drops, read = drops-1, batchEnds[max(c.progress.delivered.Swap(0)-random.Int64N(3), 0)]
				batchEnds, c.lastID = []int{read}, 0
				c.connect(c.xaQueue.to.settings, c.xaQueue.memory)
			}
		}
		if len(c.rejects) > 0 {
			require.NotZero(t, seed%3, "seed %d has one connection", seed)
			rejected++
			continue
		}

		got := map[string]string{}
		for _, body := range c.bodies {
			id, note := gjson.Get(body, "key.id").Raw, gjson.Get(body, "after.note")
			delete(got, id)
			if note.Exists() {
				got[id] = note.Str
			}
		}
		require.Equal(t, want, got, "seed %d", seed)
		require.Equal(t, c.lastID, c.progress.delivered.Load())
	}
	require.Less(t, rejected, seeds/10, "only a drop inside a transaction loses its rows")
}
