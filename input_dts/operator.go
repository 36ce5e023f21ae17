package inputdts

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/standby"
)

var (
	_ preflight.Checker   = (*source)(nil)
	_ checkpoint.Editor   = (*source)(nil)
	_ checkpoint.Importer = (*source)(nil)
	_ checkpoint.Exporter = (*source)(nil)
)

// inspect connects, without joining the group, for an operator's command.
func (s *source) inspect(ctx context.Context, work func(*span) error) error {
	storeErr := errors.Join(s.openUserStore(ctx), s.viewKept(ctx))
	d, err := s.logIn(ctx)
	if err == nil {
		defer d.client.Close()
	}
	if err := errors.Join(storeErr, err); err != nil {
		return err
	}
	s.server.backend = serverStore{s.settings, d.client}
	defer func() { s.server.backend = nil }()
	held, err := d.span(ctx)
	if err != nil {
		return err
	}
	return work(held)
}

// Check takes the steps of a start, up to where reading would begin.
func (s *source) Check(ctx context.Context) (findings preflight.Findings) {
	findings.Fail(s.inspect(ctx, func(held *span) error {
		start, err := s.findStart(ctx, held)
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
	connectErr := s.inspect(ctx, func(held *span) error {
		summary, _ = s.summarize(ctx)
		if retained, err := held.retention(ctx); err == nil {
			summary.Details["retained"] = retained.String()
		}
		if start, err := s.findStart(ctx, held); err != nil {
			summary.Details["next_start"] = "fails: " + err.Error()
		} else {
			summary.Details["next_start"] = fmt.Sprintf("offset %d, by %s", start.offset+1, start.origin)
		}
		return nil
	})
	if connectErr == nil {
		return summary, nil
	}
	if err := s.openUserStore(ctx); err != nil {
		return summary, err
	}
	summary, _ = s.summarize(ctx)
	summary.Details[s.server.label] = "unknown: " + connectErr.Error()
	return summary, nil
}

// summarize lists every store, and returns the position that a restart asks first.
func (s *source) summarize(ctx context.Context) (checkpoint.Summary, *position) {
	summary := checkpoint.Summary{Input: inputName, Store: s.file.String(), Details: map[string]string{}}
	found := map[*store]*position{}
	for _, from := range inUse(append(s.all(), s.kept)...) {
		switch p, err := from.load(ctx); {
		case err != nil:
			summary.Details[from.label] = "unknown: " + err.Error()
		case p == nil:
			summary.Details[from.label] = "nothing stored"
		default:
			summary.Details[from.label], found[from] = p.String(), p
		}
	}
	for _, from := range append(inUse(s.kept), s.restartOrder()...) {
		if p := found[from]; p != nil {
			summary.Store, summary.Position = from.String(), timeText(p.seconds)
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
		if wanted != nil {
			return held.locateTime(ctx, wanted.Unix())
		}
		if err := held.awaitFirst(ctx); err != nil {
			return position{}, err
		}
		return held.locateTime(ctx, held.first)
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
	err = s.inspect(ctx, func(held *span) error {
		target, err := find(held)
		if err != nil {
			return err
		}
		var current *position
		move.From, current = s.summarize(ctx)
		move.To = checkpoint.Summary{Input: inputName, Store: "every store", Position: timeText(target.seconds)}
		move.Effect = s.effect(current, target)
		if !dryRun {
			err = s.saveEverywhere(ctx, target)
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

func (s *source) saveEverywhere(ctx context.Context, p position) error {
	for _, to := range inUse(append(s.all(), s.kept)...) {
		err := to.save(ctx, p)
		if kafkaclient.IsRebalance(err) {
			return failure.Stopf("the consumer group is %w", standby.ErrInUse).
				WithFix("stop all of its members; one that was killed counts until its session times out")
		}
		if err != nil {
			return failure.Stopf("storing the position in %s: %w", to, err).WithFix("the stores may now disagree, so run this command again")
		}
	}
	if s.kept.backend == nil {
		return s.keptIn.Forget(ctx, s.keptNote())
	}
	return nil
}

// ImportCheckpoint takes the SDK's localCheckpointStore, or the value of its user store.
func (s *source) ImportCheckpoint(ctx context.Context, file []byte, dryRun bool) (checkpoint.Move, error) {
	imported, err := s.parseDocuments(file)
	if err != nil {
		return checkpoint.Move{}, failure.Stopf("the file cannot be imported: %w", err).
			WithFix("give the file localCheckpointStore-%s, from the working directory of the SDK", s.sid)
	}
	return s.move(ctx, dryRun, func(held *span) (position, error) {
		found, ok, err := held.locate(ctx, *imported)
		if ok || err != nil {
			return found, err
		}
		retained, err := held.retention(ctx)
		if err != nil {
			return found, err
		}
		return found, failure.Stopf("the file's position, %s, is out of range, so importing it would leave a gap: DTS holds %s", imported, retained).
			WithFix("import a newer file, or run `connect checkpoint set CONFIG earliest` and load the tables again")
	})
}

// ExportCheckpoint gives the position that a restart would find first, as the SDK's file.
func (s *source) ExportCheckpoint(ctx context.Context, product string) ([]byte, error) {
	if product != "dts" {
		return nil, fmt.Errorf("%s cannot hand its position to %q, only to dts", inputName, product)
	}
	if err := errors.Join(s.openUserStore(ctx), s.viewKept(ctx)); err != nil {
		return nil, err
	}
	if stored, err := s.loadKept(ctx); err != nil {
		return nil, err
	} else if stored != nil && stored.seconds != 0 {
		return append(s.encodeDocument(*stored, nil), '\n'), nil
	}
	client, err := s.openClient(s.log)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	s.server.backend = serverStore{s.settings, client}
	for _, from := range s.restartOrder() {
		stored, err := s.load(ctx, from)
		if err != nil {
			return nil, err
		}
		if stored != nil {
			return append(s.encodeDocument(*stored, nil), '\n'), nil
		}
	}
	return nil, errors.New("no store holds a position")
}
