package binlog

import (
	"slices"
)

// PreparedGroups keeps XA transactions until they are settled. They share one spool, so
// its memory hardly depends on their size.
type PreparedGroups struct {
	events Spool
	groups map[string]*preparedGroup
	// live is how much of events belongs to groups that are still here.
	live int64
}

type preparedGroup struct {
	Group
	offset, size int64
}

// NewPreparedGroups takes the directory for what does not fit in memory.
func NewPreparedGroups(spillPath string) *PreparedGroups {
	return &PreparedGroups{events: Spool{Dir: spillPath}, groups: map[string]*preparedGroup{}}
}

// Put copies a group, in place of any with its XID.
func (s *PreparedGroups) Put(g *Group) error {
	if err := s.Drop(g.XID); err != nil {
		return err
	}
	kept := &preparedGroup{Group: *g, offset: s.events.Size(), size: g.Size()}
	kept.events, kept.undone = Spool{}, slices.Clone(g.undone)
	if err := s.events.add(g.events); err != nil {
		return err
	}
	s.groups[g.XID], s.live = kept, s.live+kept.size
	return nil
}

// Get returns nil, or a group that is valid until the next Put or Drop.
func (s *PreparedGroups) Get(xid string) *Group {
	kept := s.groups[xid]
	if kept == nil {
		return nil
	}
	g := kept.Group
	g.events = s.events.section(kept.offset, kept.size)
	return &g
}

// Drop forgets a group, if it is here. After an error only Close may be called.
func (s *PreparedGroups) Drop(xid string) error {
	kept := s.groups[xid]
	if kept == nil {
		return nil
	}
	delete(s.groups, xid)
	s.live -= kept.size
	if s.live == 0 {
		s.events.Reset()
	} else if s.events.Size()-s.live > max(s.live, spoolMemory/4) {
		return s.compact()
	}
	return nil
}

// compact frees the space of the groups that have gone, which one that is never
// settled would otherwise keep.
func (s *PreparedGroups) compact() error {
	old := s.events
	defer old.Reset()
	s.events = Spool{Dir: old.Dir}
	for _, kept := range s.groups {
		events := old.section(kept.offset, kept.size)
		kept.offset = s.events.Size()
		if err := s.events.add(events); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the disk.
func (s *PreparedGroups) Close() { s.events.Reset() }
