package testbench

import (
	"os"

	"golang.org/x/sys/unix"
)

func memoryFile() (*os.File, error) {
	descriptor, err := unix.MemfdCreate("stdout", unix.MFD_CLOEXEC)
	return os.NewFile(uintptr(descriptor), "stdout"), err
}
