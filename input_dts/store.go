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
