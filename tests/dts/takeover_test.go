package dts_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testdts"
)

// member is a subscriber on a machine of its own, with no user store.
func (r *rig) member(settings string) *rig {
	other := r.sibling()
	other.Configure("input: {aliyun_dts: {%s, %s, checkpoint: {path: state}, checkpoint_period: 20ms, %s}}", r.dts.Fields(), subscribe, settings)
	return other
}

// switchTo serves a new DStore that has the group's position of the old one.
func (r *rig) switchTo(records ...testdts.Record) {
	next := r.dts.NewDStore()
	next.Append(records...)
	next.Commit(r.dts.Committed())
	r.dts.Switch(next)
}

func heartbeats(first, last int) (records []testdts.Record) {
	for _, second := range sequence(first, last) {
		records = append(records, mark(testdts.Heartbeat, int64(second)))
	}
	return records
}

func TestATakeoverAtASwitchFindsATransactionOlderThanTheLastHeartbeat(t *testing.T) {
	r := newRig(t)
	r.dts.Append(row(0, 1), row(1, 2))
	r.dts.Append(heartbeats(3, 9)...)
	require.Equal(t, []int{0, 1}, idsOf(t, r.member(stopAtEnd).Start().Succeeds().Lines()))
	r.switchTo(row(0, 1), row(1, 2), mark(testdts.Begin, 7), row(2, 7), mark(testdts.Commit, 7), row(3, 10))
	require.Equal(t, []int{1, 2, 3}, idsOf(t, r.member(stopAtEnd).Start().Succeeds().Lines()))
}

func TestATakeoverAfterTheLastChangeHasExpired(t *testing.T) {
	t.Parallel()
	idle := func(t *testing.T) (r, first *rig) {
		r = newRig(t)
		r.dts.Append(row(0, 1))
		r.dts.Append(heartbeats(2, 9)...)
		first = r.member(stopAtEnd)
		first.Start().Succeeds()
		return r, first
	}
	t.Run("goes on in the same store", func(t *testing.T) {
		r, _ := idle(t)
		r.dts.Append(row(1, 10))
		r.dts.Expire(4)
		require.Equal(t, []int{1}, idsOf(t, r.member(stopAtEnd).Start().Succeeds().Lines()))
	})
	t.Run("stops if more has expired", func(t *testing.T) {
		r, _ := idle(t)
		r.dts.Append(row(1, 10), row(2, 11))
		r.dts.Expire(10)
		require.Empty(t, r.member(stopAtEnd).Start().FailsWith("out of range").Lines())
	})
	t.Run("leaves another store to the machine that knows more", func(t *testing.T) {
		r, first := idle(t)
		r.dts.Commit(5, "1718000001") // its last write to the server was lost
		r.switchTo(append(heartbeats(4, 12), row(1, 13))...)
		require.Empty(t, r.member(stopAtEnd).Start().FailsWith("out of range").Lines())
		require.Equal(t, []int{1}, idsOf(t, first.Start().Succeeds().Lines()))
	})
}

// The switch empties the server's store, and the reader is gone.
func TestAStandbyRemembersWhereTheReaderWas(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		startFrom string
		// The new store holds the rows from first on. With no want, that leaves a gap.
		first int
		want  []int
	}{
		"a gap":                         {"start_from: earliest", 10, nil},
		"a gap, and an old start_from":  {startFrom(0), 10, nil},
		"no gap":                        {"start_from: earliest", 5, sequence(5, 19)},
		"no gap, and an old start_from": {startFrom(0), 5, sequence(8, 19)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.dts.Append(row(0, 0))
			reader, standby := startPair(r.member(c.startFrom), r.member(c.startFrom))
			before := len(standby.Lines())
			r.dts.Append(rows(1, 8, 1)...)
			awaitID(t, reader.Process, 8)
			standby.Await("the reader's position", func() bool { return r.onServer() == 8 && standby.machine.inFile() == 8 })
			reader.Kill()
			next := r.dts.NewDStore()
			next.Append(rows(c.first, 19, 1)...)
			r.dts.Switch(next)
			if c.want != nil {
				require.Equal(t, c.want, awaitID(t, standby.Process, 19)[before:])
				return
			}
			require.Len(t, standby.FailsWith("out of range", retained).Lines(), before)
			require.Empty(t, standby.machine.Start().FailsWith("out of range", retained).Lines(), "after a restart")
		})
	}
}

func TestANewMachineInAssignModeTakesTheSafeTimeFromTheUserStore(t *testing.T) {
	r := newRig(t, stopAtEnd)
	r.dts.Append(row(0, 1), row(1, 2))
	r.dts.Append(heartbeats(3, 8)...)
	r.Start().Succeeds()
	r.dts.Commit(8, "1718000009") // the server's store was written last
	r.switchTo(row(0, 1), row(1, 2), row(2, 7), row(3, 10))
	require.Equal(t, []int{1, 2, 3}, idsOf(t, r.sibling(stopAtEnd).Start().Succeeds().Lines()))
}
