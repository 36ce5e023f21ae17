package plugin

import (
	"sync"
	"time"
)

// steadyAfter tells a connection that works from one that fails at once.
const steadyAfter = time.Second

// health is what has happened to an input, from which its Status is judged.
type health struct {
	mu sync.Mutex
	healthRecord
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

func (h *health) update(change func(*healthRecord)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.healthRecord)
}

func (h *health) read() healthRecord {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.healthRecord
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

func (h *health) connected() {
	h.update(func(r *healthRecord) {
		if r.wasReady = true; r.connectedAt.IsZero() {
			r.connectedAt = time.Now()
		}
	})
}

func (h *health) disconnected(cause error) (wasSteady bool) {
	h.update(func(r *healthRecord) {
		wasSteady = r.isSteady()
		r.goDown(cause)
	})
	return wasSteady
}

func (h *health) failed(cause error) { h.update(func(r *healthRecord) { r.note(cause) }) }

func (h *health) deposed(cause error) {
	h.update(func(r *healthRecord) {
		r.goDown(cause)
		r.wasReady = false
	})
}

func (h *health) campaigned(standingBy bool, cause error) {
	h.update(func(r *healthRecord) {
		if standingBy {
			r.standby, r.downSince = true, time.Time{}
		} else {
			r.goDown(cause)
		}
	})
}

func (h *health) recovered() {
	h.update(func(r *healthRecord) { r.standby, r.downSince, r.downCause = false, time.Time{}, nil })
}

func (h *health) ended(cause error) {
	h.update(func(r *healthRecord) {
		if r.finished = cause == nil; cause != nil {
			r.stopCause = cause
			r.note(cause)
		}
	})
}
