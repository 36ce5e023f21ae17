package snapshot

import (
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
)

// Spill is where the rows of a pass wait, which cannot be resumed, so that its
// SELECT ends whatever the sink does.
type Spill struct {
	Path string
	// HasRoom reports whether one more Run could be sent without a wait.
	HasRoom func() bool
}

// spooler stands between a SELECT and the writer of its rows.
type spooler struct {
	server.RowBuffer
	runs    *runWriter
	hasRoom func() bool
	// admit, if set, is asked before each row.
	admit func() error
	// waiting holds rows from the offset next on, each after its length.
	waiting binlog.Spool
	next    int64
	record  []byte
}

var _ server.RowReader = (*spooler)(nil)

func (s *spooler) Columns(types []byte) error { return s.runs.decoder.Columns(types) }

func (s *spooler) Row(data []byte) error {
	if s.admit != nil {
		if err := s.admit(); err != nil {
			return err
		}
	}
	if s.waiting.Size() == 0 && s.hasRoom() {
		return s.runs.add(data)
	}
	s.record = append(binary.LittleEndian.AppendUint32(s.record[:0], uint32(len(data))), data...)
	if _, err := s.waiting.Write(s.record); err != nil {
		return err
	}
	return s.sendWaiting(s.hasRoom)
}

// sendWaiting hands over spooled rows for as long as goOn holds.
func (s *spooler) sendWaiting(goOn func() bool) error {
	const lengthBytes = 4
	for s.next < s.waiting.Size() {
		if !goOn() {
			return nil
		}
		err := s.take(lengthBytes)
		if err == nil {
			err = s.take(int(binary.LittleEndian.Uint32(s.record)))
		}
		if err == nil {
			err = s.runs.add(s.record)
		}
		if err != nil {
			return err
		}
	}
	s.waiting.Reset()
	s.next = 0
	return nil
}

func (s *spooler) take(size int) error {
	s.record = slices.Grow(s.record[:0], size)[:size]
	s.next += int64(size)
	return s.waiting.Fill(s.record, s.next-int64(size))
}
