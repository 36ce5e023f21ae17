package canalserver

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testcanal"
	pb "github.com/sluice/sluice/tests/canal/canalpb"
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
		require.LessOrEqual(t, max(c.gate.queuedBytes, c.gate.keptBytes), xaBytes)
	}
	require.NoError(t, c.idle())
	require.Len(t, c.bodies, 50)
	require.Less(t, len(c.gate.undecided), 17)
}

// Whenever the verdicts come, and however the entries are cut into batches, a
// keyed sink ends with what was committed.
func TestXAEndsWithTheCommittedRows(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		log, c := testcanal.NewLog(), newCollector(testSettings(t, ""))
		var entries, verdicts [][]byte
		want := map[string]string{}
		for i := range 12 {
			id, moved := strconv.Itoa(i), strconv.Itoa(100+i)
			entries = append(entries, log.Begin(""), log.Insert(orders, row{id, "old"}), log.End(""), log.Begin(id),
				log.Update(orders, row{id, "old"}, row{id, "mid"}, row{id, "mid"}, row{moved, "new"}),
				log.Insert(orders, row{id, "again"}), log.Delete(orders, row{id, "again"}), log.End(id))
			switch want[moved] = "new"; random.IntN(3) {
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
		for entries = append(entries, verdicts...); len(entries) > 0; {
			count := min(len(entries), 1+random.IntN(9))
			require.NoError(t, c.add(entries[:count]...))
			if entries = entries[count:]; random.IntN(3) == 0 || len(entries) == 0 {
				require.NoError(t, c.idle())
			}
		}

		got := map[string]string{}
		for _, body := range c.bodies {
			id, note := gjson.Get(body, "key.id").Raw, gjson.Get(body, "after.note")
			if delete(got, id); note.Exists() {
				got[id] = note.Str
			}
		}
		require.Equal(t, want, got, "seed %d", seed)
		require.Equal(t, c.lastID, c.progress.delivered.Load())
	}
}
