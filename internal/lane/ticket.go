package lane

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/failure"
)

// NoSuspect is the suspect of a failure that names no message.
const NoSuspect = -1

// Component stands, by its address, for a processor or an output in the count of rejects.
type Component struct{ Path string }

// Ticket travels with one attempt at one batch. A processor cannot nack, so a failure
// is written on the ticket, where it overrides the acknowledgement.
type Ticket struct {
	// First is the number of the batch's first message in its lane.
	First int64
	Count int
	// SetsAside is true if a reject would be skipped or dead-lettered, and not be a stop.
	SetsAside bool

	link          *link
	acked         chan error
	countsRejects bool
	// wasUntried is set from Untried until the next Succeeded.
	wasUntried atomic.Bool

	// previous is the batch before this one, until that is delivered.
	previous atomic.Pointer[Ticket]

	mu         sync.Mutex // guards all below
	result     outcome
	isAnswered bool
	passed     []*Point
	// moved is closed when the batch passes a point or is answered. It is nil unless another waits.
	moved chan struct{}
}

// outcome is what became of an attempt.
type outcome struct {
	count int
	err   error
	// suspect is the index in the batch of the message that err names.
	suspect int
	// component is the one that failed, if that is known.
	component *Component
	succeeded []*Component
	files     files
}

func newTicket(link *link) *Ticket {
	return &Ticket{link: link, acked: make(chan error, 1), result: outcome{suspect: NoSuspect}}
}

func (t *Ticket) end() int64 { return t.First + int64(t.Count) }

// Ack is the pipeline's answer. It is called once.
func (t *Ticket) Ack(nack error) { t.acked <- nack }

// severity puts a retry above a reject: in doubt, nothing is skipped.
var severity = [...]int{failure.Reject: 0, failure.Retry: 1, failure.Stop: 2}

// Fail records a failure, unless one as severe is known. component may be nil.
func (t *Ticket) Fail(err error, suspect int, component *Component) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := &t.result; r.err == nil || severity[failure.ClassOf(err)] > severity[failure.ClassOf(r.err)] {
		r.err, r.suspect, r.component = err, suspect, component
	}
}

// Err is not nil if the batch will be sent again. No more of it may be written then,
// since that would overtake the message that failed, or the work of a new leader.
func (t *Ticket) Err() error {
	var lapsed error
	if t.link.lease != nil {
		lapsed = t.link.lease.Err()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if lapsed != nil { // it may be the cause of any other failure
		t.result.err, t.result.suspect = failure.Retryf("%w", lapsed), NoSuspect
	}
	return t.result.err
}

// Charge names the component that failed, unless one inside it has been named.
func (t *Ticket) Charge(component *Component) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.result.component == nil {
		t.result.component = component
	}
}

// Succeeded tells that a component has got a message through, which ends its run of rejects.
func (t *Ticket) Succeeded(component *Component) {
	if t.wasUntried.Swap(false) || !t.countsRejects {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := &t.result; r.err == nil && !slices.Contains(r.succeeded, component) {
		r.succeeded = append(r.succeeded, component)
	}
}

// Untried tells that a component has left out all of the batch. It has not called its
// server, so its success says nothing of whether that still rejects everything.
func (t *Ticket) Untried() { t.wasUntried.Store(true) }

// NeedsSync tells that the batch is not delivered until file is on the disk.
func (t *Ticket) NeedsSync(file File) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.result.files == nil {
		t.result.files = files{}
	}
	t.result.files[file] = true
}

func (t *Ticket) outcome(nack error) outcome {
	hasFailed := t.Err() != nil
	t.mu.Lock()
	defer t.mu.Unlock()
	// It is a copy, since components may still be at work on a batch that was given up.
	result := t.result
	result.count, result.files = t.Count, maps.Clone(result.files)
	if !hasFailed {
		result.err = nack
	}
	return result
}
