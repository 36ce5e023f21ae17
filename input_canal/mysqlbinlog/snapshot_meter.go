package mysqlbinlog

import (
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/plugin"
)

const (
	progressInterval = 10 * time.Second
	// mostListed bounds the finished tables, and the waiting ones, in a report.
	mostListed = 50
)

// snapshotMeter reports the progress of snapshots, by what is delivered.
type snapshotMeter struct {
	log *service.Logger
	// first is the current table's progress when it was first seen, at since.
	first, finished *tableProgress
	since, logged   time.Time
	done            []plugin.SnapshotState
}

func (m *snapshotMeter) observe(s *snapshots) {
	if s.finished != nil && s.finished != m.finished {
		m.finished = s.finished
		state := plugin.SnapshotState{Table: s.finished.Table.String(), Rows: s.finished.Rows, TotalRows: s.finished.Rows, Done: true}
		m.done = slices.DeleteFunc(m.done, func(old plugin.SnapshotState) bool { return old.Table == state.Table })
		m.done = append(m.done[max(len(m.done)-mostListed, 0):], state)
		m.log.Infof("Snapshot of %s is complete: %d rows; %d tables are waiting", state.Table, state.Rows, len(s.waiting))
	}
	switch now := time.Now(); {
	case s.current == nil:
		m.first = nil
	case m.first == nil || m.first.Table != s.current.Table || m.first.Rows > s.current.Rows:
		m.first, m.since, m.logged = s.current, now, now
	case now.Sub(m.logged) >= progressInterval:
		state := m.stateOf(s.current)
		m.logged = now
		m.log.Infof("Snapshot of %s: %d rows, about %d%%, about %v left", state.Table, state.Rows, 100*state.Rows/state.TotalRows, state.TimeLeft)
	}
}

func (m *snapshotMeter) stateOf(current *tableProgress) plugin.SnapshotState {
	state := plugin.SnapshotState{Table: current.Table.String(), Rows: current.Rows, TotalRows: max(current.Estimate, current.Rows+1)}
	if m.first != nil && current.Rows > m.first.Rows {
		each := float64(time.Since(m.since)) / float64(current.Rows-m.first.Rows)
		state.TimeLeft = time.Duration(each * float64(state.TotalRows-state.Rows)).Round(time.Second)
	}
	return state
}

func (m *snapshotMeter) states(s *snapshots) []plugin.SnapshotState {
	var open []plugin.SnapshotState
	if s.current != nil {
		open = append(open, m.stateOf(s.current))
	}
	for _, name := range s.waiting[:min(len(s.waiting), mostListed)] {
		open = append(open, plugin.SnapshotState{Table: name.String()})
	}
	return append(slices.DeleteFunc(slices.Clone(m.done), func(done plugin.SnapshotState) bool {
		return slices.ContainsFunc(open, func(again plugin.SnapshotState) bool { return again.Table == done.Table })
	}), open...)
}
