package mysqlbinlog

import (
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/status"
)

const (
	progressInterval = 10 * time.Second
	// maxListed bounds the finished tables, and the waiting ones, in a report.
	maxListed = 50
)

// snapshotMeter reports the progress of snapshots, by what is delivered.
type snapshotMeter struct {
	log *service.Logger
	// first is the current table's progress when rate began.
	first, finished *tableProgress
	rate            status.Meter
	logged          time.Time
	done            []status.SnapshotState
}

func (m *snapshotMeter) observe(s *snapshotQueue) {
	if s.finished != nil && s.finished != m.finished {
		m.finished = s.finished
		state := status.SnapshotState{Table: s.finished.Table.String(), Rows: s.finished.Rows, TotalRows: s.finished.Rows, Done: true}
		m.done = slices.DeleteFunc(m.done, func(old status.SnapshotState) bool { return old.Table == state.Table })
		m.done = append(m.done[max(len(m.done)-maxListed, 0):], state)
		m.log.Infof("Snapshot of %s is complete: %d rows; %d tables are waiting", state.Table, state.Rows, len(s.waiting))
	}
	switch now := time.Now(); {
	case s.current == nil:
		m.first = nil
	case m.first == nil || m.first.Table != s.current.Table || m.first.Rows > s.current.Rows:
		m.first, m.rate, m.logged = s.current, status.Meter{}, now
		m.rate.Record(s.current.Rows)
	case now.Sub(m.logged) >= progressInterval:
		state := m.stateOf(s.current)
		m.logged = now
		m.log.Infof("Snapshot of %s: %d rows, about %d%%, about %v left", state.Table, state.Rows, 100*state.Rows/state.TotalRows, state.TimeLeft)
	}
}

func (m *snapshotMeter) stateOf(current *tableProgress) status.SnapshotState {
	state := status.SnapshotState{Table: current.Table.String(), Rows: current.Rows, TotalRows: max(current.Estimate, current.Rows+1)}
	if m.first != nil && current.Rows > m.first.Rows {
		m.rate.Record(current.Rows)
		seconds := float64(state.TotalRows-state.Rows) / m.rate.Rate()
		state.TimeLeft = time.Duration(seconds * float64(time.Second)).Round(time.Second)
	}
	return state
}

func (m *snapshotMeter) states(s *snapshotQueue) []status.SnapshotState {
	var open []status.SnapshotState
	if s.current != nil {
		open = append(open, m.stateOf(s.current))
	}
	for _, name := range s.waiting[:min(len(s.waiting), maxListed)] {
		open = append(open, status.SnapshotState{Table: name.String()})
	}
	return append(slices.DeleteFunc(slices.Clone(m.done), func(done status.SnapshotState) bool {
		return slices.ContainsFunc(open, func(again status.SnapshotState) bool { return again.Table == done.Table })
	}), open...)
}
