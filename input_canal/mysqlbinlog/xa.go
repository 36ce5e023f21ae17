package mysqlbinlog

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

// preparedXA says where to find the rows of an XA transaction that is not yet settled.
type preparedXA struct {
	XID    string          `json:"xid"`
	Server string          `json:"server,omitempty"`
	Start  binlog.Position `json:"start"`
	// GTIDs are those before it, which find it on another server.
	GTIDs *string `json:"gtids,omitempty"`
	// Empty is set if it changes no followed table.
	Empty bool `json:"empty,omitempty"`
}

// preparedSet has transactions by their XID. Sets share them, so none is modified.
type preparedSet map[string]*preparedXA

// xaChange is what a group does to a preparedSet. With a nil prepared it settles xid.
type xaChange struct {
	xid      string
	prepared *preparedXA
}

func (s *preparedSet) apply(c xaChange) {
	switch {
	case c.prepared == nil:
		delete(*s, c.xid)
	case *s == nil:
		*s = preparedSet{c.xid: c.prepared}
	default:
		(*s)[c.xid] = c.prepared
	}
}

func (c *xaChange) size() int {
	const fixed = 160
	if c.prepared != nil && c.prepared.GTIDs != nil {
		return fixed + len(c.xid) + len(*c.prepared.GTIDs)
	}
	return fixed + len(c.xid)
}

// xaChangeOf is nil unless g prepares or settles a transaction. p is just before g.
func xaChangeOf(g *binlog.Group, p *resumePoint) *xaChange {
	switch g.Kind {
	case binlog.Prepared:
		xa := &preparedXA{XID: g.XID, Server: p.shared.server, Start: g.Start, Empty: g.Size() == 0}
		if p.gtids != nil && !xa.Empty {
			xa.GTIDs = new(p.gtids.String())
		}
		return &xaChange{g.XID, xa}
	case binlog.XACommit, binlog.XARollback:
		return &xaChange{xid: g.XID}
	}
	return nil
}

// xaTransactions holds the rows of prepared transactions until they commit or roll back.
type xaTransactions struct {
	session *session
	// server is the one that the stream's positions belong to.
	server string
	groups *binlog.PreparedGroups
}

// take handles a group that prepares or settles a transaction. For a commit it calls
// emit with the rows. open has all that are prepared before g, by earlier runs too.
func (x *xaTransactions) take(g *binlog.Group, open preparedSet, emit func(content, commit *binlog.Group) error) error {
	switch xa := open[g.XID]; {
	case g.Kind == binlog.Prepared:
		return x.groups.Put(g)
	case g.Kind == binlog.XARollback || xa != nil && xa.Empty:
	case xa == nil:
		return unseenXA(g, "it was prepared before the start position")
	default:
		if err := x.reload(xa, open, g); err != nil {
			return err
		}
		if err := emit(x.groups.Get(g.XID), g); err != nil {
			return err
		}
	}
	return x.groups.Drop(g.XID)
}

func unseenXA(commit *binlog.Group, why string) error {
	return failure.Stopf("the XA transaction %s commits at %v, but its rows were never seen: %s", commit.XID, commit.Start, why).
		WithFix("move back before its XA PREPARE with `connect checkpoint set CONFIG TIME`; or go past it with "+
			"`connect checkpoint set CONFIG %v` and reload its tables with `connect snapshot CONFIG TABLE...`", commit.End)
}

// reload reads again the rows that an earlier session saw prepared. The same
// scan takes those of their neighbours, whose commits are likely to follow.
func (x *xaTransactions) reload(xa *preparedXA, open preparedSet, commit *binlog.Group) error {
	if x.groups.Get(xa.XID) != nil {
		return nil
	}
	if !x.canFind(xa) {
		return unseenXA(commit, "they were at "+xa.Start.String()+", which this binlog does not have")
	}
	neighbours := x.neighboursOf(xa, open)
	err := x.scanForPrepared(neighbours, commit.Start)
	if failure.ClassOf(err) == failure.Stop && len(neighbours) > 1 { // the trouble may be only theirs
		err = x.scanForPrepared([]*preparedXA{xa}, commit.Start)
	}
	if err == nil && x.groups.Get(xa.XID) == nil {
		return unseenXA(commit, "the binlog does not have them after "+x.pointBefore(xa).String())
	}
	return err
}

func (x *xaTransactions) canFind(xa *preparedXA) bool {
	if xa.Server != x.server {
		return xa.GTIDs != nil
	}
	return xa.Start.Compare(binlog.Position{File: x.session.logs[0].File}) >= 0
}

func (x *xaTransactions) pointBefore(xa *preparedXA) *resumePoint {
	if xa.Server != x.server {
		return x.session.newPoint(xa.Start, xa.GTIDs)
	}
	return x.session.newPoint(xa.Start, nil)
}

// neighboursOf lists xa and the others whose rows are missing, in order. It goes no
// further than a file with none, or one that was forgotten a week ago would cost a
// week's binlog at every start.
func (x *xaTransactions) neighboursOf(xa *preparedXA, open preparedSet) []*preparedXA {
	missing := slices.DeleteFunc(slices.Collect(maps.Values(open)), func(other *preparedXA) bool {
		return other.Empty || other.Server != xa.Server || !x.canFind(other) || x.groups.Get(other.XID) != nil
	})
	slices.SortFunc(missing, func(a, b *preparedXA) int { return a.Start.Compare(b.Start) })
	nearPrevious := func(i int) bool {
		return binlog.FileNumber(missing[i].Start.File)-binlog.FileNumber(missing[i-1].Start.File) <= 1
	}
	first := slices.Index(missing, xa)
	end := first + 1
	for first > 0 && nearPrevious(first) {
		first--
	}
	for end < len(missing) && nearPrevious(end) {
		end++
	}
	return missing[first:end]
}

// scanForPrepared keeps those of the transactions, oldest first, that lie before end.
func (x *xaTransactions) scanForPrepared(transactions []*preparedXA, end binlog.Position) error {
	wanted := preparedSet{}
	for _, xa := range transactions {
		wanted[xa.XID] = xa
	}
	from := x.pointBefore(transactions[0])
	return x.session.explain(from, x.session.scan(from.request(), end, x.session.wantsRows, func(g *binlog.Group) error {
		if xa := wanted[g.XID]; xa == nil || g.Kind != binlog.Prepared || x.precedes(g, xa) {
			return nil
		}
		delete(wanted, g.XID)
		if err := x.groups.Put(g); err != nil || len(wanted) > 0 {
			return err
		}
		return errFound
	}))
}

// precedes tells an earlier transaction with the same XID from xa itself.
func (x *xaTransactions) precedes(g *binlog.Group, xa *preparedXA) bool {
	if before := x.pointBefore(xa); before.shared.seeking {
		return before.gtids.Has(g.GTID)
	}
	return g.Start.Compare(xa.Start) < 0
}
