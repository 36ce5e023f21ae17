package inputdts

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/failure"
)

// span is what a DStore holds.
type span struct {
	store *dstore
	// start is the first offset, and end the one after the last.
	start, end int64
	// first is the time of the first record that has one, or 0. It comes from the
	// record itself: the unit of Kafka's own timestamps in DTS is not documented.
	first        int64
	hasReadFirst bool
	// isRenumbered is set when the store has kept its cluster id but not its offsets.
	isRenumbered bool
}

// span asks once for the oldest record, which is cold and may be slow to come.
// What cannot do without it calls awaitFirst.
func (d *dstore) span(ctx context.Context) (s *span, err error) {
	s = &span{store: d}
	s.start, err = d.offsetAt(ctx, logStart)
	if err == nil {
		s.end, err = d.offsetAt(ctx, logEnd)
	}
	if err != nil {
		return nil, err
	}
	s.first, err = s.timeFrom(ctx, s.start, 0)
	if errors.Is(err, errSilent) {
		return s, nil
	}
	s.hasReadFirst = true
	return s, err
}

func (s *span) awaitFirst(ctx context.Context) (err error) {
	if !s.hasReadFirst {
		s.first, err = s.timeFrom(ctx, s.start, s.store.patience)
		s.hasReadFirst = err == nil
	}
	return err
}

// timeFrom returns the first time that a record has from an offset on, or 0.
func (s *span) timeFrom(ctx context.Context, offset int64, patience time.Duration) (seconds int64, err error) {
	err = s.scan(ctx, offset, patience, func(_ int64, mark record.Mark) bool {
		seconds = mark.Seconds
		return seconds == 0
	})
	return seconds, err
}

// scan fails with errSilent once the answers have been empty for longer than patience.
func (s *span) scan(ctx context.Context, offset int64, patience time.Duration, visit func(offset int64, mark record.Mark) (more bool)) error {
	return s.scanValues(ctx, offset, patience, func(offset int64, value []byte) bool { return visit(offset, record.MarkOf(value)) })
}

func (s *span) scanValues(ctx context.Context, offset int64, patience time.Duration, visit func(offset int64, value []byte) (more bool)) error {
	for movedAt := time.Now(); offset < s.end; {
		records, next, err := s.store.fetch(ctx, offset)
		if err != nil {
			return err
		}
		if next != offset {
			movedAt = time.Now()
		} else if time.Since(movedAt) >= patience {
			return silentAt(offset, movedAt)
		}
		for _, r := range records {
			if !visit(r.Offset, r.Value) {
				return nil
			}
		}
		offset = next
	}
	return nil
}

// retention is the times of the oldest and the newest record, or zeros.
type retention struct{ first, last int64 }

func (r retention) String() string {
	if r.first == 0 {
		return "no records yet"
	}
	return timeText(r.first) + " to " + timeText(r.last)
}

func (s *span) retention(ctx context.Context) (retention, error) {
	err := s.awaitFirst(ctx)
	r := retention{first: s.first}
	for tail := int64(16); err == nil && r.first != 0 && r.last == 0; tail *= 16 {
		from := max(s.start, s.end-tail)
		err = s.scan(ctx, from, s.store.patience, func(_ int64, mark record.Mark) bool {
			r.last = max(r.last, mark.Seconds)
			return true
		})
		if from == s.start {
			break
		}
	}
	return r, err
}

// beginning is the position before the first record.
func (s *span) beginning(ctx context.Context) (position, error) {
	err := s.awaitFirst(ctx)
	return position{seconds: s.first, offset: s.start - 1, cluster: s.store.cluster}, err
}

// locate finds p in this store. It fails unless all that follows p is here.
func (s *span) locate(ctx context.Context, p position) (found position, ok bool, err error) {
	if p.cluster != "" && p.cluster == s.store.cluster && p.offset < s.end {
		if hasExpired := p.offset+1 < s.start; hasExpired || !s.isRenumbered {
			return p, !hasExpired, nil
		}
	}
	if found, ok, err := s.seekInside(ctx, p.safeSeconds()); ok || err != nil {
		return found, ok, err
	}
	// If the position is of this store, the rest of its second may have expired.
	if p.cluster == "" && p.seconds == s.first && p.offset+1 < s.start {
		return p, false, nil
	}
	// A heartbeat vouches for the idle time before the store's first record.
	return s.seek(ctx, min(p.seconds, max(p.safeSeconds(), s.first)))
}

// seek returns the position before the first record of a second.
func (s *span) seek(ctx context.Context, seconds int64) (found position, ok bool, err error) {
	if found, ok, err := s.seekInside(ctx, seconds); ok || err != nil {
		return found, ok, err
	}
	// A lookup of too early a time may answer with the first offset.
	if s.first == 0 || seconds <= s.first {
		found, err = s.beginning(ctx)
		return found, s.first != 0 && seconds == s.first, err
	}
	found, err = s.lookUp(ctx, seconds)
	return found, err == nil && found.offset >= -1, err
}

// seekInside saves waiting for the oldest record: any record before the second
// shows that the store holds all of it. If it finds none, it waits after all.
func (s *span) seekInside(ctx context.Context, seconds int64) (found position, ok bool, err error) {
	if s.hasReadFirst {
		return found, false, nil
	}
	found, err = s.lookUp(ctx, seconds)
	if err != nil {
		return found, false, err
	}
	if found.offset >= s.start {
		before, err := s.timeFrom(ctx, found.offset, s.store.patience)
		if err != nil || before != 0 && before < seconds {
			return found, err == nil, err
		}
	}
	return found, false, s.awaitFirst(ctx)
}

// lookUp gives an offset below -1 if DTS finds none.
func (s *span) lookUp(ctx context.Context, seconds int64) (position, error) {
	offset, err := s.store.offsetAt(ctx, seconds)
	return position{seconds: seconds, offset: offset - 1, cluster: s.store.cluster}, err
}

// locateTime finds a time that the user gave.
func (s *span) locateTime(ctx context.Context, seconds int64) (position, error) {
	found, ok, err := s.seek(ctx, seconds)
	if ok || err != nil {
		return found, err
	}
	retained, err := s.retention(ctx)
	if err != nil {
		return found, err
	}
	return found, failure.Stopf("the start time %s is %w: DTS holds %s", timeText(seconds), errOutOfRange, retained).
		WithFix("choose a time in that range, or earliest")
}

// hasOnlyAged reports whether a time that was held back has expired only because
// the source was idle: records have expired, and those that remain up to its
// offset are all heartbeats and filler.
func (s *span) hasOnlyAged(ctx context.Context, p position) (bool, error) {
	if s.isRenumbered || p.seconds >= s.first || s.start == 0 || p.offset < s.start || p.offset >= s.end {
		return false, nil
	}
	isIdle := true
	err := s.scan(ctx, s.start, s.store.patience, func(offset int64, mark record.Mark) bool {
		isIdle = offset > p.offset || !mark.IsLogged
		return isIdle && offset < p.offset
	})
	return isIdle && err == nil, err
}
