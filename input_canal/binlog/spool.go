package binlog

import (
	"bytes"
	"io"
	"os"

	"github.com/sluice/sluice/internal/failure"
)

// spoolMemory is how much a spool holds before it moves to disk.
const spoolMemory = 4 << 20

// spool holds bytes whose number has no limit: in memory while they are few,
// and then in a file that has no name, so a crash leaves nothing behind.
type spool struct {
	dir     string
	file    *os.File
	written int64
	tail    []byte // follows what is in the file
}

func (s *spool) Write(data []byte) (int, error) {
	if len(s.tail)+len(data) <= spoolMemory {
		s.tail = append(s.tail, data...)
		return len(data), nil
	}
	if err := s.spill(s.tail, data); err != nil {
		return 0, failure.Retryf("holding a large transaction on disk: %w", err).
			WithFix("make room there, or set spill_path to a directory with room for the largest transaction")
	}
	s.tail = s.tail[:0]
	return len(data), nil
}

func (s *spool) spill(pieces ...[]byte) (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, "spill"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	for _, piece := range pieces {
		if _, err := s.file.Write(piece); err != nil {
			return err
		}
		s.written += int64(len(piece))
	}
	return nil
}

func (s *spool) size() int64 { return s.written + int64(len(s.tail)) }

func (s *spool) reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.tail)
	}
	return io.MultiReader(io.NewSectionReader(s.file, 0, s.written), bytes.NewReader(s.tail))
}

func (s *spool) reset() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed
	}
	s.file, s.written, s.tail = nil, 0, s.tail[:0]
}
