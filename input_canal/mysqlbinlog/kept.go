package mysqlbinlog

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
)

// keptPoint is the position that an output keeps. It wins over the input's own
// checkpoint, which follows it in case the output is taken out of the config.
type keptPoint struct {
	book      *checkpoint.Book
	points    *pointStore
	committer *plugin.Committer
	// isNew is set while the sink has yet to get what the input's checkpoint has passed.
	isNew bool
}

var (
	_ preflight.TableLister = (*source)(nil)
	_ plugin.Resumer        = (*source)(nil)
	_ plugin.Transactional  = (*chunk)(nil)
)

// ListTables implements preflight.TableLister.
func (s *source) ListTables(ctx context.Context) preflight.Source {
	listed := preflight.Source{IsExact: s.keptIn != nil}
	session, err := s.openSession(ctx)
	if err != nil || session.conn == nil {
		return listed
	}
	defer session.close()
	listed.Ask = func(sql string) ([][]string, error) {
		conn, err := session.dial()
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		return conn.Query(sql)
	}
	names, _ := session.followedTables(func(schema.Name) bool { return true })
	for some := range slices.Chunk(names, manyTables) {
		catalog, _, err := schema.LoadTables(session.conn.Query, session.dialect, some)
		for i := 0; err == nil && i < len(some); i++ {
			if shape := catalog.Table(some[i]).Shape(); shape != nil {
				listed.Tables = append(listed.Tables, shape)
			}
		}
	}
	return listed
}

func (s *source) KeepIn(kept *checkpoint.Kept) { s.keptIn = kept }

func (*source) Rereads() bool { return true }

// StoreAfter writes through s.kept.points, which knows the layers that the store has.
func (s *source) StoreAfter(ctx context.Context, runs plugin.Runs, _ checkpoint.Store) error {
	p := s.watermark.Load().point()
	for _, run := range runs {
		c := run.Chunk.(*chunk)
		c.move(p, run.First+run.Count, func(*step) {})
	}
	return s.kept.points.save(ctx, recordOf(p))
}

func (c *chunk) EndsInTransaction() bool {
	return len(c.steps) == 0 || c.steps[len(c.steps)-1].kind == rowsBegan
}

// loadKept returns the point to go on from, given the input's own, which may be nil or have failed to load.
func (s *source) loadKept(ctx context.Context, in *plugin.Input, own *resumePoint, ownErr error) (*resumePoint, error) {
	if ownErr != nil && !errors.Is(ownErr, checkpoint.ErrDamaged) {
		return nil, ownErr
	}
	if s.kept == nil {
		book, err := s.keptIn.Open(ctx, s.ownStore())
		if err != nil {
			return nil, err
		}
		s.kept = &keptPoint{book: book, points: &pointStore{entries: book}, committer: in.NewCommitter(s, book)}
	}
	where := s.kept.book.Describe(checkpoint.Position)
	switch stored, err := s.kept.points.load(ctx); {
	case err != nil:
		return nil, err
	case stored != nil:
		s.log.Infof("Resuming from the stored position %v, in %s; start_from is not used", stored, where)
		return stored, nil
	case s.kept.book.WasLost && s.conf.start.kind != fromSnapshot:
		return nil, failure.Stopf("the position in %s is gone, so the output may lack changes too", where).
			WithFix("load it again with `connect checkpoint set CONFIG snapshot`, or give that command the position that it has reached")
	case own != nil:
		s.log.Infof("There is no position in %s, so reading goes on from the checkpoint's: %v", where, own)
		s.kept.isNew = true
	}
	return own, ownErr
}

// ownStore is nil if the input stores no checkpoint.
func (s *source) ownStore() checkpoint.Store {
	if s.store == nil {
		return nil
	}
	return s.store.entries
}

// fitKept prepares the watermark for a session's first commit. Nothing is queued.
func (s *source) fitKept(session *session) error {
	p := s.watermark.Load().point()
	if s.kept.isNew && s.conf.start.kind == fromSnapshot {
		tables, err := session.followedTables(func(schema.Name) bool { return true })
		if err != nil {
			return err
		}
		p.change(func(f *sharedState) { f.snapshots = f.snapshots.withTables(tables) })
	}
	s.kept.isNew = false
	// Another server splits a transaction otherwise, so the output must get all of it again.
	if s.isStored && p.partial != (partial{}) {
		p.partial = partial{}
		s.kept.committer.Restart()
	}
	s.watermark.Load().reset(p)
	if witness := s.kept.book.Ledger.Witness(); witness != "" && session.conn != nil {
		rows, err := session.conn.Query(witness)
		if err != nil {
			return err
		}
		if rows[0][0] == "1" {
			s.kept.book.Ledger.SharesServer()
		}
	}
	return nil
}

// beginKept stores the first position in the sink.
func (s *source) beginKept(ctx context.Context) error {
	if s.kept == nil {
		return nil
	}
	if err := s.kept.committer.Begin(ctx); err != nil || s.store == nil {
		return err
	}
	return s.kept.book.Remember(ctx, s.store.entries)
}

func (s *source) closeKept(ctx context.Context) error {
	if s.kept == nil {
		return nil
	}
	if s.isStored {
		s.kept.committer.Finish(ctx)
	}
	return s.kept.book.Close()
}
