package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

// Dir is a Store with a file for each entry.
type Dir struct {
	path string
	lock *flock.Flock
}

// ViewDir opens a directory without creating or locking it.
func ViewDir(path string) *Dir { return &Dir{path: path} }

// OpenDir creates the directory and locks it against any other user.
func OpenDir(path string) (*Dir, error) {
	lock := flock.New(filepath.Join(path, "lock"))
	locked, err := false, os.MkdirAll(path, 0o750)
	if err == nil {
		locked, err = lock.TryLock()
	}
	if err != nil {
		return nil, unusableDir(err)
	}
	if !locked {
		return nil, failure.Stopf("the checkpoint in %s is %w", path, standby.ErrInUse).
			WithFix("stop that pipeline first, or give this input its own label or checkpoint.path")
	}
	removeUnfinished(path)
	return &Dir{path: path, lock: lock}, nil
}

// removeUnfinished deletes what kills in WriteFile have left: files named with a
// dot, the target's name and a long random number. One that stays does no harm.
func removeUnfinished(path string) {
	files, _ := os.ReadDir(path)
	for _, file := range files {
		rest, isHidden := strings.CutPrefix(file.Name(), ".")
		if isHidden && slices.ContainsFunc(files, func(target fs.DirEntry) bool {
			number, isOfTarget := strings.CutPrefix(rest, target.Name())
			return isOfTarget && len(number) >= 10 && strings.Trim(number, "0123456789") == ""
		}) {
			_ = os.Remove(filepath.Join(path, file.Name()))
		}
	}
}

func unusableDir(cause error) error {
	return failure.Stopf("the checkpoint directory cannot be used: %w", cause).
		WithFix("set checkpoint.path to a directory that this user can write and that outlives the process")
}

// Describe returns the entry's file.
func (d *Dir) Describe(entry string) string { return filepath.Join(d.path, entry+".json") }

// Get reads an entry.
func (d *Dir) Get(_ context.Context, entry string) ([]byte, error) {
	data, err := os.ReadFile(d.Describe(entry))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, failure.Stopf("reading the checkpoint: %w", err).WithFix("let this user read that file")
	}
	return data, nil
}

// Put writes an entry so that it survives a power cut.
func (d *Dir) Put(_ context.Context, entry string, data []byte) error {
	if err := WriteFile(d.Describe(entry), data); err != nil {
		return failure.Retryf("writing the checkpoint: %w", err).WithFix("make sure that %s is writable and its disk has room", d.path)
	}
	return nil
}

// WriteFile replaces a file atomically and durably, and makes its directory if need be.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	if err := renameio.WriteFile(path, data, 0o640, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// Delete removes an entry, if it exists.
func (d *Dir) Delete(_ context.Context, entry string) error { return os.RemoveAll(d.Describe(entry)) }

// Close releases the lock.
func (d *Dir) Close() error {
	if d.lock == nil {
		return nil
	}
	return d.lock.Close()
}
