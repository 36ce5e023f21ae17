package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sluice/sluice/internal/failure"
)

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
