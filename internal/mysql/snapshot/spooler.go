package snapshot

import (
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
)

// Overflow lets a pass, which cannot be resumed, end its SELECT whatever the sink does.
type Overflow struct {
	// HasRoom reports whether one more Run could be sent without a wait. While it
	// could not, rows go to a spool in SpillPath.
	HasRoom   func() bool
	SpillPath string
}

// spooler stands between a SELECT and the decoder of its rows.
type spooler struct {
	rows    *decoder
	hasRoom func() bool
	// waiting holds rows from the offset next on, each after its length.
	waiting binlog.Spool
	next    int64
	row     []byte
}

var _ server.RowReader = (*spooler)(nil)

func (s *spooler) Columns(types []byte) error { return s.rows.Columns(types) }

func (s *spooler) Row(data []byte) error {
	if s.waiting.Size() == 0 && s.hasRoom() {
		return s.rows.Row(data)
	}
	s.row = append(binary.LittleEndian.AppendUint32(s.row[:0], uint32(len(data))), data...)
	if _, err := s.waiting.Write(s.row); err != nil {
		return err
	}
	return s.sendWaiting(s.hasRoom)
}

// sendWaiting hands over spooled rows for as long as goOn holds.
func (s *spooler) sendWaiting(goOn func() bool) error {
	for s.next < s.waiting.Size() {
		if !goOn() {
			return nil
		}
		err := s.take(4)
		if err == nil {
			err = s.take(int(binary.LittleEndian.Uint32(s.row)))
		}
		if err == nil {
			err = s.rows.Row(s.row)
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
	s.row = slices.Grow(s.row[:0], size)[:size]
	s.next += int64(size)
	return s.waiting.Fill(s.row, s.next-int64(size))
}
