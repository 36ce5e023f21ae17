//go:build !linux

package testbench

import (
	"errors"
	"os"
)

func memoryFile() (*os.File, error) { return nil, errors.New("the benchmarks need Linux") }

func makeRoom(file *os.File, _ int64) error { return file.Truncate(0) }
