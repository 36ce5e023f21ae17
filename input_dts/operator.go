package inputdts

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/standby"
)

var (
	_ preflight.Checker = (*source)(nil)
	_ checkpoint.Editor = (*source)(nil)
)

// inspect connects, without joining the group, for an operator's command.
func (s *source) inspect(ctx context.Context, work func(*span, stores) error) error {
	stores, storesErr := s.openStores(ctx, s.res)
	d, err := s.logIn(ctx)
	if err == nil {
		defer d.close()
	}
	if err = errors.Join(storesErr, err); err != nil {
		return err
	}
	stores[server] = serverStore{s.settings, d.client}
	held, err := d.span(ctx)
	if err != nil {
		return err
	}
	return work(held, stores)
}

// Check takes the steps of a start, up to where reading would begin.
func (s *source) Check(ctx context.Context) (findings preflight.Findings) {
	findings.Fail(s.inspect(ctx, func(held *span, stores stores) error {
		start, err := s.findStart(ctx, held, stores)
		if err == nil {
			for _, stale := range start.passedOver {
				findings.Warn(fmt.Errorf("a position is out of range and will be passed over: %s", stale))
			}
		}
		return err
	}))
	if s.forceStart && s.subscribe {
		findings.Warn(errors.New("force_start has no effect in subscribe mode: use `connect checkpoint set`"))
	}
	return findings
}

// ShowCheckpoint shows what it can when DTS or a store is unreachable.
func (s *source) ShowCheckpoint(ctx context.Context) (summary checkpoint.Summary, err error) {
	connectErr := s.inspect(ctx, func(held *span, stores stores) error {
		summary, _ = s.summarize(ctx, stores)
		if retained, err := held.retention(ctx); err == nil {
			summary.Details["retained"] = retained.String()
		}
		if start, err := s.findStart(ctx, held, stores); err != nil {
			summary.Details["next_start"] = "fails: " + err.Error()
		} else {
			summary.Details["next_start"] = fmt.Sprintf("offset %d, by %s", start.offset+1, start.origin)
		}
		return nil
	})
	if connectErr != nil {
		var stores stores
		if stores, err = s.openStores(ctx, s.res); err == nil {
			summary, _ = s.summarize(ctx, stores)
			summary.Details[storeLabels[server]] = "unknown: " + connectErr.Error()
		}
	}
	return summary, err
}

// summarize lists every store, and returns the position that a restart asks first.
func (s *source) summarize(ctx context.Context, from stores) (checkpoint.Summary, *position) {
	summary := checkpoint.Summary{Input: inputName, Store: from[localFile].String(), Details: map[string]string{}}
	var found [len(from)]*position
	for kind, store := range from.inUse {
		var err error
		text := "nothing stored"
		if found[kind], err = store.load(ctx); err != nil {
			text = "unknown: " + err.Error()
		} else if found[kind] != nil {
			text = found[kind].String()
		}
		summary.Details[storeLabels[kind]] = text
	}
	for _, kind := range s.restartOrder() {
		if p := found[kind]; p != nil {
			summary.Store, summary.Position = from[kind].String(), timeText(p.seconds)
			return summary, p
		}
	}
	return summary, nil
}

// SetCheckpoint takes what start_from does.
func (s *source) SetCheckpoint(ctx context.Context, to string, dryRun bool) (checkpoint.Move, error) {
	wanted, err := parseStart(to)
	if err != nil {
		return checkpoint.Move{}, err
	}
	return s.move(ctx, dryRun, func(held *span) (position, error) {
		if wanted == nil {
			if err := held.awaitFirst(ctx); err != nil {
				return position{}, err
			}
			return held.locateTime(ctx, held.first)
		}
		return held.locateTime(ctx, wanted.Unix())
	})
}

// move writes to every store, so that none can win with an old position.
func (s *source) move(ctx context.Context, dryRun bool, find func(*span) (position, error)) (move checkpoint.Move, err error) {
	if !dryRun {
		lock, err := checkpoint.OpenDir(s.checkpoint.Path)
		if err != nil {
			return move, err
		}
		defer lock.Close()
	}
	err = s.inspect(ctx, func(held *span, stores stores) error {
		target, err := find(held)
		if err != nil {
			return err
		}
		var current *position
		move.From, current = s.summarize(ctx, stores)
		move.To = checkpoint.Summary{Input: inputName, Store: "every store", Position: timeText(target.seconds)}
		move.Effect = s.effect(current, target)
		if !dryRun {
			err = saveEverywhere(ctx, stores, target)
			move.Applied = err == nil
		}
		return err
	})
	return move, err
}

func (s *source) effect(from *position, to position) string {
	switch {
	case s.forceStart && !s.subscribe:
		return "This has no effect while force_start is set."
	case from == nil:
		return "Changes before that second are skipped."
	case to.seconds > from.seconds:
		return "Changes from " + timeText(from.seconds) + " until that second are skipped."
	}
	return "Changes from that second on are delivered again."
}

// saveEverywhere starts with the server, which refuses while the group has a member.
func saveEverywhere(ctx context.Context, to stores, p position) error {
	for _, kind := range []storeKind{server, userStore, localFile} {
		if to[kind] == nil {
			continue
		}
		err := to[kind].save(ctx, p)
		if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
			return failure.Stopf("the consumer group is %w", standby.ErrInUse).
				WithFix("stop all of its members; one that was killed counts until its session times out")
		}
		if err != nil {
			return failure.Stopf("storing the position in %s: %w", to[kind], err).WithFix("the stores may now disagree, so run this command again")
		}
	}
	return nil
}
