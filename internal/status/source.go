package status

import (
	"time"
)

// Reporter is a source that tells how it is doing. State is called from any
// goroutine, at any time, and must not block.
type Reporter interface {
	State() Source
}

// Source is what only a source knows. What it does not know stays zero.
type Source struct {
	// Position is the last one acknowledged.
	Position string
	// StoredAt is when the stored position was last known to be current.
	StoredAt time.Time
	// WaitingSince is when the source was last heard, heartbeats included. It is
	// zero while the reader waits for the sink and not for the source.
	WaitingSince time.Time
	// PurgeAt is when the source may drop the stored position.
	PurgeAt   time.Time
	Snapshots []SnapshotState
}

// SnapshotState is the progress of one table's snapshot.
type SnapshotState struct {
	Table string
	// Rows are delivered so far, of about TotalRows.
	Rows, TotalRows int64
	TimeLeft        time.Duration
	Done            bool
}
