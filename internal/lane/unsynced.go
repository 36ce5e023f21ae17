package lane

import (
	"errors"
	"fmt"
	"maps"
	"time"
)

// A busy lane syncs its files so often that this takes a tenth of its time, and at least
// every syncEvery. Waiting longer would only leave less room to read ahead.
const (
	syncSpacing = 10
	syncEvery   = 200 * time.Millisecond
)

var errSyncFailedElsewhere = errors.New("another lane could not put the output on the disk")

// File is one that an output has written to.
type File interface{ Sync() error }

type files map[File]bool

func (all files) sync() error {
	for file := range all {
		if err := file.Sync(); err != nil {
			return fmt.Errorf("putting the output on the disk: %w", err)
		}
	}
	return nil
}

// unsynced are the messages at a lane's head that are written, but that a power cut
// could take back. Their source does not hear of them yet.
type unsynced struct {
	count            int
	files            files
	since, syncBegan time.Time
	// lastSync is how long the last sync took.
	lastSync time.Duration
	// syncFailures is the input's count from before the first of them was written.
	syncFailures int64
}

func (u *unsynced) add(now time.Time, count int, written files, syncFailures int64) {
	if u.count == 0 {
		u.files, u.since, u.syncFailures = files{}, now, syncFailures
	}
	u.count += count
	maps.Copy(u.files, written)
}

func (u *unsynced) isDue(now time.Time) bool {
	return now.Sub(u.since) >= min(syncSpacing*u.lastSync, syncEvery)
}
