package plugin

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
)

const nobody = -1

var errMerged = errors.New("a message of another stream failed in the same output batch")

// ticket travels with one attempt at one batch. A processor cannot nack, so a
// failure is written here, where it overrides the ack.
type ticket struct {
	// count is of source messages, which in the form asLines is more than the batch's length.
	count int
	// first is the number of the batch's first message in its lane.
	first int64
	// isLenient lets a batch through what would be refused or slowed down for it.
	isLenient, isDeadLetter bool
	setsAside               bool // the input's policy for rejects
	input                   *Input
	term                    *term
	lane                    *Lane
	route                   route

	// wasUntried is set from Untried until the component's gate has seen it.
	wasUntried atomic.Bool

	mu      sync.Mutex // guards all below
	err     error
	suspect int // index in the batch of the message that err names, or nobody
	// site is the component that failed.
	site     site
	unsynced syncers
}

// severity puts a retry above a reject: in doubt, nothing is skipped.
var severity = [...]int{failure.Reject: 0, failure.Retry: 1, failure.Stop: 2}

func (t *ticket) report(err error, suspect int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil || severity[failure.ClassOf(err)] > severity[failure.ClassOf(t.err)] {
		t.err, t.suspect, t.site = err, suspect, nil
		if f := flagOf(err); f != nil {
			t.site = f.site
		}
	}
}

// charge names the component that failed, unless one inside it has.
func (t *ticket) charge(at site) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.site == nil {
		t.site = at
	}
}

// passed tells that a component has succeeded with a message, unless the ticket has failed.
func (t *ticket) passed(at site) {
	if !t.wasUntried.Swap(false) && t.lane != nil && t.lane.breaker.isCounting.Load() {
		if _, err := t.verdict(); err == nil {
			t.lane.breaker.succeeded(at)
		}
	}
}

// needsSync tells that the batch is not delivered until file is on the disk. t may be nil.
func (t *ticket) needsSync(file syncer) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unsynced == nil {
		t.unsynced = syncers{}
	}
	t.unsynced[file] = true
}

// leftovers returns what the components have noted, besides a failure.
func (t *ticket) leftovers() (failedAt site, unsynced syncers) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.site, maps.Clone(t.unsynced)
}

func (t *ticket) verdict() (suspect int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if lost := t.term.deposed(); lost != nil {
		return nobody, lost
	}
	return t.suspect, t.err
}

// segment is the part of a batch that comes from one chunk.
type segment struct {
	ticket *ticket
	chunk  Chunk
	isBare bool
}

// stamp is a message's context. It is not context.WithValue so that one
// allocation serves a whole segment.
type stamp struct {
	segment          *segment
	inChunk, inBatch int32
}

type stampKey struct{}

func (*stamp) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*stamp) Done() <-chan struct{}       { return nil }
func (*stamp) Err() error                  { return nil }

func (s *stamp) Value(key any) any {
	if key == (stampKey{}) {
		return s
	}
	return nil
}

var _ context.Context = (*stamp)(nil)

func stampOf(msg *service.Message) *stamp {
	s, _ := msg.Context().Value(stampKey{}).(*stamp)
	return s
}

func (s *stamp) number() int64 { return s.segment.ticket.first + int64(s.inBatch) }

// ticketOf is nil behind a stock input.
func ticketOf(batch service.MessageBatch) *ticket {
	if len(batch) > 0 {
		if s := stampOf(batch[0]); s != nil {
			return s.segment.ticket
		}
	}
	return nil
}

// ticketsOf finds several tickets only where a plugin or a buffer has merged
// the batches of several lanes.
func ticketsOf(batch service.MessageBatch) map[*ticket]bool {
	tickets := map[*ticket]bool{}
	for _, msg := range batch {
		if s := stampOf(msg); s != nil {
			tickets[s.segment.ticket] = true
		}
	}
	return tickets
}

type blamed struct {
	error
	culprit *stamp
}

func (b *blamed) Unwrap() error { return b.error }

// Blame names the message that err is about, which saves the search for it.
func Blame(msg *service.Message, err error) error {
	return &blamed{error: err, culprit: stampOf(msg)}
}

// fail writes err on the batch's tickets, and reports whether there were any.
func fail(batch service.MessageBatch, err error) bool {
	var culprit *stamp
	if named, ok := errors.AsType[*blamed](err); ok {
		culprit = named.culprit
	}
	tickets := ticketsOf(batch)
	for t := range tickets {
		switch {
		case culprit != nil && culprit.segment.ticket == t:
			t.report(err, int(culprit.inBatch))
		case len(tickets) > 1 && failure.ClassOf(err) == failure.Reject:
			t.report(errMerged, nobody)
		default:
			t.report(err, nobody)
		}
	}
	return len(tickets) > 0
}

// doomOf returns the failure of a batch that will be sent again, so that what is
// left of it is not written ahead of the rest.
func doomOf(batch service.MessageBatch) error {
	first := ticketOf(batch)
	if first == nil {
		return nil
	}
	if first.lane != nil {
		if lapsed := first.lane.isOurs(); lapsed != nil {
			first.report(lapsed, nobody)
		}
	}
	_, err := first.verdict()
	if err == nil {
		return nil
	}
	for t := range ticketsOf(batch) {
		if t != first {
			t.report(errMerged, nobody)
		}
	}
	return err
}
