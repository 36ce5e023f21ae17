package snapshot

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
)

// A change can be applied to a row with a key whether or not the SELECT saw it. With no key it
// cannot, since equal rows differ only in their number. And MySQL does not tell exactly which
// commits a transaction sees: on a busy server, a few are always in doubt.
//
// But those few touch only a few rows, and the view is exact for all others. So a search holds
// two views, whose doubtful changes have no row in common. The later one gives the table, less
// its doubtful rows. The earlier one, the anchor, counts those, and the stream tells what has
// become of them since.

// A search takes at least searchTries views, and goes on for searchTime. DDL on the table waits meanwhile.
const (
	searchTries = 4
	searchTime  = 500 * time.Millisecond
)

// view is an open transaction.
type view struct {
	conn *server.Conn
	// These index the tally. The view sees the changes before from, and none from to on.
	// floor is where the stream stood before it was opened.
	floor, from, to int
}

func (v *view) doubts() int { return v.to - v.from }

// search looks for views that tell a table's rows at the stream's position.
type search struct {
	*Reader
	table *Table
	conns []*server.Conn
}

// find leaves the stream where found is exact, with the help of anchor if that is not nil.
// found is nil if the time is up.
func (s *search) find() (found, anchor *view, err error) {
	deadline := time.Now().Add(searchTime)
	for try := 0; try < searchTries || time.Now().Before(deadline); try++ {
		conn := s.conns[0]
		if anchor != nil && anchor.conn == conn {
			conn = s.conns[1]
		}
		next, err := s.open(conn, anchor)
		switch {
		case err != nil:
			return nil, nil, err
		case next.doubts() == 0:
			return next, nil, nil
		case len(s.conns) == 1:
		case anchor == nil || !s.tally.isKnownFrom(anchor.from):
			anchor = next
		case !s.tally.shareARow(anchor, next):
			return next, anchor, nil
		case next.doubts() <= anchor.doubts():
			anchor = next
		}
	}
	return nil, nil, nil
}

// open has the stream read past all that the new view may see.
func (s *search) open(conn *server.Conn, anchor *view) (*view, error) {
	if err := s.currentFloor().await(s.ctx, conn); err != nil {
		return nil, err
	}
	xaCommits, err := conn.AwaitXACommits(s.ctx)
	if err != nil {
		return nil, err
	}
	bounds, err := s.openBeside(conn, anchor)
	if err != nil {
		return nil, err
	}
	if now, err := conn.XACommits(); err != nil {
		return nil, err
	} else if now != xaCommits {
		bounds.Unsure = math.MaxInt
	}
	floor := len(s.tally.changes)
	if err := s.readTo(bounds.To); err != nil {
		return nil, err
	}
	return &view{conn: conn, floor: floor, from: s.tally.firstInDoubt(floor, bounds), to: len(s.tally.changes)}, nil
}

func (s *search) openBeside(conn *server.Conn, anchor *view) (bounds server.View, err error) {
	open := func() (err error) {
		bounds, err = conn.OpenView(s.table.definition.Name)
		return err
	}
	if anchor == nil {
		err = open()
		bounds.To = bounds.Held // so that the stream meets any DDL, which an anchor would have held off
	} else {
		err = withinStall(open, anchor.conn) // it queues behind DDL that waits for the anchor
	}
	return bounds, err
}

// readTo may wait for a sink, or for the very DDL that waits for the views.
func (s *search) readTo(end binlog.Position) error {
	err := withinStall(func() error { return s.stream.ReadTo(end) }, s.conns...)
	if err == nil && !s.IsDescribed() {
		return ErrInterrupted
	}
	return err
}

// withinStall cuts the connections off if work takes longer than MaxStall.
func withinStall(work func() error, conns ...*server.Conn) error {
	timer := time.AfterFunc(MaxStall, func() {
		for _, conn := range conns {
			conn.Abort()
		}
	})
	err := work()
	if isInTime := timer.Stop(); !isInTime {
		return ErrInterrupted
	}
	return err
}

// closeViews ends the transactions of all connections but kept, which may be nil.
func (s *search) closeViews(kept *server.Conn) error {
	for _, conn := range s.conns {
		if conn == kept {
			continue
		}
		if _, err := conn.Query("COMMIT"); err != nil {
			return err
		}
	}
	return nil
}
