package lane

import (
	"sync"
	"sync/atomic"
	"time"
)

// lagMemory is how long the lag of a message counts after it has come to the head.
const lagMemory = 2 * time.Second

type totals struct {
	read, readBytes, delivered, deliveredBytes, retries, rejects atomic.Int64
	inFlightBytes                                                atomic.Int64
	// syncFailures counts the syncs that have failed. syncing is held until one is counted.
	syncFailures atomic.Int64
	syncing      sync.Mutex
	// lastOldest is the message that last came to the head of any lane.
	lastOldest atomic.Pointer[oldest]
}

// Stats are an input's totals since it started.
type Stats struct {
	Read      int64 `json:"read_messages"`
	ReadBytes int64 `json:"read_bytes"`
	// Delivered includes Rejects, which were skipped or dead-lettered.
	Delivered       int64 `json:"delivered_messages"`
	DeliveredBytes  int64 `json:"delivered_bytes"`
	Rejects         int64 `json:"rejects"`
	Retries         int64 `json:"retries"`
	QueuedMessages  int   `json:"queued_messages"`
	QueuedBytes     int   `json:"queued_bytes"`
	BatchesInFlight int   `json:"batches_in_flight"`
}

// Stats returns the totals so far.
func (g *Group[C]) Stats() Stats {
	t := &g.totals
	// What is delivered is loaded first, so that it never exceeds what is read.
	stats := Stats{
		Delivered: t.delivered.Load(), DeliveredBytes: t.deliveredBytes.Load(), Rejects: t.rejects.Load(),
		Retries: t.retries.Load(), Read: t.read.Load(), ReadBytes: t.readBytes.Load(),
	}
	for _, l := range g.running() {
		l.mu.Lock()
		stats.QueuedBytes += l.addedBytes - l.freedBytes
		stats.QueuedMessages += int(l.addedMessages - l.deliveredMessages)
		stats.BatchesInFlight += l.inFlight
		l.mu.Unlock()
	}
	return stats
}

// oldest is the message at the head of a lane. It is zero while the lane has none.
type oldest struct {
	number int64
	// It was made at the source, then queued, and has been the oldest since.
	made, queued, since time.Time
}

// noteOldest is called with mu held.
func (l *Lane[C]) noteOldest() {
	switch q := &l.dealer.backlog; {
	case q.head == q.tail:
		l.oldest = oldest{}
	case q.entries[0].count > 0 && (l.oldest.since.IsZero() || l.oldest.number != q.head):
		chunk, index := q.entries[0].chunk, q.entries[0].indexOf(q.head)
		l.oldest = oldest{number: q.head, made: q.entries[0].added, queued: q.entries[0].added, since: time.Now()}
		if timed, ok := Chunk(chunk).(Timed); ok && timed.Time(index).Unix() > 0 {
			l.oldest.made = timed.Time(index)
		}
		l.totals.lastOldest.Store(new(l.oldest))
	}
}

// Backlog is how far behind the worst of a group's lanes is.
type Backlog struct {
	// These are the times since the oldest message was made, queued, and came to the head.
	Lag, Queued, Stuck time.Duration
	// Unanswered is the time for which a batch has been in flight with no sign of the sink.
	Unanswered time.Duration
}

// Backlog is zero if no lane has a message.
func (g *Group[C]) Backlog() (worst Backlog) {
	for _, l := range g.running() {
		l.mu.Lock()
		head := l.oldest
		for _, t := range l.firstInFlight {
			worst.Unanswered = max(worst.Unanswered, t.silence())
		}
		l.mu.Unlock()
		if !head.since.IsZero() {
			worst.Lag = max(worst.Lag, time.Since(head.made))
			worst.Queued = max(worst.Queued, time.Since(head.queued))
			worst.Stuck = max(worst.Stuck, time.Since(head.since))
		}
	}
	// A lane that keeps up with a late source is empty most of the time.
	if last := g.totals.lastOldest.Load(); last != nil && time.Since(last.since) < lagMemory {
		worst.Lag = max(worst.Lag, last.since.Sub(last.made))
	}
	return worst
}
