package plugin

import (
	"fmt"
	"maps"
	"time"
)

// A busy lane has its files put on the disk so often that this takes a tenth of its time,
// and at least every syncEvery. Waiting longer would only leave less room to read ahead.
const (
	syncSpacing = 10
	syncEvery   = 200 * time.Millisecond
)

// syncer is a file that an output has written to.
type syncer interface{ Sync() error }

type syncers map[syncer]bool

func (all syncers) sync() error {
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
	count int
	files syncers
	since time.Time
	// took is how long the last sync did.
	took time.Duration
}

func (u *unsynced) add(count int, files syncers) {
	if u.count += count; len(files) == 0 {
		return
	}
	if u.files == nil {
		u.files, u.since = syncers{}, time.Now()
	}
	maps.Copy(u.files, files)
}

func (u *unsynced) isDue() bool {
	return u.files == nil || time.Since(u.since) >= min(syncSpacing*u.took, syncEvery)
}

// settle makes what was written count as delivered. If that fails, it is sent again.
func (l *Lane) settle() error {
	written, started := l.unsynced, time.Now()
	err := written.files.sync()
	l.unsynced = unsynced{took: time.Since(started)}
	if err != nil {
		l.finished.forget()
		return err
	}
	l.advance(written.count)
	return nil
}
