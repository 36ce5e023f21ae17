package snapshot

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/server"
)

// MaxStall is how long others may hold up a read's transaction, which DDL waits for.
const MaxStall = time.Second

var (
	// ErrInterrupted means that a read met DDL, or was held up, and may be tried again.
	ErrInterrupted = errors.New("the read was interrupted")
	// ErrBusy means that the table changed just as a pass began.
	ErrBusy = errors.New("the table is being changed")
)

// Stream is the binlog that a Reader's rows must agree with.
type Stream interface {
	// CatchUp asks conn where the binlog ends, and reads to there. It shows the table's
	// changes to Reader.Observe, and calls Reader.Spoil for DDL on it. If it fails to
	// read, so must every later call: a Reader may report ErrInterrupted instead.
	CatchUp(conn *server.Conn) error
	// Position is how far it has read.
	Position() binlog.Position
}

// Reader gives a table's rows as they are at a position of a Stream, and takes no
// lock. It starts a transaction, asks where the binlog ends, and has the stream read
// to there. It then selects the rows, and applies to them what the stream has just
// read. A SELECT must already see all that the stream had read before.
//
// After any error but ErrBusy, call Close.
type Reader struct {
	Conn   *server.Conn
	Stream Stream

	window window
	// stallLeft is what the open transaction has left of MaxStall.
	stallLeft time.Duration
	batch     change.Batch
	observed  change.Batch
}

// Close disconnects, which ends a transaction even in the middle of a result.
func (r *Reader) Close() {
	if r.Conn != nil {
		r.Conn.Close()
		r.Conn = nil
	}
}

// Observe takes each change to the table, between reads too. If the change gives a
// row a new key without giving all its columns, it returns that key: the row may
// have moved out of what is still to be read.
func (r *Reader) Observe(c rows.Change) (incomplete string) {
	isKept := r.window.isOpen && !r.window.isSpoiled
	if !isKept && (c.Op != change.Update || !c.After.IsPartial()) {
		return ""
	}
	r.observed.SetOrigin(change.Origin{})
	r.observed.AddRow(c.Op, c.Before, c.After, 0)
	events := r.observed.Take()
	if isKept {
		r.window.add(c, &events)
	}
	if events.Len() == 2 && c.After.IsPartial() {
		return string(events.Key(1))
	}
	return ""
}

// Spoil interrupts the read for which the stream is catching up, if there is one.
func (r *Reader) Spoil() { r.window.isSpoiled = true }

// CatchUp has the stream read to the binlog's present end. It returns ErrInterrupted
// if Spoil is called meanwhile.
func (r *Reader) CatchUp() error {
	r.window = window{isOpen: true, edits: map[string]*edit{}}
	err := r.Stream.CatchUp(r.Conn)
	r.window.isOpen = false
	if err == nil && r.window.isSpoiled {
		return ErrInterrupted
	}
	return err
}

// begin starts a transaction, whose SELECTs see the table as it is now.
func (r *Reader) begin(t *Table) error {
	r.window, r.stallLeft = window{}, MaxStall
	if _, err := r.Conn.Query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"); err != nil {
		return err
	}
	_, err := r.Conn.Query(t.all() + " LIMIT 0") // holds off DDL until the end
	return err
}

func (r *Reader) selectAndCommit(sql string, to server.RowReader) error {
	if err := r.Conn.Select(sql, to); err != nil {
		return err
	}
	_, err := r.Conn.Query("COMMIT")
	return err
}

// stall runs work that may wait for a sink, or for the very DDL that waits for the
// open transaction. It cuts the connection when the transaction has stalled too long.
func (r *Reader) stall(work func() error) error {
	started, timer := time.Now(), time.AfterFunc(r.stallLeft, r.Conn.Abort)
	err := work()
	r.stallLeft -= time.Since(started)
	if !timer.Stop() {
		return ErrInterrupted
	}
	return err
}

// Chunk reads the rows of a query from Table.Range or Table.Matching.
func (r *Reader) Chunk(t *Table, sql string, to Output) error {
	if err := r.begin(t); err != nil {
		return err
	}
	if err := r.stall(r.CatchUp); err != nil {
		return err
	}
	runs := r.newRunWriter(t, to)
	runs.to.Send = func(run Run) error { return r.stall(func() error { return to.Send(run) }) }
	if err := r.selectAndCommit(sql, runs.decoder); err != nil {
		return err
	}
	runs.to.Send = to.Send
	return runs.flush()
}

// Pass reads all of a table that has no key to walk by, in one transaction. Changes
// cannot be applied to such rows, so with mustBeQuiet it returns ErrBusy if there are any.
func (r *Reader) Pass(t *Table, mustBeQuiet bool, to Output) error {
	if err := r.beginPass(t, mustBeQuiet); err != nil {
		return err
	}
	runs := r.newRunWriter(t, to)
	spooled := &spooler{decoder: runs.decoder, hasRoom: to.HasRoom, waiting: binlog.Spool{Dir: to.SpillPath}}
	defer spooled.waiting.Reset()
	if err := r.selectAndCommit(t.all(), spooled); err != nil {
		return err
	}
	if err := spooled.sendWaiting(func() bool { return true }); err != nil {
		return err
	}
	return runs.flush()
}

func (r *Reader) beginPass(t *Table, mustBeQuiet bool) error {
	if err := r.begin(t); err != nil {
		return err
	}
	switch now, err := Describe(r.Conn, t.dialect, t.definition.Name); {
	case err != nil:
		return err
	case now == nil || now.Signature != t.Signature:
		return ErrChanged
	case !mustBeQuiet:
		return nil
	}
	if err := r.stall(r.CatchUp); err != nil || len(r.window.edits) == 0 {
		return err
	}
	_, err := r.Conn.Query("COMMIT")
	return cmp.Or(err, ErrBusy)
}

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
