package snapshot

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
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

// Pass reads all of a table that has no key to walk by, in one transaction. Changes
// cannot be applied to such rows, so with mustBeQuiet it returns ErrBusy if there are any.
func (r *Reader) Pass(mustBeQuiet bool, to Output, spill Spill) error {
	t := r.tables[0].table
	var runs *runWriter
	spooled := &spooler{hasRoom: spill.HasRoom, waiting: binlog.Spool{Dir: spill.Path}}
	defer spooled.waiting.Reset()
	err := r.pool.Use(r.ctx, func(conn *server.Conn) error {
		isQuiet, err := r.beginPass(conn, t, mustBeQuiet)
		if err == nil && isQuiet {
			runs = r.newRunWriter(t, nil, r.origin(), new(change.Batch), to)
			spooled.runs = runs
			err = conn.Select(t.all(), spooled)
		}
		if err == nil {
			_, err = conn.Query("COMMIT")
		}
		return err
	})
	if err != nil || runs == nil {
		return cmp.Or(err, ErrBusy)
	}
	if err := spooled.sendWaiting(func() bool { return true }); err != nil {
		return err
	}
	return runs.flush()
}

// beginPass starts a transaction, whose SELECTs see the table as it is now.
func (r *Reader) beginPass(conn *server.Conn, t *Table, mustBeQuiet bool) (isQuiet bool, err error) {
	if err := r.currentFloor().await(r.ctx, conn); err != nil {
		return false, err
	}
	if _, err := conn.Query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"); err != nil {
		return false, err
	}
	if _, err := conn.Query(t.all() + " LIMIT 0"); err != nil { // holds off DDL until the end
		return false, err
	}
	described, err := describe(conn, r.dialect, t.definition.Name)
	if err != nil {
		return false, err
	}
	switch now, err := described.table(t.definition.Name); {
	case err != nil:
		return false, err
	case now == nil || now.Signature != t.Signature:
		return false, ErrChanged
	}
	if err := t.fit(conn); err != nil || !mustBeQuiet {
		return true, err
	}
	end, err := conn.End()
	if err != nil {
		return false, err
	}
	// The stream may wait for a sink, or for the very DDL that waits for this transaction.
	before, timer := r.changes, time.AfterFunc(MaxStall, conn.Abort)
	err = r.stream.ReadTo(end)
	if isInTime := timer.Stop(); !isInTime || err == nil && !r.IsDescribed() {
		return false, ErrInterrupted
	}
	return r.changes == before, err
}

// spooler stands between a SELECT and the writer of its rows.
type spooler struct {
	server.RowBuffer
	runs    *runWriter
	hasRoom func() bool
	// waiting holds rows from the offset next on, each after its length.
	waiting binlog.Spool
	next    int64
	record  []byte
}

var _ server.RowReader = (*spooler)(nil)

func (s *spooler) Columns(types []byte) error { return s.runs.decoder.Columns(types) }

func (s *spooler) Row(data []byte) error {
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
