package testbench

import (
	"os"

	"golang.org/x/sys/unix"
)

func memoryFile() (*os.File, error) {
	descriptor, err := unix.MemfdCreate("stdout", unix.MFD_CLOEXEC)
	return os.NewFile(uintptr(descriptor), "stdout"), err
}

// makeRoom empties a file, and puts pages in place beyond its end.
func makeRoom(file *os.File, size int64) error {
	if err := file.Truncate(0); err != nil {
		return err
	}
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
}
