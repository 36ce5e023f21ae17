package binlog

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/sluice/sluice/internal/failure"
)

const (
	// spoolMemory is how much a spool holds before it moves to disk.
	spoolMemory = 4 << 20
	// spoolBuffer is how much is written or read at once from then on.
	spoolBuffer = 256 << 10
)

// ErrSpill marks a failure of the disk under a Spool.
var ErrSpill = errors.New("holding on disk what does not fit in memory")

func spillFailed(cause error) error {
	return failure.Retryf("%w: %w", ErrSpill, cause).WithFix("make room there, or set spill_path to a directory with more")
}

// Spool holds bytes whose number has no limit: in memory while they are few,
// and then in a file that has no name, so a crash leaves nothing behind.
type Spool struct {
	// Dir is where the file goes. Empty is the system's temporary directory.
	Dir  string
	file *os.File
	// The file has written bytes from start, which is 0 except in a section.
	start, written int64
	tail           []byte // follows what is in the file
	// admits, if set, is asked before more bytes go to the disk.
	admits func(size int64) bool
}

func (s *Spool) Write(data []byte) (int, error) {
	if size := len(s.tail) + len(data); size <= spoolBuffer || size <= spoolMemory && s.file == nil {
		s.tail = append(s.tail, data...)
		return len(data), nil
	}
	if s.admits != nil && !s.admits(int64(len(s.tail)+len(data))) {
		return 0, spillFailed(ErrNoRoom)
	}
	if err := s.spill(s.tail, data); err != nil {
		return 0, err
	}
	s.tail = s.tail[:0]
	return len(data), nil
}

func (s *Spool) spill(pieces ...[]byte) (err error) {
	if s.file == nil {
		s.file, err = os.CreateTemp(s.Dir, "spill")
		if err == nil {
			err = os.Remove(s.file.Name())
		}
		if err != nil {
			return spillFailed(err)
		}
	}
	for _, piece := range pieces {
		if _, err := s.file.WriteAt(piece, s.written); err != nil {
			return spillFailed(err)
		}
		s.written += int64(len(piece))
	}
	return nil
}

// Size is the number of bytes held.
func (s *Spool) Size() int64 { return s.written + int64(len(s.tail)) }

// section is a part that can only be read, and only until s is changed.
func (s *Spool) section(offset, size int64) Spool {
	if size == 0 {
		return Spool{} // wherever it was
	}
	part := Spool{tail: s.tail[max(offset-s.written, 0):max(offset+size-s.written, 0)]}
	if offset < s.written {
		part.file, part.start, part.written = s.file, s.start+offset, size-int64(len(part.tail))
	}
	return part
}

func (s *Spool) reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.tail)
	}
	return io.MultiReader(io.NewSectionReader(s.file, s.start, s.written), bytes.NewReader(s.tail))
}

// Fill reads len(into) of the bytes held, from an offset.
func (s *Spool) Fill(into []byte, offset int64) error {
	part := s.section(offset, int64(len(into)))
	copy(into[part.written:], part.tail)
	if part.file != nil {
		if _, err := part.file.ReadAt(into[:part.written], part.start); err != nil {
			return spillFailed(err)
		}
	}
	return nil
}

// add appends all that other holds.
func (s *Spool) add(other Spool) error {
	if other.file == nil {
		_, err := s.Write(other.tail)
		return err
	}
	_, err := io.Copy(s, other.reader())
	return err
}

// truncate keeps the first size bytes.
func (s *Spool) truncate(size int64) {
	s.written = min(s.written, size)
	s.tail = s.tail[:size-s.written]
}

// Reset empties the spool, and frees its disk.
func (s *Spool) Reset() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed
	}
	s.file, s.written, s.tail = nil, 0, s.tail[:0]
}
