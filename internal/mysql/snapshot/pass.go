package snapshot

import (
	"sync"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
)

// pass is one reading of a whole table.
type pass struct {
	search
	spooled *spooler
	// settled stands for the rows that the SELECT cannot vouch for.
	settled countedRows
}

// Pass reads all of a table that has no key to walk by, in one transaction. The stream may read on
// before the first Run, but not after it. With isExact, the rows are the table's at that position,
// or else it sends none and returns ErrBusy. Without, they may show later changes too.
func (r *Reader) Pass(isExact bool, to Output, spill Spill) error {
	t := r.tables[0].table
	runs := r.newRunWriter(t, nil, r.origin(), new(change.Batch), to)
	p := &pass{search: search{Reader: r, table: t}, spooled: &spooler{runs: runs, hasRoom: spill.HasRoom, waiting: binlog.Spool{Dir: spill.Path}}}
	defer p.spooled.waiting.Reset()
	r.tally = &tally{table: t}
	defer func() { r.tally = nil }()
	err := r.pool.Use(r.ctx, func(conn *server.Conn) error {
		p.conns = []*server.Conn{conn}
		if isExact {
			return p.readExactly(conn)
		}
		return p.readAtLeast(conn)
	})
	if err == nil {
		err = p.spooled.sendWaiting(func() bool { return true })
	}
	if err == nil {
		err = runs.addCounted(p.settled)
	}
	if err != nil {
		return err
	}
	return runs.flush()
}

// readAtLeast gives rows that show all that the stream has read.
func (p *pass) readAtLeast(conn *server.Conn) error {
	if err := p.currentFloor().await(p.ctx, conn); err != nil {
		return err
	}
	if _, err := conn.OpenView(p.table.definition.Name); err != nil {
		return err
	}
	return p.selectAll(conn)
}

func (p *pass) readExactly(conn *server.Conn) error {
	hasViews, err := conn.HasViews(p.table.definition.Name)
	if err != nil {
		return err
	}
	if !hasViews {
		return p.withSecond(p.readIfQuiet)
	}
	// Most tables are quiet enough for one connection.
	switch first, err := p.open(conn, nil); {
	case err != nil:
		return err
	case first.doubts() == 0:
		return p.selectAll(conn)
	}
	if err := p.closeViews(nil); err != nil {
		return err
	}
	return p.withSecond(p.readWhileBusy)
}

// withSecond adds a connection for work, if there is one to be had.
func (p *pass) withSecond(work func() error) error {
	return p.pool.UseExtra(p.ctx, func(second *server.Conn) error {
		if second != nil {
			p.conns = append(p.conns, second)
		}
		return work()
	})
}

func (p *pass) readWhileBusy() error {
	found, anchor, err := p.find()
	if err != nil {
		return err
	}
	if found == nil {
		return ErrBusy
	}
	if anchor != nil {
		p.settled, err = p.settle(found, anchor)
		if err != nil {
			return err
		}
		find := p.settled.finder(p.table)
		p.spooled.runs.leavesOut = func(events *change.Batch, i int) bool { return find(events, i) != nil }
	}
	return p.selectAll(found.conn)
}

// readIfQuiet is for a table such as MyISAM's, which is seen as it is when the SELECT begins.
// That is surely over once a row has come, and the table must not have changed until then.
func (p *pass) readIfQuiet() error {
	conn, asker := p.conns[0], p.conns[len(p.conns)-1]
	v, err := p.open(conn, nil)
	if err != nil {
		return err
	}
	if v.to > v.floor {
		return ErrBusy
	}
	check := sync.OnceValue(func() error {
		end, err := asker.End()
		if err == nil {
			err = p.readTo(end)
		}
		if err == nil && len(p.tally.changes) > v.floor {
			return ErrBusy
		}
		p.spooled.runs.setOrigin(p.origin())
		return err
	})
	if asker == conn {
		p.spooled.hasRoom = func() bool { return false } // it can ask only after the last row
	} else {
		p.spooled.admit = check
	}
	if err := p.selectAll(conn); err != nil {
		return err
	}
	return check()
}

// selectAll reads the table in a connection's view, and ends all views.
func (p *pass) selectAll(conn *server.Conn) error {
	t := p.table
	if err := p.closeViews(conn); err != nil {
		return err
	}
	described, err := describe(conn, p.dialect, t.definition.Name)
	if err != nil {
		return err
	}
	switch now, err := described.table(t.definition.Name); {
	case err != nil:
		return err
	case now == nil || now.Signature != t.Signature:
		return ErrChanged
	}
	if err := t.fit(conn); err != nil {
		return err
	}
	p.spooled.runs.setOrigin(p.origin())
	if err := conn.Select(t.all(), p.spooled); err != nil {
		return err
	}
	_, err = conn.Query("COMMIT")
	return err
}
