// Package appendfile appends records to a file so that one which was cut short,
// by a full disk or a kill, never spoils the next.
package appendfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"syscall"
)

// flushAt is the size from which a write is worth its system call.
const flushAt = 64 << 10

// Writer appends records, each ended by a delimiter, which may be empty.
type Writer struct {
	file      *os.File
	delimiter []byte
	isRegular bool
	// isTorn is set while the file may end inside a record.
	isTorn bool
	buffer []byte
}

// New appends to a file that is open already, such as the standard output.
func New(file *os.File, delimiter string) *Writer {
	info, err := file.Stat()
	return &Writer{file: file, delimiter: []byte(delimiter), isRegular: err == nil && info.Mode().IsRegular()}
}

// Open makes the file and its directory if need be. flag is os.O_APPEND or os.O_TRUNC.
func Open(path, delimiter string, flag int, mode fs.FileMode) (*Writer, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|flag, mode)
	if err != nil {
		return nil, err
	}
	w := New(file, delimiter)
	if size, err := file.Seek(0, io.SeekEnd); err == nil && size > 0 && w.isRegular {
		last := make([]byte, len(delimiter))
		_, err = file.ReadAt(last, size-int64(len(last)))
		w.isTorn = err != nil || string(last) != delimiter
	}
	return w, nil
}

// IsRegular tells a file on a disk from a pipe or a device.
func (w *Writer) IsRegular() bool { return w.isRegular }

// WritesLines reports whether the delimiter is a newline, so that whole lines may be given as one record.
func (w *Writer) WritesLines() bool { return string(w.delimiter) == "\n" }

// Append writes records in order. After a failure the file holds some first ones, whole.
func (w *Writer) Append(records iter.Seq[[]byte]) (err error) {
	for record := range records {
		var end []byte
		if !bytes.HasSuffix(record, w.delimiter) {
			end = w.delimiter
		}
		if len(record) >= flushAt { // too large to be worth copying
			err = w.flush(record, end)
		} else {
			w.buffer = append(append(w.buffer, record...), end...)
		}
		if len(w.buffer) >= flushAt {
			err = w.flush()
		}
		if err != nil {
			return err
		}
	}
	return w.flush()
}

// flush writes the buffer and then more, which together are whole records.
func (w *Writer) flush(more ...[]byte) error {
	parts := append([][]byte{nil, w.buffer}, more...)
	if w.isTorn {
		parts[0] = w.delimiter
	}
	w.buffer = w.buffer[:0]
	written := 0
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		n, err := w.file.Write(part)
		written += n
		if err != nil {
			if written > 0 && !w.takeBack(int64(written)) {
				w.isTorn = true
			}
			return err
		}
	}
	w.isTorn = false
	return nil
}

// takeBack leaves the file alone if another process has appended to it since.
func (w *Writer) takeBack(count int64) bool {
	end, seekErr := w.file.Seek(0, io.SeekCurrent)
	info, statErr := w.file.Stat()
	if !w.isRegular || seekErr != nil || statErr != nil || info.Size() != end || w.file.Truncate(end-count) != nil {
		return false
	}
	_, err := w.file.Seek(end-count, io.SeekStart)
	return err == nil
}

// Close closes the file.
func (w *Writer) Close() error { return w.file.Close() }

// Path is a file or a directory that has been written to.
type Path string

// Sync puts it on the disk. It is no failure if that cannot be asked for: it may have
// been moved away, be closed to reading, or be on a file system that has no such call.
func (p Path) Sync() error {
	file, err := os.Open(string(p))
	if err == nil {
		defer file.Close()
		err = file.Sync()
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
