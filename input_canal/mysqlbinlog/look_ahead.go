package mysqlbinlog

import (
	"errors"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/internal/mysql/binlog"
)

// lookAhead is what a start in the past has learned from its search for DDL, kept so that
// the server need not send it again. It is only a saving: the stream is right without it.
type lookAhead struct {
	groups *binlog.Recording
	// end is after the last of groups, and nil if there is none.
	end  *resumePoint
	live *liveSchema
}

func newLookAhead(s *session) *lookAhead {
	return &lookAhead{groups: binlog.NewRecording(s.conf.spillPath, s.conf.maxBacklogSpill, s.dialect.MariaDB)}
}

func (a *lookAhead) discard() {
	a.groups.Close()
	a.end = nil
}

// requestAfter asks for what follows the groups that were kept from p on.
func (a *lookAhead) requestAfter(p *resumePoint) binlog.Request {
	if a.end != nil {
		return a.end.request()
	}
	return p.request()
}

// search is eachStatement, and keeps the groups for as long as they have room.
// After a failure of the disk, visit sees the statements again from the first.
func (a *lookAhead) search(s *session, from *resumePoint, end binlog.Position, until func(*binlog.Group) bool, visit statementVisitor) error {
	err := a.record(s, from, end, until, visit)
	if errors.Is(err, binlog.ErrNoRoom) {
		s.log.Infof("%s of the backlog is kept, and what follows will be read twice. To keep more, raise %s or set %s to a disk with more room",
			humanize.IBytes(uint64(a.groups.Size())), fieldBacklogSpill, fieldSpillPath)
		err = s.eachStatement(a.requestAfter(from), end, until, visit)
	}
	if errors.Is(err, binlog.ErrSpill) { // the checkpoint may need the room
		s.log.Warnf("The backlog cannot be kept, so it will be read twice: %v", err)
		a.discard()
		err = s.eachStatement(from.request(), end, until, visit)
	}
	return err
}

func (a *lookAhead) record(s *session, from *resumePoint, end binlog.Position, until func(*binlog.Group) bool, visit statementVisitor) error {
	groups, err := s.openScan(from.request(), s.wantsRows, until)
	if err != nil {
		return err
	}
	a.groups.Bound(groups)
	p := from.clone()
	var event binlog.Event
	return s.runScan(groups, end, func(g *binlog.Group) error {
		if err := s.visitStatements(g, &event, visit); err != nil {
			return err
		}
		if err := a.groups.Add(g); err != nil {
			return err
		}
		past := s.stepPast(p, g)
		p.apply(&past)
		a.end = p
		return nil
	})
}
