package inputdts

import (
	"context"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/failure"
)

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
