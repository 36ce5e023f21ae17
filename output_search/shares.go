package search

import (
	"cmp"
	"context"
	"hash/maphash"
	"sync"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/rowsink"
)

// leastShareBytes keeps a small batch in one request, since each costs the
// server a sync of its log.
const leastShareBytes = 128 << 10

var (
	shareSeed = maphash.MakeSeed()

	errBehindFailure = failure.Retryf("an earlier request for the same documents has failed")
)

// shares spread a lane's documents by id, since a server indexes one request on one
// thread for each shard. Their number changes only while none has work.
type shares struct{ all []share }

// share has one request in flight, and the next takes all that has queued meanwhile,
// from however many batches. So a document's changes arrive in order with or without
// versions, and one that is in every batch does not cost each a round trip.
type share struct {
	mu sync.Mutex // guards all below
	// queue is in the order of the batches. Only the sender takes from it.
	queue     []*part
	hasSender bool
}

// part is what a share has of one batch.
type part struct {
	turn plugin.Turn
	// writes are those that the server has not yet taken.
	writes []rowsink.Write
	done   chan error
}

// Apply is rowsink.Store's. Every part has ended before a retry can begin.
func (w *writer) Apply(ctx context.Context, turn plugin.Turn, writes []rowsink.Write) error {
	lane, leave := w.lanes.Join(turn)
	defer leave()
	size := 0
	for i := range writes {
		size += sizeOf(&writes[i])
	}
	if err := turn.Await(ctx); err != nil {
		return err
	}
	if wanted := min(max(size/leastShareBytes, 1), w.parallelRequests); wanted > len(lane.all) {
		if err := turn.AwaitEarlier(ctx); err != nil {
			return err
		}
		lane.all = make([]share, wanted)
	}
	parts := split(writes, len(lane.all))
	for n := range parts {
		parts[n].turn, parts[n].done = turn, make(chan error, 1)
		if s := &lane.all[n]; len(parts[n].writes) == 0 {
			parts[n].done <- nil
		} else if s.push(&parts[n]) {
			// Benthos gives all of an output's writes one context.
			go w.sendAll(ctx, s)
		}
	}
	turn.Pass()

	var reject, other error
	for n := range parts {
		if err := <-parts[n].done; err != nil && failure.ClassOf(err) == failure.Reject {
			reject = cmp.Or(reject, err)
		} else {
			other = cmp.Or(other, err)
		}
	}
	return cmp.Or(other, reject) // in doubt, nothing is skipped
}

func sizeOf(write *rowsink.Write) int { return actionBytes + len(write.Value) }

func split(writes []rowsink.Write, count int) []part {
	parts := make([]part, count)
	if count == 1 {
		parts[0].writes = writes
		return parts
	}
	for n := range parts {
		parts[n].writes = make([]rowsink.Write, 0, len(writes)/count*9/8)
	}
	for _, write := range writes {
		p := &parts[maphash.String(shareSeed, write.Location[locationID])%uint64(count)]
		p.writes = append(p.writes, write)
	}
	return parts
}

// push reports whether the share needs a sender.
func (s *share) push(p *part) (wasIdle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue, wasIdle, s.hasSender = append(s.queue, p), !s.hasSender, true
	return wasIdle
}

// queued returns the parts that wait. If there are none, the sender must end.
func (s *share) queued() []*part {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasSender = len(s.queue) > 0
	return s.queue
}

// end answers the first part. After a failure all the others go again anyway, and are not sent.
func (s *share) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue[0].done <- err
	s.queue[0], s.queue = nil, s.queue[1:]
	if err != nil {
		for _, later := range s.queue {
			later.done <- errBehindFailure
		}
		s.queue = nil
	}
}

func (w *writer) sendAll(ctx context.Context, s *share) {
	for parts := s.queued(); len(parts) > 0; parts = s.queued() {
		if err := w.sendNext(ctx, s, parts); err != nil {
			s.end(err)
		}
	}
}

// portion is what one request has of a part.
type portion struct{ writes, items int }

// sendNext makes one request for the first parts, and ends those that it completes. An
// error belongs to the part that is then first.
func (w *writer) sendNext(ctx context.Context, s *share, parts []*part) error {
	request, portions, err := w.gather(ctx, parts)
	if err != nil {
		return err
	}
	var results []string
	if len(request.items) > 0 {
		reply, err := w.send(ctx, request)
		if err != nil && failure.ClassOf(err) == failure.Reject && len(portions) > 1 {
			// No one batch is at fault for the size of several.
			w.tooLarge.Store(int64(request.estimate))
			return nil
		}
		if err == nil {
			results, err = w.resultsOf(reply, len(request.items))
		}
		if err != nil {
			return err
		}
	}
	items := request.items
	for n, sent := range portions {
		if err := w.readItems(results[:sent.items], items[:sent.items]); err != nil {
			return err
		}
		if err := w.keepTombstones(ctx, items[:sent.items]); err != nil { // in the indexes that the request created
			return err
		}
		results, items, parts[n].writes = results[sent.items:], items[sent.items:], parts[n].writes[sent.writes:]
		if len(parts[n].writes) == 0 {
			s.end(nil)
		}
	}
	return nil
}

// gather fills a request from the first parts. It stops short of a later one that cannot be sent.
func (w *writer) gather(ctx context.Context, parts []*part) (*bulk, []portion, error) {
	portions, size, count := w.measure(parts)
	request := &bulk{estimate: size, body: make([]byte, 0, size), items: make([]item, 0, count)}
	for n := range portions {
		before := *request
		// While the part queued, the lease may have run out, or another share may have failed.
		err := parts[n].turn.Await(ctx)
		for i := 0; i < portions[n].writes && err == nil; i++ {
			write := &parts[n].writes[i]
			err = w.add(request, write)
			if err != nil {
				err = message.Blame(write.Change.Message(), err)
			}
		}
		switch {
		case err != nil && n == 0:
			return nil, nil, err
		case err != nil:
			return &before, portions[:n], nil //nolint:nilerr // it fails again once it is first
		}
		portions[n].items = len(request.items) - len(before.items)
	}
	return request, portions, nil
}

// measure finds the writes of the next request, with their size and number.
func (w *writer) measure(parts []*part) (portions []portion, size, count int) {
	for n, p := range parts {
		writes, grown := 0, size
		for ; writes < len(p.writes) && grown < w.maxRequestBytes; writes++ {
			grown += sizeOf(&p.writes[writes])
		}
		if tooLarge := int(w.tooLarge.Load()); n > 0 && (writes == 0 || tooLarge > 0 && grown > tooLarge/2) {
			break
		}
		portions, size, count = append(portions, portion{writes: writes}), grown, count+writes
	}
	return portions, size, count
}
