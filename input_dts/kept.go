package inputdts

import (
	"context"
	"path/filepath"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

var (
	_ plugin.Resumer       = (*source)(nil)
	_ plugin.Transactional = (*chunk)(nil)
)

func (s *source) KeepIn(kept *checkpoint.Kept) { s.keptIn = kept }

func (*source) Rereads() bool { return true }

func (c *chunk) EndsInTransaction() bool { return c.end.inTransaction }

func (s *source) StoreAfter(ctx context.Context, runs plugin.Runs, store checkpoint.Store) error {
	p := s.watermark()
	if len(runs) > 0 {
		p = positionAfter(runs[len(runs)-1])
	}
	return keptStore{store}.save(ctx, p)
}

func positionAfter(run lane.Run[message.Chunk]) position {
	if c, ok := run.Chunk.(*chunk); ok {
		return c.after(run.First + run.Count).position
	}
	return run.Chunk.(*undecodable).end.position
}

// keptStore is the position that an output keeps. It wins over the three others, and is
// written only with the changes, or by an operator.
type keptStore struct{ entries checkpoint.Store }

// keptPosition is a position as a keptStore has it. Later releases must read it.
type keptPosition struct {
	Seconds       int64    `json:"seconds"`
	Offset        int64    `json:"offset"`
	Cluster       string   `json:"cluster_id"`
	LastLogged    int64    `json:"last_logged"`
	InTransaction bool     `json:"in_transaction"`
	Landmark      landmark `json:"landmark"`
}

func (k keptStore) String() string { return k.entries.Describe(checkpoint.Position) }

func (k keptStore) load(ctx context.Context) (*position, error) {
	p, err := checkpoint.Load[keptPosition](ctx, k.entries, checkpoint.Position, inputName)
	if p == nil {
		return nil, err
	}
	return &position{p.Seconds, p.Offset, p.Cluster, p.LastLogged, p.InTransaction, p.Landmark}, nil
}

func (k keptStore) save(ctx context.Context, p position) error {
	return checkpoint.Save(ctx, k.entries, checkpoint.Position, inputName, keptPosition{p.seconds, p.offset, p.cluster, p.lastLogged, p.inTransaction, p.landmark})
}

// startKept goes on right after the last record that the output has, in any DStore.
func (s *source) startKept(ctx context.Context, held *span, stored position) (result start, err error) {
	if stored.seconds == 0 && (stored.cluster != held.store.cluster || held.isRenumbered) { // no record had come yet
		result.origin = "the position in " + s.kept.String()
		result.position, err = held.beginning(ctx)
		return result, err
	}
	switch ok, err := result.try(ctx, held, stored, s.kept.String()); {
	case err != nil:
		return result, err
	case !ok:
		return result, s.outOfRange(ctx, held, result)
	case result.landmark != stored.landmark: // it was found by time
		result.position, err = held.passRepeats(ctx, result.position, stored)
		return result, err
	}
	return result, nil
}

// keptNote is where this machine notes that an output has the position. Groups may share the directory.
func (s *source) keptNote() checkpoint.Store {
	return checkpoint.ViewDir(filepath.Join(s.checkpoint.Path, "output-"+s.sid))
}

// beginKept stores the first position in the output.
func (s *source) beginKept(ctx context.Context, committer *plugin.Committer) error {
	if err := committer.Begin(ctx); err != nil {
		return err
	}
	if err := s.book.Remember(ctx, s.keptNote()); err != nil {
		s.log.Warnf("If the output loses its position, the next start will not notice: %v", err)
	}
	return nil
}

// takeKept reads the position that an output keeps. With isNewTerm, it fences whoever has read meanwhile.
func (s *source) takeKept(ctx context.Context, isNewTerm bool) (err error) {
	if s.book != nil && !isNewTerm {
		return s.book.Take(ctx)
	}
	s.closeKept()
	s.book, err = s.keptIn.Open(ctx, s.keptNote())
	if err != nil {
		return err
	}
	if s.book.WasLost {
		return failure.Stopf("the position in %s is gone, so the output may lack changes too", s.book.Describe(checkpoint.Position)).
			WithFix("give `connect checkpoint set CONFIG TIME` the time that its tables have reached, or load them again and give the time of that")
	}
	s.kept.backend = keptStore{s.book}
	return nil
}

// loadKept returns nil if no output has a position.
func (s *source) loadKept(ctx context.Context) (*position, error) {
	if s.kept.backend == nil {
		return nil, nil
	}
	return s.kept.load(ctx)
}

// viewKept is takeKept for an operator's command.
func (s *source) viewKept(ctx context.Context) error {
	note := s.keptNote()
	entries, err := s.keptIn.Prefer(ctx, note)
	if checkpoint.IsInSink(entries) {
		s.kept.backend = keptStore{entries}
	}
	return err
}

func (s *source) closeKept() {
	if s.book != nil {
		_ = s.book.Close() // it cannot fail
		s.book, s.kept.backend = nil, nil
	}
}
