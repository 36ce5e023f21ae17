package mysqlbinlog

import (
	"maps"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// place is a point in the stream of changes, with all that is needed to go on
// from it. The reader has one, and the tracker another, which follows by the
// same steps as their messages are delivered.
type place struct {
	*facts
	// position is between two groups.
	position binlog.Position
	// gtids is nil unless every transaction so far is known by its GTID.
	gtids *binlog.GTIDSet
	// time is the latest that a transaction has stated, in Unix seconds.
	time    uint32
	partial partial
	// prepared is this place's own, since a copy in the facts for each change would be quadratic.
	prepared preparedSet
}

// facts is the part of a place that seldom changes. Steps share it, so it is
// replaced and never modified.
type facts struct {
	// server is the identity of the server that position belongs to.
	server string
	// file is the format of position's file.
	file binlog.Format
	// seeking is set while the server skips transactions that gtids has. Until it
	// is past them all, going on from position could repeat them.
	seeking bool
	// gtidBase is the set that gtids starts from whenever this pointer changes.
	gtidBase  *string
	catalog   *schema.Catalog
	snapshots snapshots
}

// partial is how much is delivered of the group that starts at Group: the
// events before Ordinal, and some messages of that one.
type partial struct {
	Group    binlog.Position `json:"group"`
	Ordinal  uint32          `json:"event"`
	Messages int             `json:"messages"`
}

type stepKind uint8

const (
	moved stepKind = iota
	// idled is a move that a heartbeat made.
	idled
	// rowsBegan is the start of a rows event, in the group at position.
	rowsBegan
	groupEnded
)

// step moves a place once the first index messages of its chunk are done with.
type step struct {
	facts *facts
	// xa is set at the end of a group that prepares or settles a transaction.
	xa       *xaChange
	position binlog.Position
	gtid     change.TransactionID
	index    int32
	time     uint32
	ordinal  uint32
	// messages counts those of the rows event that came before this chunk.
	messages int32
	kind     stepKind
}

func (p *place) apply(s *step) {
	if s.facts != p.facts {
		p.adopt(s.facts)
	}
	switch s.kind {
	case rowsBegan:
		p.partial = partial{Group: s.position, Ordinal: s.ordinal, Messages: int(s.messages)}
		return
	case groupEnded:
		p.partial, p.time = partial{}, max(p.time, s.time)
		if p.gtids != nil {
			p.gtids.Add(s.gtid)
		}
		if s.xa != nil {
			p.prepared.apply(*s.xa)
		}
	}
	p.position = s.position
}

func (p *place) adopt(next *facts) {
	if next.gtidBase == nil {
		p.gtids = nil
	} else if p.facts == nil || next.gtidBase != p.gtidBase {
		// The text is a set's own, or was checked when it was loaded.
		p.gtids, _ = binlog.ParseGTIDs(*next.gtidBase, next.catalog.Dialect().MariaDB)
	}
	if p.facts != nil && next.server != p.server {
		p.partial = partial{} // another server splits rows into other events
	}
	p.facts = next
}

// change replaces the facts with an edited copy.
func (p *place) change(edit func(*facts)) {
	next := *p.facts
	edit(&next)
	p.adopt(&next)
}

func (p *place) setCatalog(catalog *schema.Catalog) {
	if catalog != p.catalog {
		p.change(func(f *facts) { f.catalog = catalog })
	}
}

func (p *place) clone() *place {
	cloned := *p
	if cloned.prepared = maps.Clone(p.prepared); p.gtids != nil {
		cloned.gtids = p.gtids.Clone()
	}
	return &cloned
}

func (p *place) String() string {
	switch {
	case p.seeking && p.gtids.String() == "":
		return "the first GTID"
	case p.seeking:
		return p.gtids.String()
	}
	return p.position.String()
}

// request asks for the events after p.
func (p *place) request() binlog.Request {
	if p.seeking {
		return binlog.Request{GTIDs: p.gtids}
	}
	return binlog.Request{Position: p.position}
}
