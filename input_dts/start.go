package inputdts

import (
	"context"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/failure"
)

// start is where reading begins, and why there.
type start struct {
	position
	origin string
	// passedOver lists the stored positions that were out of range.
	passedOver []string
}

// order lists the stores to ask for a position, before start_from.
func (s *source) order() []storeKind {
	switch {
	case !s.subscribe && s.hasStarted:
		return []storeKind{userStore, localFile}
	case !s.subscribe && s.forceStart:
		return nil
	}
	return s.restartOrder()
}

func (s *settings) restartOrder() []storeKind {
	if s.subscribe {
		return []storeKind{userStore, server}
	}
	return []storeKind{localFile, server, userStore}
}

// findStart changes nothing. A store that cannot be read is an error, never empty.
func (s *source) findStart(ctx context.Context, held span, from stores) (start, error) {
	var result start
	for _, kind := range s.order() {
		stored, err := s.load(ctx, from, kind)
		if err != nil {
			return result, err
		}
		if stored == nil {
			continue
		}
		if ok, err := result.try(ctx, held, *stored, from[kind].String()); ok || err != nil {
			return result, err
		}
	}
	if len(result.passedOver) > 0 {
		return result, result.outOfRange(ctx, held)
	}

	result, err := s.configuredStart(ctx, held)
	if err != nil {
		return result, err
	}
	// The stores that were asked may have lost their position, as the server can
	// in a DStore switch. What is known apart from them must not be skipped.
	known, origin := s.keeper.position(), "this process"
	if known.seconds == 0 && s.subscribe && s.startFrom == nil {
		stored, err := from[localFile].load(ctx)
		if stored == nil {
			return result, err
		}
		known, origin = *stored, from[localFile].String()
	}
	if known.seconds == 0 || result.seconds != 0 && result.seconds <= known.seconds {
		return result, nil
	}
	if ok, err := result.try(ctx, held, known, origin); ok || err != nil {
		return result, err
	}
	return result, result.outOfRange(ctx, held)
}

func (s *source) load(ctx context.Context, from stores, kind storeKind) (*position, error) {
	if from[kind] == nil {
		return nil, nil
	}
	stored, err := from[kind].load(ctx)
	if err != nil {
		return nil, err
	}
	acked, isBehind := s.keeper.owed(kind)
	if !s.subscribe && isBehind {
		// The last write failed, and what is there may predate a forced start. In
		// subscribe mode it may be another process's.
		return &acked, nil
	}
	if stored != nil && kind == server {
		// The server has room for only the time and the offset, so a full copy of the
		// same position is better. The file need not be readable for the server to count.
		local, _ := from[localFile].load(ctx)
		for _, full := range []*position{&acked, local} {
			if full != nil && full.seconds == stored.seconds && full.offset == stored.offset {
				return full, nil
			}
		}
	}
	return stored, nil
}

// try adopts p if the store holds all that follows it.
func (st *start) try(ctx context.Context, held span, p position, origin string) (bool, error) {
	found, ok, err := held.locate(ctx, p)
	if ok {
		st.position, st.origin = found, "the position in "+origin
	} else {
		st.passedOver = append(st.passedOver, fmt.Sprintf("%s has %s", origin, p))
	}
	return ok, err
}

func (st *start) outOfRange(ctx context.Context, held span) error {
	positions := strings.Join(st.passedOver, ", and ")
	if held.first == 0 {
		return failure.Retryf("the DStore holds no records yet, and %s", positions)
	}
	retained, err := held.describe(ctx)
	if err != nil {
		return err
	}
	return failure.Stopf("the stored position is out of range: DTS holds %s, but %s", retained, positions).
		WithFix("if DTS is still catching up, start again later. Otherwise changes are missing: " +
			"run `connect checkpoint set CONFIG earliest`, and load the tables again")
}

func (s *source) configuredStart(ctx context.Context, held span) (start, error) {
	if s.startFrom == nil {
		return start{position: held.beginning(), origin: "start_from: earliest, the start of the DStore"}, nil
	}
	found, err := held.locateTime(ctx, s.startFrom.Unix())
	return start{position: found, origin: "start_from: " + s.startFrom.String()}, err
}

// locateTime finds a time that the user gave.
func (s span) locateTime(ctx context.Context, seconds int64) (position, error) {
	found, ok, err := s.seek(ctx, seconds)
	if ok || err != nil {
		return found, err
	}
	retained, err := s.describe(ctx)
	if err != nil {
		return found, err
	}
	return found, failure.Stopf("the start time %s is out of range: DTS holds %s", timeText(seconds), retained).
		WithFix("choose a time in that range, or earliest")
}
