package inputdts

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/plugin"
)

// standBy follows the reader's position if only the server has it, since a
// switch of the DStore can empty that store.
func (m *membership) standBy(a *assignment, in *plugin.Input) {
	defer close(a.over)
	m.log.Info("Standing by: another member of the group is reading")
	in.StandBy()
	m.watchdog.reset()
	for m.reliesOnServer() && a.ctx.Err() == nil {
		m.follow(a.ctx)
		_ = failure.Sleep(a.ctx, min(m.checkpointPeriod, time.Second)) // the loop sees the context end
	}
}

// follow copies the position to the local file too, so that a stop at a gap
// outlasts a restart.
func (m *membership) follow(ctx context.Context) {
	// The group's own heartbeats tell of a server that is out of reach.
	stored, _ := m.load(ctx, m.server)
	if stored == nil {
		return
	}
	// What this machine knows of the same second may be more exact.
	known, _, _ := m.knownPosition(ctx)
	if known.safeSeconds() == stored.safeSeconds() {
		return
	}
	m.followed = *stored
	if err := m.file.save(ctx, *stored); err != nil {
		m.saveFailures.Incr(1, m.file.label)
		m.log.Warnf("The reader's position could not be stored in %s: %v", m.file, err)
	}
}
