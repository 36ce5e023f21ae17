//go:build !linux

package testbench

import (
	"errors"
	"os"
)

func memoryFile() (*os.File, error) { return nil, errors.New("the benchmarks need Linux") }
