package inputdts

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/sluice/sluice/internal/failure"
)

var errOutOfRange = errors.New("out of range")

// start is where reading begins, and why there.
type start struct {
	position
	origin string
	// passedOver lists the stored positions that were out of range.
	passedOver []start
}

func (st start) String() string { return st.origin + " has " + st.position.String() }

// order lists the stores to ask for a position, before start_from.
func (s *source) order() []*store {
	switch {
	case !s.subscribe && s.hasStarted:
		return inUse(s.user, s.file)
	case !s.subscribe && s.forceStart:
		return nil
	}
	return s.restartOrder()
}

func (s *source) restartOrder() []*store {
	if s.subscribe {
		return inUse(s.user, s.server)
	}
	return inUse(s.file, s.server, s.user)
}

// findStart changes nothing. A store that cannot be read is an error, never empty.
func (s *source) findStart(ctx context.Context, held *span) (start, error) {
	// The other stores may be ahead of the output, so none of them can stand in for it.
	stored, err := s.loadKept(ctx)
	switch {
	case err != nil:
		return start{}, err
	case stored != nil:
		return s.startKept(ctx, held, *stored)
	}
	result, err := s.findOwnStart(ctx, held)
	if err == nil && s.keptIn != nil {
		result.landmark, err = held.landmarkAt(ctx, result.position)
	}
	return result, err
}

func (s *source) findOwnStart(ctx context.Context, held *span) (start, error) {
	var result start
	for _, from := range s.order() {
		stored, err := s.load(ctx, from)
		if err != nil {
			return result, err
		}
		if stored == nil {
			continue
		}
		if ok, err := result.try(ctx, held, *stored, from.String()); ok || err != nil {
			return result, err
		}
	}
	switch {
	case len(result.passedOver) == 0:
		return s.startUnstored(ctx, held)
	case s.reliesOnServer():
		return s.startAfterIdling(ctx, held, result)
	}
	return result, s.outOfRange(ctx, held, result)
}

// startUnstored is for when the stores that were asked are empty. They may have
// lost their position, as the server can in a DStore switch, so what is known
// apart from them must not be skipped.
func (s *source) startUnstored(ctx context.Context, held *span) (start, error) {
	result, configErr := s.configuredStart(ctx, held)
	if configErr != nil && !errors.Is(configErr, errOutOfRange) {
		return result, configErr
	}
	known, origin, err := s.knownPosition(ctx)
	if known.seconds == 0 {
		return result, cmp.Or(err, configErr)
	}
	if configErr == nil && result.seconds != 0 && result.seconds <= known.safeSeconds() {
		return result, nil
	}
	if ok, err := result.try(ctx, held, known, origin); ok || err != nil {
		return result, err
	}
	return result, s.outOfRange(ctx, held, result)
}

// startAfterIdling is for when the server's time is out of range. Heartbeats did
// not move that time, so it may be only that the source was idle.
func (s *source) startAfterIdling(ctx context.Context, held *span, result start) (start, error) {
	onServer := result.passedOver[0].position
	hasOnlyAged, err := held.hasOnlyAged(ctx, onServer)
	if err != nil {
		return result, err
	}
	if hasOnlyAged {
		found, err := held.beginning(ctx)
		return start{position: found, origin: "the start of the DStore, since the source was idle up to the position in " + s.server.String()}, err
	}
	known, origin, err := s.knownPosition(ctx)
	if err != nil {
		return result, err
	}
	if known.seconds > onServer.seconds {
		if ok, err := result.try(ctx, held, known, origin); ok || err != nil {
			return result, err
		}
	}
	return result, s.outOfRange(ctx, held, result)
}

// knownPosition is what this machine knows apart from the stores that order
// lists. It is zero if that is nothing.
func (s *source) knownPosition(ctx context.Context) (_ position, origin string, _ error) {
	if known := cmp.Or(s.followed, s.watermark()); known.seconds != 0 || !s.subscribe {
		return known, "this process", nil
	}
	stored, err := s.file.load(ctx)
	if stored == nil {
		return position{}, "", err
	}
	return *stored, s.file.String(), nil
}

func (s *source) load(ctx context.Context, from *store) (*position, error) {
	if from.backend == nil {
		return nil, nil
	}
	stored, err := from.load(ctx)
	switch acked := s.watermark(); {
	case err != nil:
		return nil, err
	case !s.subscribe && !from.has(acked):
		// The last write failed, and what is there may predate a forced start. In
		// subscribe mode it may be another process's.
		return &acked, nil
	case stored != nil && from == s.server:
		return s.complete(ctx, *stored)
	}
	return stored, nil
}

// complete adds what the other stores know to the server's position, which has
// room for only the time and the offset.
func (s *source) complete(ctx context.Context, stored position) (*position, error) {
	isSame := func(full *position) bool {
		return full != nil && full.offset == stored.offset && (full.seconds == stored.seconds || full.safeSeconds() == stored.seconds)
	}
	// The file need not be readable for the server to count.
	local, _ := s.file.load(ctx)
	for _, full := range []*position{new(s.watermark()), local} {
		if isSame(full) {
			return full, nil
		}
	}
	shared, err := s.load(ctx, s.user)
	if isSame(shared) {
		return shared, nil
	}
	if shared != nil && shared.cluster != "" {
		// The server's time may be a heartbeat's.
		stored.lastLogged = shared.safeSeconds()
	}
	return &stored, err
}

// try adopts p if the store holds all that follows it.
func (st *start) try(ctx context.Context, held *span, p position, origin string) (bool, error) {
	found, ok, err := held.locate(ctx, p)
	if ok {
		st.position, st.origin = found, "the position in "+origin
	} else {
		st.passedOver = append(st.passedOver, start{position: p, origin: origin})
	}
	return ok, err
}

func (s *source) outOfRange(ctx context.Context, held *span, tried start) error {
	retained, err := held.retention(ctx)
	if err != nil {
		return err
	}
	var texts []string
	isBehind := false
	for _, p := range tried.passedOver {
		texts, isBehind = append(texts, p.String()), isBehind || p.seconds > retained.last
	}
	positions := strings.Join(texts, ", and ")
	if retained.first == 0 {
		return failure.Retryf("the DStore holds no records yet, and %s", positions)
	}
	if isBehind && s.hasStarted {
		return failure.Retryf("the DStore has yet to catch up: it holds %s, but %s", retained, positions)
	}
	return failure.Stopf("the stored position is %w: DTS holds %s, but %s", errOutOfRange, retained, positions).
		WithFix("if DTS is still catching up, start again later. Otherwise changes are missing: " +
			"run `connect checkpoint set CONFIG earliest`, and load the tables again")
}

func (s *source) configuredStart(ctx context.Context, held *span) (start, error) {
	if s.startFrom == nil {
		found, err := held.beginning(ctx)
		return start{position: found, origin: "start_from: earliest, the start of the DStore"}, err
	}
	found, err := held.locateTime(ctx, s.startFrom.Unix())
	return start{position: found, origin: "start_from: " + s.startFrom.String()}, err
}
