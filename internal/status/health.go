package status

import (
	"cmp"
	"sync"
	"time"
)

// steadyAfter tells a connection that works from one that fails at once.
const steadyAfter = time.Second

// Health is what has happened to a component, from which its Status is judged.
type Health struct {
	mu     sync.Mutex // guards record
	record healthRecord
}

type healthRecord struct {
	// connectedAt is zero while the source is not connected.
	connectedAt time.Time
	// wasReady is set once the source has connected in this term.
	wasReady bool
	// downSince is when the source or the lease last began to fail.
	downSince time.Time
	downCause error
	standby   bool

	lastError   error
	lastErrorAt time.Time
	stopCause   error
	finished    bool
}

func (h *Health) update(change func(*healthRecord)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.record)
}

func (h *Health) read() (record healthRecord) {
	h.update(func(r *healthRecord) { record = *r })
	return record
}

func (r *healthRecord) isSteady() bool {
	return !r.connectedAt.IsZero() && time.Since(r.connectedAt) > steadyAfter
}

func (r *healthRecord) note(cause error) { r.lastError, r.lastErrorAt = cause, time.Now() }

func (r *healthRecord) goDown(cause error) {
	if r.downSince.IsZero() || r.isSteady() {
		r.downSince = time.Now()
	}
	r.connectedAt, r.downCause = time.Time{}, cause
	r.note(cause)
}

// Connected tells that the source has accepted the position.
func (h *Health) Connected() {
	h.update(func(r *healthRecord) { r.wasReady, r.connectedAt = true, cmp.Or(r.connectedAt, time.Now()) })
}

// Disconnected tells that the source or the lease cannot be reached.
func (h *Health) Disconnected(cause error) (wasSteady bool) {
	h.update(func(r *healthRecord) {
		wasSteady = r.isSteady()
		r.goDown(cause)
	})
	return wasSteady
}

// Failed records an error, which may pass.
func (h *Health) Failed(cause error) { h.update(func(r *healthRecord) { r.note(cause) }) }

// Deposed tells that the lease is lost.
func (h *Health) Deposed(cause error) {
	h.update(func(r *healthRecord) {
		r.goDown(cause)
		r.wasReady = false
	})
}

// StandBy tells that another process leads.
func (h *Health) StandBy() {
	h.update(func(r *healthRecord) { r.standby, r.wasReady, r.downSince = true, false, time.Time{} })
}

// TakeOver ends StandBy.
func (h *Health) TakeOver() { h.update(func(r *healthRecord) { r.standby = false }) }

// Recovered ends StandBy and Disconnected.
func (h *Health) Recovered() {
	h.update(func(r *healthRecord) { r.standby, r.downSince, r.downCause = false, time.Time{}, nil })
}

// Stopped records the failure that has ended the component.
func (h *Health) Stopped(cause error) {
	h.update(func(r *healthRecord) {
		r.stopCause = cause
		r.note(cause)
	})
}

// Finished tells that the source has come to its end.
func (h *Health) Finished() { h.update(func(r *healthRecord) { r.finished = true }) }
