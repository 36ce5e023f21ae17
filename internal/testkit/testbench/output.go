package testbench

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const scratchBlocks = 2000 // of a MiB

// scratch is written over by every run. Its pages are in place beforehand,
// because getting them from the system can cost more than the work measured.
var scratch = sync.OnceValues(func() (*os.File, error) {
	file, err := memoryFile()
	for i, block := 0, make([]byte, 1<<20); err == nil && i < scratchBlocks; i++ {
		_, err = file.Write(block)
	}
	return file, err
})

// Capture sends a command's output to a file in memory, so that checking it takes
// no CPU from the run. The result reads it line by line, until the next Capture.
func Capture(tb testing.TB, cmd *exec.Cmd) (eachLine func(visit func(line []byte))) {
	tb.Helper()
	file, err := scratch()
	require.NoError(tb, err)
	_, err = file.Seek(0, io.SeekStart)
	require.NoError(tb, err)
	cmd.Stdout = file
	return linesOf(tb, file, io.SeekCurrent)
}

// AppendedFile is a path for the `file` output of a command that CaptureAppended is given.
const AppendedFile = "/dev/stdout"

// CaptureAppended is Capture for a command that opens AppendedFile, and writes at its end.
func CaptureAppended(tb testing.TB, cmd *exec.Cmd) (eachLine func(visit func(line []byte))) {
	tb.Helper()
	file, err := appended()
	require.NoError(tb, err)
	require.NoError(tb, makeRoom(file, scratchBlocks<<20))
	cmd.Stdout = file
	return linesOf(tb, file, io.SeekEnd)
}

var appended = sync.OnceValues(memoryFile)

func linesOf(tb testing.TB, file *os.File, end int) func(visit func(line []byte)) {
	return func(visit func([]byte)) {
		size, err := file.Seek(0, end)
		require.NoError(tb, err)
		lines := bufio.NewScanner(io.NewSectionReader(file, 0, size))
		lines.Buffer(make([]byte, 1<<20), 1<<30)
		for lines.Scan() {
			if len(lines.Bytes()) > 0 {
				visit(lines.Bytes())
			}
		}
		require.NoError(tb, lines.Err())
	}
}
