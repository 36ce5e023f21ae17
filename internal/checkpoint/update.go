package checkpoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
)

const (
	lockPause = 10 * time.Millisecond
	// staleLock is the age at which a lock in a cache counts as a killed process's.
	staleLock = 10 * time.Second
)

// Swapper is a Store whose entries several processes can change at once.
type Swapper interface {
	Store
	// Swap is Put if the entry is still old, which is nil for none.
	Swap(ctx context.Context, entry string, old, data []byte) (swapped bool, err error)
}

var _, _ Swapper = (*Dir)(nil), (*Cache)(nil)

// Update stores what edit makes of an entry, which it gets as nil if that is
// absent or damaged. If another process writes first, edit runs again.
func Update[T any](ctx context.Context, store Swapper, entry, input string, edit func(old *T) T) error {
	for {
		attempt := &swap{Swapper: store}
		old, err := Load[T](ctx, attempt, entry, input)
		if err == nil || errors.Is(err, ErrDamaged) {
			err = Save(ctx, attempt, entry, input, edit(old))
		}
		if attempt.swapped || err != nil {
			return err
		}
	}
}

// swap is a Store whose Put replaces only what its Get saw.
type swap struct {
	Swapper
	seen    []byte
	swapped bool
}

func (s *swap) Get(ctx context.Context, entry string) (_ []byte, err error) {
	s.seen, err = s.Swapper.Get(ctx, entry)
	return s.seen, err
}

func (s *swap) Put(ctx context.Context, entry string, data []byte) (err error) {
	s.swapped, err = s.Swap(ctx, entry, s.seen, data)
	return err
}

// swapLocked is Swap for a caller that keeps other writers out.
func swapLocked(ctx context.Context, store Store, entry string, old, data []byte) (bool, error) {
	now, err := store.Get(ctx, entry)
	if err != nil || !bytes.Equal(now, old) {
		return false, err
	}
	return true, store.Put(ctx, entry, data)
}

// Swap locks a file of the entry's own, since the pipeline holds the directory's.
func (d *Dir) Swap(ctx context.Context, entry string, old, data []byte) (bool, error) {
	lock := flock.New(filepath.Join(d.path, entry+".lock"), flock.SetPermissions(0o640))
	defer lock.Close()
	err := os.MkdirAll(d.path, 0o750)
	if err == nil {
		_, err = lock.TryLockContext(ctx, lockPause)
	}
	if err != nil {
		return false, unusableDir(err)
	}
	return swapLocked(ctx, d, entry, old, data)
}

// Swap locks with Add, which is all that a cache offers.
func (c *Cache) Swap(ctx context.Context, entry string, old, data []byte) (swapped bool, err error) {
	lock := entry + ".lock"
	if err := c.lock(ctx, lock); err != nil {
		return false, err
	}
	swapped, err = swapLocked(ctx, c, entry, old, data)
	return swapped, errors.Join(err, c.Delete(context.WithoutCancel(ctx), lock))
}

// lock times the holder itself, since not every cache lets a key expire.
func (c *Cache) lock(ctx context.Context, entry string) error {
	var holder []byte
	for since := time.Now(); ; {
		err := c.use(ctx, entry, func(cache service.Cache, key string) error { return cache.Add(ctx, key, []byte(rand.Text()), nil) })
		if !errors.Is(err, service.ErrKeyAlreadyExists) {
			return err
		}
		now, err := c.Get(ctx, entry)
		switch {
		case err != nil:
		case !bytes.Equal(now, holder):
			holder, since = now, time.Now()
		case time.Since(since) > staleLock:
			err, since = c.Delete(ctx, entry), time.Now()
		}
		if err := errors.Join(err, failure.Sleep(ctx, lockPause)); err != nil {
			return err
		}
	}
}
