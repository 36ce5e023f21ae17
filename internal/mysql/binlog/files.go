package binlog

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/internal/failure"
)

const (
	fileMagic      = "\xfebin"
	encryptedMagic = "\xfdbin"
)

// files is the stream of binlog files, one after another.
type files struct {
	framer
	paths  []string // those not yet opened
	file   *os.File
	reader *bufio.Reader
	// resumeAt is where to go on in the first file, after its format event.
	resumeAt uint64
	// closed is set by an event that ends a file.
	closed bool
}

var _ Stream = (*files)(nil)

// OpenFiles streams paths from a position, which names a file by its base name.
func OpenFiles(paths []string, from Position) (Stream, error) {
	first := slices.IndexFunc(paths, func(path string) bool { return from.File == "" || filepath.Base(path) == from.File })
	if first < 0 {
		return nil, failure.Stopf("the position %s is in none of the listed files", from).
			WithFix("add %s to files, or move the position with `connect checkpoint set`", from.File)
	}
	f := &files{paths: paths[first:], resumeAt: from.Offset, reader: bufio.NewReaderSize(nil, 256<<10)}
	return f, f.openNext()
}

func (f *files) openNext() (err error) {
	path := f.paths[0]
	previous := FileNumber(f.position.File)
	if number := FileNumber(path); previous != 0 && number != 0 && number != previous+1 {
		return failure.Stopf("%s does not follow %s, so changes would be missing or out of order", filepath.Base(path), f.position.File).
			WithFix("list every file between them, oldest first")
	}
	f.file, err = os.Open(path)
	if err != nil {
		return failure.Stopf("opening a binlog file: %w", err).WithFix("correct the path in files")
	}
	f.reader.Reset(f.file)
	f.paths, f.closed, f.format = f.paths[1:], false, Format{}
	f.position = Position{File: filepath.Base(path), Offset: FirstOffset}
	magic := make([]byte, len(fileMagic))
	_, _ = io.ReadFull(f.reader, magic) // a short file fails the comparison
	switch string(magic) {
	case fileMagic:
		return nil
	case encryptedMagic:
		err = f.encrypted()
	default:
		err = failure.Stopf("%s is not a binlog file", path).
			WithFix("list the server's own files, or those of `mysqlbinlog --raw`, uncompressed and not turned into text")
	}
	f.Close()
	return err
}

func (f *files) encrypted() error {
	return failure.Stopf("%s is encrypted", f.position.File).WithFix("read it through the server, with dsn")
}

// truncated is the stop for a file that ends early.
func truncated(at Position, where string) error {
	return failure.Stopf("the binlog file is truncated: it ends %s, after %s", where, at).
		WithFix("copy the file again, whole; if the server is still writing it, run FLUSH BINARY LOGS first")
}

func (f *files) Next() (*Event, error) {
	for f.file != nil {
		if _, err := f.reader.Peek(1); !errors.Is(err, io.EOF) {
			return f.read()
		}
		// A server clears inUse when it closes the file with a last event.
		if !f.closed && !f.format.inUse {
			return nil, truncated(f.position, "without its closing event")
		}
		f.Close()
		if len(f.paths) > 0 {
			if err := f.openNext(); err != nil {
				return nil, err
			}
		}
	}
	return nil, io.EOF
}

func (f *files) read() (*Event, error) {
	event, err := f.readEvent(f.reader)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, truncated(f.position, "inside an event")
	case failure.IsClassified(err):
		return nil, err
	case err != nil:
		return nil, failure.Stopf("reading a binlog file: %w", err)
	case f.position.Offset == FirstOffset && event.Type != replication.FORMAT_DESCRIPTION_EVENT:
		return nil, Damaged(f.position, "the first event is not a format event")
	}
	event.Offset = f.position.Offset
	f.position.Offset += uint64(f.claimedSize())
	switch event.Type {
	case replication.FORMAT_DESCRIPTION_EVENT:
		return event, f.resume()
	case replication.ROTATE_EVENT, replication.STOP_EVENT:
		// The position stays before it, so that a later run sees it too.
		f.closed, f.position.Offset = true, event.Offset
	case replication.MARIADB_START_ENCRYPTION_EVENT:
		return nil, f.encrypted()
	}
	return event, nil
}

func (f *files) resume() error {
	offset := f.resumeAt
	f.resumeAt = 0
	if offset <= f.position.Offset {
		return nil
	}
	size, err := f.file.Seek(0, io.SeekEnd)
	if err == nil && offset > uint64(size) {
		return truncated(Position{f.position.File, uint64(size)}, fmt.Sprintf("before the stored offset %d", offset))
	}
	if err == nil {
		_, err = f.file.Seek(int64(offset), io.SeekStart)
	}
	f.position.Offset = offset
	f.reader.Reset(f.file)
	return err
}

func (f *files) Close() {
	_ = f.file.Close() // it was only read, and may be nil
	f.file = nil
}
