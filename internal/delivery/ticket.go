package delivery

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
)

const nobody = -1

var errMerged = errors.New("a message of another stream failed in the same output batch")

// ticket travels with one attempt at one batch. A processor cannot nack, so a
// failure is written here, where it overrides the ack.
type ticket struct {
	setsAside bool // the input's policy for rejects
	term      *term
	lane      *Lane
	route     route

	mu      sync.Mutex
	err     error
	suspect int // index in the batch of the message that err names, or nobody
}

// severity puts a retry above a reject: in doubt, nothing is skipped.
var severity = [...]int{failure.Reject: 0, failure.Retry: 1, failure.Stop: 2}

func (t *ticket) report(err error, suspect int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err == nil || severity[failure.ClassOf(err)] > severity[failure.ClassOf(t.err)] {
		t.err, t.suspect = err, suspect
	}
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

// ticketsOf finds several tickets only where an output's batching has merged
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

// abandonIfDoomed reports whether the batch has failed already and will be
// sent again, so that what is left of it must not be written ahead of the rest.
func abandonIfDoomed(batch service.MessageBatch) bool {
	if len(batch) == 0 {
		return false
	}
	first := stampOf(batch[0])
	if first == nil {
		return false
	}
	_, err := first.segment.ticket.verdict()
	if err == nil {
		return false
	}
	for t := range ticketsOf(batch) {
		if t != first.segment.ticket {
			t.report(errMerged, nobody)
		}
	}
	return true
}
