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

// StoresPosition tells the doctor whether there is a checkpoint to check.
func (s *source) StoresPosition() bool { return s.storesPosition() }

// viewCheckpoint reads the stored place, or nil, while the pipeline may run.
func (s *source) viewCheckpoint(ctx context.Context) (p *place, where string, err error) {
	if !s.storesPosition() {
		return nil, "", errNoCheckpoint
	}
	store, err := s.checkpoint.View(ctx)
	if err != nil {
		return nil, "", err
	}
	defer store.Close()
	// The pipeline may move on between one entry and the next.
	const tries = 5
	for range tries {
		if p, err = (&archive{store: store}).load(ctx); !errors.Is(err, checkpoint.ErrDamaged) {
			break
		}
	}
	return p, store.Describe(checkpoint.Position), err
}

func (s *source) ShowCheckpoint(ctx context.Context) (checkpoint.Summary, error) {
	p, where, err := s.viewCheckpoint(ctx)
	return summarize(p, where), err
}

func summarize(p *place, where string) checkpoint.Summary {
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
	detail("server", p.server != "", func() string { return p.server })
	detail("gtids", p.gtids != nil, p.gtids.String)
	detail("time", p.time > 0, func() string { return timeText(int64(p.time)) })
	detail("partly_delivered_transaction", p.partial.Ordinal > 0, p.partial.Group.String)
	detail("prepared_xa", len(p.prepared) > 0, func() string { return strconv.Itoa(len(p.prepared)) })
	detail("snapshot", p.snapshots.isActive(), p.snapshots.String)
	return summary
}

func (s *source) SetCheckpoint(ctx context.Context, to string, dryRun bool) (move checkpoint.Move, err error) {
	target, err := parseStart(to, s.server != nil)
	if err != nil {
		return move, fmt.Errorf("%q: %w", to, err)
	}
	if !s.storesPosition() {
		return move, errNoCheckpoint
	}
	store, err := s.checkpoint.Open(ctx)
	if err != nil {
		return move, err
	}
	defer store.Close()
	a, where := &archive{store: store}, store.Describe(checkpoint.Position)
	old, err := a.load(ctx)
	if move.From = summarize(old, where); errors.Is(err, checkpoint.ErrDamaged) {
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
	if move.Effect = session.effect(old, next); target.time.AssumedUTC {
		move.Effect += " The time is " + target.String() + "."
	}
	if old != nil {
		if err := session.carryOver(old, next); err != nil {
			return move, err
		}
	}
	if move.To = summarize(next, where); dryRun {
		return move, nil
	}
	err = a.save(ctx, recordOf(next))
	move.Applied = err == nil
	return move, err
}

// carryOver keeps what a move does not make untrue: work still to do, and on a
// move forward the definitions, which live ones may be too new to replace.
func (s *session) carryOver(old, next *place) error {
	next.prepared = old.prepared
	next.change(func(f *facts) {
		f.snapshots.lastRequest = old.snapshots.lastRequest
		if !f.snapshots.isActive() {
			f.snapshots = old.snapshots
		}
	})
	if next.seeking || old.server != next.server || old.position.Compare(next.position) > 0 {
		return nil
	}
	catalog := old.catalog
	err := s.checkResumable(old)
	if err == nil {
		err = s.eachStatement(old, next.position, func(g *binlog.Group, statement *schema.Statement, _ string) {
			if g.End.Compare(next.position) <= 0 {
				catalog, _ = catalog.Apply(statement)
			}
		})
	}
	if err == nil {
		next.setCatalog(next.catalog.Adopt(catalog, func(schema.Name) bool { return true }))
	} else if failure.ClassOf(err) != failure.Stop { // else that is the reason for the move
		return err
	}
	return nil
}

// effect says what a move skips or repeats.
func (s *session) effect(old, next *place) string {
	var effects []string
	switch {
	case old == nil:
		effects = append(effects, "Changes before the new position will not be delivered.")
	case old.gtids != nil && next.gtids != nil && old.catalog.Dialect().MariaDB == s.dialect.MariaDB:
		if skipped := next.gtids.CountMissingFrom(old.gtids); skipped > 0 {
			effects = append(effects, fmt.Sprintf("This skips %d transactions, which will never be delivered.", skipped))
		}
		if repeated := old.gtids.CountMissingFrom(next.gtids); repeated > 0 {
			effects = append(effects, fmt.Sprintf("This repeats %d transactions.", repeated))
		}
	case old.server != next.server || old.seeking || next.seeking:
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
	if next.snapshots.isActive() {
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
		if size += log.Offset; log.File == from.File {
			size -= from.Offset
		}
	}
	if from.Compare(binlog.Position{File: s.logs[0].File}) < 0 {
		return humanize.Bytes(size) + " of binlog, and all that was purged before it"
	}
	return humanize.Bytes(size) + " of binlog"
}
