package plugin

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/tablefilter"
)

// eachSeed runs on a fake clock, on which a hang is a failure.
func eachSeed(t *testing.T, seeds uint64, run func(t *testing.T, m *model)) {
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { run(t, newModel(t, seed)) })
		})
	}
}

// startLane stands for a new process, and returns the id to go on from.
func (m *model) startLane(lease lane.Lease) (_ *Lane, next int) {
	book, err := checkpoint.NewKept(m, checkpoint.KeptOwner{}, tablefilter.Filter{}).Open(m.t.Context(), nil)
	require.NoError(m.t, err)
	config := lane.Config[message.Chunk]{Settings: lane.Settings{MaxBatchCount: 7}, Pipeline: m, Observer: m}
	in := &Input{lanes: lane.NewGroup(m.t.Context(), config)}
	m.locked(func() { next = m.position() })
	return in.lanes.StartCommitting(lease, in.NewCommitter(m, book)), next
}

// feed pushes the log from next on, and reports whether all of it was delivered. It gives up with some chance at each chunk.
func (m *model) feed(l *Lane, next, chunkSize int, givesUp float64) bool {
	for isOpen := true; next < len(m.log) || isOpen; {
		c := m.chunkFrom(next, chunkSize)
		next, isOpen = next+c.Len(), c.inTransaction
		if l.Push(m.t.Context(), c) != nil || m.chance(givesUp) {
			return false
		}
		if m.chance(0.3) {
			m.dawdle()
		}
		if m.chance(0.05) && l.Drain(m.t.Context()) != nil { // which must not wait for the transaction's end
			return false
		}
	}
	return l.Drain(m.t.Context()) == nil
}

func TestCommitsAreExactThroughFaultsAndRestarts(t *testing.T) {
	overlapped := 0
	eachSeed(t, 120, func(t *testing.T, m *model) {
		m.faults = 0.1
		for isDone := false; !isDone; {
			l, next := m.startLane(nil)
			isDone = m.feed(l, next, 1<<20, 0.02)
			require.NoError(t, l.Close(t.Context()))
			require.NoError(t, m.stop)
		}
		require.Equal(t, len(m.log), m.visible)
		overlapped += m.overlapped
	})
	require.Greater(t, overlapped, 100)
}

func TestAHaltLeavesTheTransactionsBeforeIt(t *testing.T) {
	eachSeed(t, 120, func(t *testing.T, m *model) {
		m.faults, m.refused = 0.1, m.random.IntN(len(m.log))
		l, _ := m.startLane(nil)
		require.False(t, m.feed(l, 0, 1<<10, 0))
		require.NoError(t, l.Close(t.Context()))
		require.ErrorContains(t, m.stop, "refused")
		if m.marksEnds {
			require.Equal(t, m.log[m.refused].start, m.visible)
		}

		m.refused = -1
		l, next := m.startLane(nil)
		require.True(t, m.feed(l, next, 1<<10, 0))
		require.NoError(t, l.Close(t.Context()))
		require.Equal(t, len(m.log), m.visible)
	})
}

// A ledger may have begun the commit already, as one that has only rows.
func TestAPlannedEndLeavesOutTheSnapshotThatBeginsThere(t *testing.T) {
	rows, load := &modelChunk{}, &modelChunk{}
	rows.AddRow(change.Insert, nil, modelRow(0), 0)
	load.Load = &change.Load{Shape: &modelTable.Shape}
	runs := Runs{{Chunk: rows, Count: 1}, {Chunk: load}}
	require.Len(t, planCommit(0, runs, noLimit, closed).Loads, 1)

	planned := planCommit(0, runs, 1, closed)
	require.True(t, planned.IsWhole && planned.End == 1)
	require.Empty(t, planned.Loads)
}

func TestLittleIsReadWhileCommitsFail(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, m *model) {
		const chunkSize = 4 << 20
		m.isDown = true
		l, _ := m.startLane(nil)
		waiting, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		next, bytes := 0, 0
		for {
			c := m.chunkFrom(next, chunkSize)
			count := c.Len()
			if count == 0 && next < len(m.log) {
				continue // it would need no commit
			}
			if l.Push(waiting, c) != nil {
				break
			}
			next, bytes = next+count, bytes+chunkSize
			require.LessOrEqual(t, bytes, m.Policy().Window()+lane.QueueBytes+chunkSize)
		}
		m.locked(func() { m.isDown = false })
		require.True(t, m.feed(l, next, chunkSize, 0))
		require.NoError(t, l.Close(t.Context()))
		require.Equal(t, len(m.log), m.visible)
	})
}

// lapsingLease is not renewed, but not known to be lost either.
type lapsingLease struct{ hasLapsed atomic.Bool }

func (*lapsingLease) Context() context.Context { return context.Background() }

func (l *lapsingLease) Err() error {
	if l.hasLapsed.Load() {
		return errors.New("the lease has run out")
	}
	return nil
}

func TestNothingIsCommittedWhileTheLeaseHasLapsed(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, m *model) {
		m.isDown = true
		lease := &lapsingLease{}
		l, _ := m.startLane(lease)
		c := m.chunkFrom(0, 1)
		for c.Len() == 0 {
			c = m.chunkFrom(0, 1)
		}
		count := c.Len()
		l.Add(c)
		time.Sleep(time.Minute)
		lease.hasLapsed.Store(true)
		time.Sleep(time.Minute)
		m.locked(func() { m.isDown = false })
		time.Sleep(time.Hour)
		m.locked(func() { require.Zero(t, m.sequence) })

		lease.hasLapsed.Store(false)
		require.True(t, m.feed(l, count, 1, 0))
		require.NoError(t, l.Close(t.Context()))
		require.Equal(t, len(m.log), m.visible)
	})
}
