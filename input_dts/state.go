package inputdts

import (
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/plugin"
)

var (
	_ plugin.Reporter = (*source)(nil)
	_ plugin.Timed    = (*chunk)(nil)
)

// moment is a time that one goroutine sets and any reads.
type moment struct{ at atomic.Pointer[time.Time] }

func (m *moment) set()   { m.at.Store(new(time.Now())) }
func (m *moment) clear() { m.at.Store(nil) }

func (m *moment) get() time.Time {
	if at := m.at.Load(); at != nil {
		return *at
	}
	return time.Time{}
}

// State has no time of purge, because DTS does not tell its retention.
func (s *source) State() plugin.SourceState {
	state := plugin.SourceState{StoredAt: s.keeper.storedAt.get(), WaitingSince: s.watchdog.since.get()}
	if p := s.keeper.position(); p.seconds != 0 {
		state.Position = p.String()
	}
	return state
}
