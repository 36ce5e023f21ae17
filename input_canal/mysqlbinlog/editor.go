package mysqlbinlog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

var errNoCheckpoint = errors.New("files are read with no checkpoint unless checkpoint.path or checkpoint.cache is set")

// viewCheckpoint reads the stored point, or nil, while the pipeline may run.
func (s *source) viewCheckpoint(ctx context.Context) (p *resumePoint, where string, err error) {
	if !s.StoresPosition() {
		return nil, "", errNoCheckpoint
	}
	own, err := s.conf.checkpoint.View(ctx)
	if err != nil {
		return nil, "", err
	}
	store, err := s.keptIn.Prefer(ctx, own)
	if err != nil {
		return nil, "", err
	}
	return viewPoint(ctx, store)
}

func viewPoint(ctx context.Context, store checkpoint.Store) (p *resumePoint, where string, err error) {
	// The pipeline may move on between one entry and the next.
	const tries = 5
	for range tries {
		p, err = (&pointStore{entries: store}).load(ctx)
		if !errors.Is(err, checkpoint.ErrDamaged) {
			break
		}
	}
	return p, store.Describe(checkpoint.Position), err
}

func (s *source) ShowCheckpoint(ctx context.Context) (checkpoint.Summary, error) {
	p, where, err := s.viewCheckpoint(ctx)
	return summarize(p, where), err
}

func summarize(p *resumePoint, where string) checkpoint.Summary {
	summary := checkpoint.Summary{Input: inputName, Store: where, Details: map[string]string{}}
	if p == nil {
		return summary
	}
	summary.Position = p.String()
	detail := func(name string, known bool, value func() string) {
		if known {
			summary.Details[name] = value()
		}
	}
	detail("server", p.shared.server != "", func() string { return p.shared.server })
	detail("gtids", p.gtids != nil, p.gtids.String)
	detail("time", p.time > 0, func() string { return timeText(int64(p.time)) })
	detail("partly_delivered_transaction", p.partial.Ordinal > 0, p.partial.Group.String)
	detail("prepared_xa", len(p.prepared) > 0, func() string { return strconv.Itoa(len(p.prepared)) })
	detail("snapshot", p.shared.snapshots.isActive(), p.shared.snapshots.String)
	return summary
}

func (s *source) SetCheckpoint(ctx context.Context, to string, dryRun bool) (move checkpoint.Move, err error) {
	target, err := parseStart(to, s.conf.server != nil)
	if err != nil {
		return move, fmt.Errorf("%q: %w", to, err)
	}
	if !s.StoresPosition() {
		return move, errNoCheckpoint
	}
	own, err := s.conf.checkpoint.Open(ctx)
	if err != nil {
		return move, err
	}
	defer own.Close()
	store, err := s.keptIn.Prefer(ctx, own)
	if err != nil {
		return move, err
	}
	points, where := &pointStore{entries: store}, store.Describe(checkpoint.Position)
	old, err := points.load(ctx)
	move.From = summarize(old, where)
	if errors.Is(err, checkpoint.ErrDamaged) {
		move.From.Position = "a damaged checkpoint"
	} else if err != nil {
		return move, err
	}
	session, err := s.openSession(ctx)
	if err != nil {
		return move, err
	}
	defer session.close()
	next, err := session.locate(target)
	if err != nil {
		return move, err
	}
	move.Effect = session.effect(old, next)
	if target.time.AssumedUTC {
		move.Effect += " The time is " + target.text + "."
	}
	if old != nil {
		if err := session.carryOver(old, next); err != nil {
			return move, err
		}
	}
	move.To = summarize(next, where)
	if dryRun {
		return move, nil
	}
	err = points.save(ctx, recordOf(next))
	if err == nil && !checkpoint.IsInSink(store) {
		err = s.keptIn.Forget(ctx, own)
	}
	move.Applied = err == nil
	return move, err
}

// carryOver keeps what a move does not make untrue: work still to do, and on a
// move forward the definitions, which live ones may be too new to replace.
func (s *session) carryOver(old, next *resumePoint) error {
	next.prepared = old.prepared
	snapshots := *old.shared.snapshots
	if queued := next.shared.snapshots; queued.isActive() {
		snapshots.current, snapshots.waiting, snapshots.followed = queued.current, queued.waiting, queued.followed
	}
	next.change(func(f *sharedState) { f.snapshots = &snapshots })
	if next.shared.seeking || old.shared.server != next.shared.server || old.position.Compare(next.position) > 0 {
		return nil
	}
	catalog := old.shared.catalog
	err := s.checkResumable(old)
	if err == nil {
		err = s.eachStatement(old.request(), next.position, nil, func(g *binlog.Group, statement *schema.Statement, _ string) {
			if g.End.Compare(next.position) <= 0 {
				catalog, _ = catalog.Apply(statement)
			}
		})
	}
	if err == nil {
		next.change(func(f *sharedState) { f.catalog = f.catalog.Adopt(catalog, func(schema.Name) bool { return true }) })
	} else if failure.ClassOf(err) != failure.Stop { // else that is the reason for the move
		return err
	}
	return nil
}

// effect says what a move skips or repeats.
func (s *session) effect(old, next *resumePoint) string {
	var effects []string
	switch {
	case old == nil:
		effects = append(effects, "Changes before the new position will not be delivered.")
	case old.gtids != nil && next.gtids != nil && old.shared.catalog.Dialect().MariaDB == s.dialect.MariaDB:
		if skipped := next.gtids.CountMissingFrom(old.gtids); skipped > 0 {
			effects = append(effects, fmt.Sprintf("This skips %d transactions, which will never be delivered.", skipped))
		}
		if repeated := old.gtids.CountMissingFrom(next.gtids); repeated > 0 {
			effects = append(effects, fmt.Sprintf("This repeats %d transactions.", repeated))
		}
	case old.shared.server != next.shared.server || old.shared.seeking || next.shared.seeking:
		effects = append(effects, fmt.Sprintf("The positions cannot be compared. The last change delivered was at %s: "+
			"what lies between that and the new position is skipped or repeated.", timeText(int64(old.time))))
	case old.position.Compare(next.position) < 0:
		effects = append(effects, fmt.Sprintf("This skips %s, which will never be delivered.", s.span(old.position, next.position)))
	case old.position != next.position:
		effects = append(effects, fmt.Sprintf("This repeats %s.", s.span(next.position, old.position)))
	}
	if old != nil && old.partial.Ordinal > 0 {
		effects = append(effects, "The transaction that was partly delivered counts as not delivered.")
	}
	if len(effects) == 0 {
		effects = append(effects, "Nothing is skipped or repeated.")
	}
	if next.shared.snapshots.isActive() {
		effects = append(effects, "Every followed table is read again, which does not remove rows deleted in between.")
	}
	return strings.Join(effects, " ")
}

// span measures the binlog between two positions.
func (s *session) span(from, to binlog.Position) string {
	var size uint64
	for _, log := range s.logs {
		if log.Compare(from) < 0 || (binlog.Position{File: log.File}).Compare(to) > 0 {
			continue
		}
		if log.File == to.File {
			log.Offset = min(log.Offset, to.Offset)
		}
		size += log.Offset
		if log.File == from.File {
			size -= from.Offset
		}
	}
	if from.Compare(binlog.Position{File: s.logs[0].File}) < 0 {
		return humanize.Bytes(size) + " of binlog, and all that was purged before it"
	}
	return humanize.Bytes(size) + " of binlog"
}
