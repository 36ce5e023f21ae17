package inputcanal

import (
	"slices"

	"github.com/sluice/sluice/input_canal/binlog"
	"github.com/sluice/sluice/internal/failure"
)

// maxHeldXA is the memory for prepared rows. The rest are read again at their commit.
const maxHeldXA = 8 << 20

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

type heldXA struct {
	groups map[string]*binlog.Group
	size   int64
}

func (h *heldXA) put(g *binlog.Group) {
	if h.take(g.XID); h.size+g.Size() > maxHeldXA {
		return
	}
	if h.groups == nil {
		h.groups = map[string]*binlog.Group{}
	}
	if copied := g.Copy(); copied != nil {
		h.groups[g.XID], h.size = copied, h.size+copied.Size()
	}
}

func (h *heldXA) take(xid string) *binlog.Group {
	g := h.groups[xid]
	if g != nil {
		delete(h.groups, xid)
		h.size -= g.Size()
	}
	return g
}

func withoutXID(prepared []preparedXA, xid string) []preparedXA {
	return slices.DeleteFunc(slices.Clone(prepared), func(xa preparedXA) bool { return xa.XID == xid })
}

func (r *reader) prepare(g *binlog.Group) {
	xa := preparedXA{XID: g.XID, Server: r.place.server, Start: g.Start, Empty: g.Size() == 0}
	if r.place.gtids != nil && !xa.Empty {
		xa.GTIDs = new(r.place.gtids.String())
	}
	r.held.put(g)
	r.place.change(func(f *facts) { f.prepared = append(withoutXID(f.prepared, g.XID), xa) })
}

func (r *reader) settle(g *binlog.Group) (err error) {
	i := slices.IndexFunc(r.place.prepared, func(xa preparedXA) bool { return xa.XID == g.XID })
	switch content := r.held.take(g.XID); {
	case g.Kind == binlog.XARollback || i >= 0 && r.place.prepared[i].Empty:
	case i < 0:
		err = unseenXA(g, "it was prepared before the start position")
	case content != nil:
		err = r.emit(content, g)
	default:
		err = r.emitPrepared(r.place.prepared[i], g)
	}
	if err == nil {
		r.place.change(func(f *facts) { f.prepared = withoutXID(f.prepared, g.XID) })
	}
	return err
}

func unseenXA(commit *binlog.Group, why string) error {
	return failure.Stopf("the XA transaction %s commits at %v, but its rows were never seen: %s", commit.XID, commit.Start, why).
		WithFix("move back before its XA PREPARE with `connect checkpoint set CONFIG TIME`; or go past it with "+
			"`connect checkpoint set CONFIG %v` and reload its tables with `connect snapshot CONFIG TABLE...`", commit.End)
}

func (r *reader) emitPrepared(xa preparedXA, commit *binlog.Group) error {
	from := r.newPlace(xa.Start)
	switch {
	case xa.Server == r.place.server && xa.Start.Compare(binlog.Position{File: r.logs[0].File}) >= 0:
	case xa.Server != r.place.server && xa.GTIDs != nil:
		from.change(func(f *facts) { f.gtidBase, f.seeking = xa.GTIDs, true })
	default:
		return unseenXA(commit, "they were at "+xa.Start.String()+", which this binlog does not have")
	}
	result := unseenXA(commit, "the binlog does not have them after "+from.String())
	err := r.scan(from.request(), commit.Start, r.wants, func(g *binlog.Group, _ binlog.Format) error {
		if g.Kind != binlog.Prepared || g.XID != xa.XID {
			return nil
		}
		result = r.emit(g, commit)
		return errFound
	})
	if err != nil {
		return r.explain(from, err)
	}
	return result
}
