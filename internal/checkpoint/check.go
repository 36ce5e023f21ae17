package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sluice/sluice/internal/failure"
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

// envRequireMount is set in the image. Any value but "" turns the check on.
const envRequireMount = "SLUICE_REQUIRE_MOUNT"

// RequireLasting refuses, in the image, a directory that goes with the
// container: the next one would take the lost position for a first start.
func (c Config) RequireLasting() error {
	if c.Cache != "" || os.Getenv(envRequireMount) == "" {
		return nil
	}
	dir, err := nearestExisting(c.Path)
	if err != nil {
		return unusableDir(err)
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return unusableDir(err)
	}
	if storage := fleetingStorage(dir, mounts); storage != "" {
		return failure.Stopf("the checkpoint directory %s is in %s, so the next container would lose the position and skip changes", c.Path, storage).
			WithFix("mount a volume that holds it, as in `docker run -v sluice-data:/data`, or set checkpoint.cache to a redis_checkpoint cache. "+
				"For a trial run, set %s to nothing", envRequireMount)
	}
	return nil
}

// nearestExisting returns the real path of dir, or of the parent that it would be made in.
func nearestExisting(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nearestExisting(filepath.Dir(dir))
	}
	return resolved, err
}

// fleetingStorage names what holds dir, or returns "" if that is a volume.
func fleetingStorage(dir string, mounts []*mountinfo.Info) string {
	holder := &mountinfo.Info{Mountpoint: "/"}
	for _, mount := range mounts {
		// A later mount hides the earlier ones at and below its path.
		if strings.HasPrefix(dir+"/", mount.Mountpoint+"/") {
			holder = mount
		}
	}
	switch {
	case holder.Mountpoint == "/":
		return "the container's own file system"
	case holder.FSType == "tmpfs" || holder.FSType == "ramfs":
		return "memory"
	case strings.Contains(holder.Root, "/kubernetes.io~empty-dir/"):
		return "an emptyDir volume"
	}
	return ""
}
