package checkpoint

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/require"
)

func TestOnlyAVolumeOutlivesTheContainer(t *testing.T) {
	mounts := []*mountinfo.Info{
		{Mountpoint: "/", FSType: "overlay"},
		{Mountpoint: "/data", FSType: "ext4", Root: "/var/lib/docker/volumes/sluice/_data"},
		{Mountpoint: "/data/scratch", FSType: "tmpfs"},
		{Mountpoint: "/etc/sluice/config.yaml", FSType: "ext4"},
		{Mountpoint: "/pod", FSType: "xfs", Root: "/var/lib/kubelet/pods/1/volumes/kubernetes.io~empty-dir/state"},
	}
	for dir, want := range map[string]string{
		"/data":               "",
		"/data/sluice-state":  "",
		"/data/scratch/state": "memory",
		"/database":           "the container's own file system",
		"/etc/sluice":         "the container's own file system",
		"/":                   "the container's own file system",
		"/pod/state":          "an emptyDir volume",
	} {
		require.Equal(t, want, fleetingStorage(dir, mounts), dir)
	}
}

func TestALinkCountsAsWhereItLeads(t *testing.T) {
	target, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(target, link))
	dir, err := nearestExisting(filepath.Join(link, "not", "yet"))
	require.NoError(t, err)
	require.Equal(t, target, dir)
}
