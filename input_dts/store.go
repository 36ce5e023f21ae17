package inputdts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// store is one of the three homes of a position.
type store struct {
	// backend is nil while the store is not in use.
	backend
	// label names it in metrics and in `checkpoint show`.
	label string
	saver checkpoint.Saver
	// saved is the position that this process last wrote there, or nil.
	saved atomic.Pointer[position]
}

type backend interface {
	// load returns nil if the store is empty.
	load(ctx context.Context) (*position, error)
	save(ctx context.Context, p position) error
	fmt.Stringer
}

var _, _, _ backend = fileStore{}, serverStore{}, cacheStore{}

// all begins with the server, which refuses an operator's write while the group has a member.
func (s *source) all() []*store { return []*store{s.server, s.user, s.file} }

func inUse(stores ...*store) []*store {
	return slices.DeleteFunc(stores, func(one *store) bool { return one.backend == nil })
}

func (s *source) openUserStore(ctx context.Context) error {
	if s.checkpoint.Cache == "" {
		return nil
	}
	cache, err := checkpoint.OpenCache(ctx, s.res, s.checkpoint.Cache, s.checkpoint.Key)
	s.user.backend = cacheStore{s.settings, cache}
	return err
}

func damaged(where backend, cause error) error {
	return failure.Stopf("the checkpoint in %s is %w: %w", where, checkpoint.ErrDamaged, cause).
		WithFix("run `connect checkpoint set CONFIG TIME` with a time before the last delivered change, which repeats what came after it")
}

// fileStore is the SDK's local checkpoint store.
type fileStore struct{ *settings }

func (f fileStore) path() string {
	return filepath.Join(f.checkpoint.Path, "localCheckpointStore-"+f.sid)
}

func (f fileStore) String() string { return "the local file " + f.path() }

func (f fileStore) load(context.Context) (*position, error) {
	data, err := os.ReadFile(f.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, failure.Retryf("reading %s: %w", f, err).WithFix("let this user read that file")
	}
	return f.decodeDocument(data, f)
}

func (f fileStore) save(_ context.Context, p position) error {
	return checkpoint.WriteFile(f.path(), append(f.encodeDocument(p, p.addition()), '\n'))
}

// cacheStore is the SDK's user store.
type cacheStore struct {
	*settings
	cache *checkpoint.Cache
}

func (c cacheStore) String() string {
	return "the user store (" + c.cache.Describe(checkpoint.Position) + ")"
}

func (c cacheStore) load(ctx context.Context) (*position, error) {
	data, err := c.cache.Get(ctx, checkpoint.Position)
	if len(data) == 0 { // to the SDK, an empty value is no checkpoint
		return nil, err
	}
	return c.decodeDocument(data, c)
}

func (c cacheStore) save(ctx context.Context, p position) error {
	return c.cache.Put(ctx, checkpoint.Position, c.encodeDocument(p, p.addition()))
}

// saveTimeout keeps a store that hangs from holding up a shutdown or a rebalance.
const saveTimeout = 4 * time.Second

// watermark is the position up to which the output has acknowledged everything. It is
// zero until a start is found.
func (s *source) watermark() position { return *s.acked.Load() }

// has reports whether the store has taken p. A zero position needs no storing.
func (st *store) has(p position) bool {
	saved := st.saved.Load()
	return p.seconds == 0 || saved != nil && *saved == p
}

// isStored reports whether any store has taken the watermark.
func (s *source) isStored() bool {
	return slices.ContainsFunc(s.all(), func(to *store) bool { return to.has(s.watermark()) })
}

// newStore gives a store a saver of its own, so that one which hangs delays no other.
func (s *source) newStore(label string) *store {
	to := &store{label: label}
	to.saver = checkpoint.Saver{Period: s.checkpointPeriod, Timeout: saveTimeout, Write: func(ctx context.Context) error {
		p := s.watermark()
		if to.has(p) {
			return nil
		}
		if err := to.save(ctx, p); err != nil {
			s.saveFailures.Incr(1, label)
			s.log.Warnf("The position could not be stored in %s: %v", to, err)
			return err
		}
		to.saved.Store(&p)
		return nil
	}}
	return to
}

// saveAll saves to the stores side by side, with Save or Finish. Each failure is
// logged, and only one that needs an operator is returned.
func (s *source) saveAll(save func(*checkpoint.Saver, context.Context) error) error {
	var saving errgroup.Group
	for _, to := range inUse(s.all()...) {
		saving.Go(func() error {
			if err := save(&to.saver, context.Background()); failure.ClassOf(err) == failure.Stop {
				return fmt.Errorf("storing the position: %w", err)
			}
			return nil
		})
	}
	return saving.Wait()
}
