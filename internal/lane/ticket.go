package lane

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// NoSuspect is the suspect of a failure that names no message.
const NoSuspect = -1

var errEarlierFailed = failure.Retryf("an earlier batch has failed")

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
	countsRejects bool
	// wasUntried is set from Untried until the next Succeeded.
	wasUntried atomic.Bool

	// previous is the batch before this one, until that is delivered.
	previous atomic.Pointer[Ticket]
	// hasFailed tells later batches of a failure or a nack.
	hasFailed atomic.Bool

	mu         sync.Mutex // guards all below
	result     outcome
	isAnswered bool
	nack       error
	// takenAt is when the pipeline took the batch, and heardAt the last sign of the sink since.
	takenAt, heardAt time.Time
	passed           []*Point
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
	// takenAt is zero if the answer came before that was noted.
	takenAt time.Time
	// isOfSync is set if it was not an attempt that failed, but the files that it wrote.
	isOfSync bool
}

func newTicket(link *link) *Ticket {
	return &Ticket{link: link, result: outcome{suspect: NoSuspect}}
}

func (t *Ticket) end() int64 { return t.First + int64(t.Count) }

// Ack is the pipeline's answer. Only the first counts.
func (t *Ticket) Ack(nack error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isAnswered {
		return
	}
	t.isAnswered, t.nack = true, nack
	if nack != nil {
		t.hasFailed.Store(true)
	}
	t.tellWaiters()
	signal(t.link.wake)
}

// giveUp answers in the pipeline's place. Sluice's components drop what is left of the batch.
func (t *Ticket) giveUp(cause error) {
	if !t.hasAnswer() {
		t.Fail(cause, NoSuspect, nil)
		t.Ack(nil)
	}
}

func (t *Ticket) hasAnswer() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.isAnswered
}

func (t *Ticket) taken(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.takenAt, t.heardAt = now, now
}

// heard notes a sign that the sink is not hung.
func (t *Ticket) heard(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.heardAt = now
}

// silence is how long the pipeline has had the batch with no sign of the sink.
func (t *Ticket) silence() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.takenAt.IsZero() {
		return 0
	}
	return time.Since(t.heardAt)
}

// severity puts a retry above a reject: in doubt, nothing is skipped.
var severity = [...]int{failure.Reject: 0, failure.Retry: 1, failure.Stop: 2}

// Fail records a failure, unless one as severe is known. component may be nil.
func (t *Ticket) Fail(err error, suspect int, component *Component) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := &t.result; r.err == nil || severity[failure.ClassOf(err)] > severity[failure.ClassOf(r.err)] {
		r.err, r.suspect, r.component = err, suspect, component
	}
	t.hasFailed.Store(true)
}

// Err is not nil if the batch will be sent again. No more of it may be written then,
// since that would overtake the message that failed, or the work of a new leader.
func (t *Ticket) Err() error {
	var lapsed error
	for earlier := t.previous.Load(); earlier != nil; earlier = earlier.previous.Load() {
		if earlier.hasFailed.Load() {
			t.Fail(errEarlierFailed, NoSuspect, nil)
			break
		}
	}
	if t.link.lease != nil {
		lapsed = t.link.lease.Err()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if lapsed != nil { // it may be the cause of any other failure
		t.result.err, t.result.suspect = failure.Retryf("%w", lapsed), NoSuspect
		t.hasFailed.Store(true)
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

func (t *Ticket) outcome() outcome {
	hasFailed := t.Err() != nil
	t.mu.Lock()
	defer t.mu.Unlock()
	// It is a copy, since components may still be at work on a batch that was given up.
	result := t.result
	result.count, result.files, result.takenAt = t.Count, maps.Clone(result.files), t.takenAt
	if !hasFailed {
		result.err = t.nack
	}
	return result
}
