package lineproto

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// flights writes the batches of a lane at once. Requests can overtake each other, so the
// lines that conflict with an earlier batch wait for it. No request that is out then
// conflicts with another, and each can be repeated by itself.
type flights struct {
	server *server

	mu sync.Mutex // guards lanes
	// lanes has the batches that are being written, oldest first.
	lanes map[lane.ID][]*flight
}

// flight is a batch that is being written.
type flight struct {
	batch service.MessageBatch
	// footprint is used only by the batch whose turn it is.
	footprint *footprint
	// late are the lines that wait.
	late *lines
	// isWaiting is set once the other lines are written, and isCarried once an earlier
	// batch has written the late ones with its own.
	isWaiting, isCarried atomic.Bool
}

// write is called in the batch's turn.
func (s *flights) write(ctx context.Context, turn plugin.Turn, batch service.MessageBatch, all *lines, own *footprint) error {
	var earlier []*footprint
	for _, f := range s.of(turn.Lane()) {
		earlier = append(earlier, f.footprint)
	}
	early, late := all.split(own.conflictsWith(earlier))
	f := &flight{batch: batch, footprint: own, late: late}
	s.add(turn.Lane(), f)
	defer s.remove(turn.Lane(), f)
	turn.Pass()

	if err := s.server.write(ctx, batch, early); err != nil || len(late.ends) == 0 {
		return err
	}
	f.isWaiting.Store(true)
	if err := turn.AwaitEarlier(ctx); err != nil || f.isCarried.Load() {
		return err
	}
	if s.carry(ctx, s.of(turn.Lane())) {
		return nil
	}
	return s.server.write(ctx, batch, late)
}

// carry tries once to write the late lines of the oldest batches in one request. Otherwise
// a point that is in every batch would cost each a round trip. If it fails, each batch
// writes its own, which also finds the message at fault.
func (s *flights) carry(ctx context.Context, oldest []*flight) (isWritten bool) {
	var texts [][]byte
	room := int(s.server.maxBytes.Load())
	for _, f := range oldest {
		room -= len(f.late.text)
		if !f.isWaiting.Load() || room < 0 || message.Failure(f.batch) != nil {
			break
		}
		texts = append(texts, f.late.text)
	}
	if len(texts) < 2 {
		return false
	}
	if _, err := s.server.post(ctx, "", slices.Concat(texts...)); err != nil {
		return false
	}
	for _, f := range oldest[:len(texts)] {
		f.isCarried.Store(true)
	}
	return true
}

func (s *flights) of(id lane.ID) []*flight {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.lanes[id])
}

func (s *flights) add(id lane.ID, f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lanes[id] = append(s.lanes[id], f)
}

func (s *flights) remove(id lane.ID, f *flight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lanes[id] = slices.DeleteFunc(s.lanes[id], func(other *flight) bool { return other == f })
	if len(s.lanes[id]) == 0 {
		delete(s.lanes, id)
	}
}
