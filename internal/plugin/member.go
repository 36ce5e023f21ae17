package plugin

import "time"

// StandBy is Ready for a source whose own system has chosen another process to
// read, as a consumer group does. It holds until TakeOver.
func (in *Input) StandBy() {
	in.Ready()
	in.health.update(func(r *healthRecord) { r.standby, r.wasReady, r.downSince = true, false, time.Time{} })
}

// TakeOver ends StandBy.
func (in *Input) TakeOver() { in.health.update(func(r *healthRecord) { r.standby = false }) }
