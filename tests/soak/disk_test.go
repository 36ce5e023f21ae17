package soak_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// disk is a small file system under the default checkpoint directory.
type disk struct {
	t      *testing.T
	filler string
}

// mountDisk returns nil where mounting is not allowed.
func mountDisk(t *testing.T, workingDir string) *disk {
	dir := filepath.Join(workingDir, "sluice-state")
	require.NoError(t, os.Mkdir(dir, 0o750))
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", dir).CombinedOutput(); err != nil {
		t.Logf("The full disk is left out, as no tmpfs can be mounted: %v: %s", err, out)
		return nil
	}
	t.Cleanup(func() {
		out, err := exec.Command("umount", dir).CombinedOutput()
		assert.NoError(t, err, "%s", out)
	})
	return &disk{t, filepath.Join(dir, "filler")}
}

func (d *disk) fill() {
	file, err := os.OpenFile(d.filler, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	require.NoError(d.t, err)
	defer file.Close()
	for block := make([]byte, 64<<10); err == nil; {
		_, err = file.Write(block)
	}
	require.ErrorIs(d.t, err, syscall.ENOSPC)
}

func (d *disk) free() { require.NoError(d.t, os.Remove(d.filler)) }
