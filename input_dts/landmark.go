package inputdts

import (
	"context"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/failure"
)

// heartbeatLead is how many seconds a heartbeat may be ahead of the source's records around it.
const heartbeatLead = 60

// landmark finds the last record that the source logged before a position, in any DStore. A
// time alone finds only its second. It is zero if there is no such record since the start.
type landmark struct {
	Identity uint32 `json:"identity"`
	// Count is how many logged records in a row have had that identity.
	Count uint32 `json:"count"`
	// Newest is the latest time of any logged record so far.
	Newest int64 `json:"newest"`
}

// pass moves over a record, and reports whether the source logged it.
func (l *landmark) pass(value []byte) bool {
	identity, seconds := record.IdentityOf(value)
	if seconds == 0 {
		return false
	}
	if identity != l.Identity {
		l.Identity, l.Count = identity, 0
	}
	l.Count, l.Newest = l.Count+1, max(l.Newest, seconds)
	return true
}

// landmarkAt is for a position in this store that has come with none.
func (s *span) landmarkAt(ctx context.Context, p position) (l landmark, err error) {
	if p.offset < s.start {
		return l, nil
	}
	from, err := s.lookUp(ctx, p.safeSeconds())
	if err != nil || from.offset < -1 || from.offset >= p.offset {
		return l, err
	}
	err = s.scanValues(ctx, max(from.offset+1, s.start), s.store.patience, func(offset int64, value []byte) bool {
		if offset <= p.offset {
			l.pass(value)
		}
		return offset < p.offset
	})
	return l, err
}

// passRepeats takes where a search by time has found p, and returns where p is exactly.
func (s *span) passRepeats(ctx context.Context, found, p position) (position, error) {
	var at landmark
	wanted, matches, isBeyond := p.landmark, 0, false
	exact := p
	exact.cluster = found.cluster
	err := s.scanValues(ctx, found.offset+1, s.store.patience, func(offset int64, value []byte) bool {
		if at.pass(value) && at.Identity == wanted.Identity && at.Count == wanted.Count {
			matches, exact.offset = matches+1, offset
		}
		isBeyond = at.Newest > wanted.Newest || record.MarkOf(value).Seconds > wanted.Newest+heartbeatLead
		return !isBeyond
	})
	switch {
	case err != nil || matches == 1:
		return exact, err
	case matches == 0 && wanted.Newest < s.first: // the source was idle until this store began
		found.landmark = wanted
		return found, nil
	case matches == 0 && !isBeyond:
		return found, failure.Retryf("the DStore has yet to catch up: it lacks the last record that the output has, of %s", timeText(wanted.Newest))
	}
	return found, failure.Stopf("DStore %s does not show for certain which of its records from %s on the output has already, as after a failover of the source",
		found.cluster, timeText(found.seconds)).
		WithFix("run `connect checkpoint set CONFIG %d`, which writes them again: that is harmless for a table with a key, but a table with none must then be loaded again", found.seconds)
}
