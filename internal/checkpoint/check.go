package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Check reports whether Open could work, and changes nothing.
func (c Config) Check(ctx context.Context) error {
	if err := c.RequireLasting(); err != nil {
		return err
	}
	if c.Cache == "" {
		if err := CheckWritable(c.Path); err != nil {
			return unusableDir(err)
		}
	}
	store, err := c.View(ctx)
	if err != nil {
		return err
	}
	if _, err := store.Get(ctx, Position); err != nil {
		return err
	}
	_, _, err = c.vet(ctx, store)
	return err
}

// CheckWritable reports whether files could be made in a directory, which need
// not exist yet.
func CheckWritable(dir string) error {
	info, err := os.Stat(dir)
	switch parent := filepath.Dir(dir); {
	case errors.Is(err, fs.ErrNotExist) && parent != dir:
		return CheckWritable(parent)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory", dir)
	}
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("%s cannot be written: %w", dir, err)
	}
	return nil
}
