package inputdts

import (
	"context"

	"github.com/sluice/sluice/internal/checkpoint"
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
	return keptStore{s.settings, store}.save(ctx, p)
}

func positionAfter(run lane.Run[message.Chunk]) position {
	if c, ok := run.Chunk.(*chunk); ok {
		return c.after(run.First + run.Count).position
	}
	return run.Chunk.(*undecodable).end.position
}

// keptStore is the position that an output keeps. It wins over the three others, and is
// written only with the changes, or by an operator.
type keptStore struct {
	*settings
	entries checkpoint.Store
}

func (k keptStore) String() string { return k.entries.Describe(checkpoint.Position) }

func (k keptStore) load(ctx context.Context) (*position, error) {
	data, err := k.entries.Get(ctx, checkpoint.Position)
	if data == nil {
		return nil, err
	}
	return k.decodeDocument(data, k)
}

func (k keptStore) save(ctx context.Context, p position) error {
	return k.entries.Put(ctx, checkpoint.Position, k.encodeDocument(p, p.addition()))
}

// takeKept reads the position that an output keeps. With isNewTerm, it fences whoever has read meanwhile.
func (s *source) takeKept(ctx context.Context, isNewTerm bool) (err error) {
	if s.book != nil && !isNewTerm {
		return s.book.Take(ctx)
	}
	s.closeKept()
	s.book, err = s.keptIn.Open(ctx, nil)
	if err == nil {
		s.kept.backend = keptStore{s.settings, s.book}
	}
	return err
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
	entries, err := s.keptIn.Prefer(ctx, nil)
	if entries != nil {
		s.kept.backend = keptStore{s.settings, entries}
	}
	return err
}

func (s *source) closeKept() {
	if s.book != nil {
		_ = s.book.Close() // it cannot fail
		s.book, s.kept.backend = nil, nil
	}
}
