package snapshot

import (
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
)

// spooler stands between a SELECT and the decoder of its rows.
type spooler struct {
	*decoder
	hasRoom func() bool
	// waiting holds rows from the offset next on, each after its length.
	waiting binlog.Spool
	next    int64
	record  []byte
}

var _ server.RowReader = (*spooler)(nil)

func (s *spooler) Row(data []byte) error {
	if s.waiting.Size() == 0 && s.hasRoom() {
		return s.decoder.Row(data)
	}
	s.record = append(binary.LittleEndian.AppendUint32(s.record[:0], uint32(len(data))), data...)
	if _, err := s.waiting.Write(s.record); err != nil {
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
			err = s.take(int(binary.LittleEndian.Uint32(s.record)))
		}
		if err == nil {
			err = s.decoder.Row(s.record)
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
