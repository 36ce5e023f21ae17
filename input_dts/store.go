package inputdts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// store is one of the three places that hold a position.
type store interface {
	// load returns nil if the store is empty.
	load(ctx context.Context) (*position, error)
	save(ctx context.Context, p position) error
	fmt.Stringer
}

type storeKind int

const (
	localFile storeKind = iota
	server
	userStore
)

// storeLabels name the kinds in metrics and in `checkpoint show`.
var storeLabels = [...]string{"local_file", "server", "user_store"}

// stores is indexed by storeKind. One that is not in use is nil.
type stores [len(storeLabels)]store

func (s stores) inUse(yield func(storeKind, store) bool) {
	for kind, one := range s {
		if one != nil && !yield(storeKind(kind), one) {
			return
		}
	}
}

// openStores returns all but the server's, which needs a connection.
func (s *settings) openStores(ctx context.Context, res *service.Resources) (stores, error) {
	own := stores{localFile: fileStore{s}}
	if s.checkpoint.Cache == "" {
		return own, nil
	}
	cache, err := checkpoint.OpenCache(ctx, res, s.checkpoint.Cache, s.checkpoint.Key)
	own[userStore] = cacheStore{s, cache}
	return own, err
}

func damaged(where store, cause error) error {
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
	if err := os.MkdirAll(f.checkpoint.Path, 0o750); err != nil {
		return err
	}
	return checkpoint.WriteFile(f.path(), append(f.encodeDocument(p), '\n'))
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
	return c.cache.Put(ctx, checkpoint.Position, c.encodeDocument(p))
}
