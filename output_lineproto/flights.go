package lineproto

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

var errBehindFailure = failure.Retryf("an earlier request for the same points has failed")

// flights are the batches of a lane that are being written. Requests can overtake each
// other, so the lines that conflict with an earlier batch go apart from the rest, one
// request after another. No request that is out then conflicts with another, and each
// can be repeated by itself.
type flights struct {
	mu sync.Mutex // guards all
	// all is oldest first.
	all []*flight
}

// flight is a batch that is being written.
type flight struct {
	batch service.MessageBatch
	// footprint is used only by the batch whose turn it is.
	footprint *footprint
	// early lines go at once, and late ones wait.
	early, late leg
	// isNext is set once the late lines wait only for other late ones, and isCarried once
	// an earlier batch has written them with its own.
	isNext, isCarried atomic.Bool
}

// leg is some of a batch's lines.
type leg struct {
	*lines
	// done is closed once err is set.
	done chan struct{}
	err  error
}

func (l *leg) end(err error) {
	l.err = err
	close(l.done)
}

func (l *leg) await() error {
	<-l.done
	if l.err != nil {
		return errBehindFailure
	}
	return nil
}

// write is called in the batch's turn.
func (s *flights) write(ctx context.Context, to *server, turn plugin.Turn, batch service.MessageBatch, all *lines, own *footprint) error {
	earlier := s.list()
	var awaited []*leg
	var lastLate *leg
	for _, other := range earlier {
		if own.markConflicts(other.footprint) {
			awaited = append(awaited, &other.early)
		}
		if len(other.late.ends) > 0 {
			lastLate = &other.late
		}
	}
	early, late := all.split(own.isLate)
	f := &flight{batch: batch, footprint: own, early: leg{lines: early, done: make(chan struct{})}, late: leg{lines: late, done: make(chan struct{})}}
	s.add(f)
	defer s.remove(f)
	turn.Pass()

	go func() { f.late.end(s.writeLate(ctx, to, f, awaited, lastLate)) }()
	f.early.end(to.write(ctx, batch, early))
	<-f.late.done
	return cmp.Or(f.early.err, f.late.err)
}

// writeLate waits for the early lines that conflict with f's, and for all late ones up to lastLate.
func (s *flights) writeLate(ctx context.Context, to *server, f *flight, awaited []*leg, lastLate *leg) error {
	if len(f.late.ends) == 0 {
		return nil
	}
	for _, early := range awaited {
		if err := early.await(); err != nil {
			return err
		}
	}
	f.isNext.Store(true)
	if lastLate != nil {
		if err := lastLate.await(); err != nil {
			return err
		}
	}
	// The lease may have run out meanwhile.
	if err := message.Failure(f.batch); err != nil || f.isCarried.Load() {
		return err
	}
	all := s.list()
	if carry(ctx, to, all[slices.Index(all, f):]) {
		return nil
	}
	return to.write(ctx, f.batch, f.late.lines)
}

// carry tries once to write the late lines of several batches in one request. Otherwise
// a point that is in every batch would cost each a round trip. If it fails, each batch
// writes its own, which also finds the message at fault.
func carry(ctx context.Context, to *server, queue []*flight) (isWritten bool) {
	queue = slices.DeleteFunc(queue, func(f *flight) bool { return len(f.late.ends) == 0 })
	var texts [][]byte
	room := int(to.maxBytes.Load())
	for _, f := range queue {
		room -= len(f.late.text)
		if !f.isNext.Load() || room < 0 || message.Failure(f.batch) != nil {
			break
		}
		texts = append(texts, f.late.text)
	}
	if len(texts) < 2 {
		return false
	}
	if _, err := to.post(ctx, "", slices.Concat(texts...)); err != nil {
		return false
	}
	for _, f := range queue[:len(texts)] {
		f.isCarried.Store(true)
	}
	return true
}

func (s *flights) list() []*flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.all)
}

func (s *flights) add(f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, f)
}

func (s *flights) remove(f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *flight) bool { return other == f })
}
