package mysqlbinlog

import (
	"maps"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// resumePoint is a position with all that is needed to go on from it. The stream
// has one, and the watermark another, which follows by the same steps as their
// messages are delivered.
type resumePoint struct {
	// position is between two groups.
	position binlog.Position
	// gtids is nil unless every transaction so far is known by its GTID.
	gtids *binlog.GTIDSet
	// time is the latest that a transaction has stated, in Unix seconds.
	time    uint32
	partial partial
	// prepared is this point's own, since a copy for each XA PREPARE would be quadratic.
	prepared preparedSet
	shared   *sharedState
}

// sharedState is the part of a point that seldom changes. Steps share it, so it is
// replaced and never modified.
type sharedState struct {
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
	snapshots *snapshotQueue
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

// step is one move of a point. The watermark takes it once the first index messages
// of its chunk are acknowledged.
type step struct {
	shared *sharedState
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

// follow puts s after the messages that batch has so far. A group's end is its transaction's too.
func (s *step) follow(batch *change.Batch) {
	s.index = int32(batch.Len())
	if s.kind == groupEnded {
		batch.EndTransaction()
	}
}

func (p *resumePoint) apply(s *step) {
	if s.shared != p.shared {
		p.adopt(s.shared)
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

func (p *resumePoint) adopt(next *sharedState) {
	if next.gtidBase == nil {
		p.gtids = nil
	} else if p.shared == nil || next.gtidBase != p.shared.gtidBase {
		// The text is a set's own, or was checked when it was loaded.
		p.gtids, _ = binlog.ParseGTIDs(*next.gtidBase, next.catalog.Dialect().MariaDB)
	}
	if p.shared != nil && next.server != p.shared.server {
		p.partial = partial{} // another server splits rows into other events
	}
	p.shared = next
}

// change replaces the shared state with an edited copy.
func (p *resumePoint) change(edit func(*sharedState)) {
	next := *p.shared
	edit(&next)
	p.adopt(&next)
}

func (p *resumePoint) clone() *resumePoint {
	cloned := *p
	cloned.prepared = maps.Clone(p.prepared)
	if p.gtids != nil {
		cloned.gtids = p.gtids.Clone()
	}
	return &cloned
}

// lastTime is the latest time that the binlog has stated before p, or 0.
func (p *resumePoint) lastTime() int64 { return int64(max(p.time, p.shared.file.Created)) }

func (p *resumePoint) String() string {
	switch {
	case p.shared.seeking && p.gtids.String() == "":
		return "the first GTID"
	case p.shared.seeking:
		return p.gtids.String()
	}
	return p.position.String()
}

// request asks for the events after p.
func (p *resumePoint) request() binlog.Request {
	if p.shared.seeking {
		return binlog.Request{GTIDs: p.gtids}
	}
	return binlog.Request{Position: p.position}
}
