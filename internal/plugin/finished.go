package plugin

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/safety"
)

// finished holds what handlers made of a lane's messages until those are delivered,
// so that a batch can be sent again without calling them again.
//
// Once a handler repeats anything, all that came after must be repeated too. If it
// ran on change 1 again, and change 2 of the same row were recalled, its store would
// be left with change 1. So whatever cannot be recalled empties the whole record.
type finished struct {
	// hasEarlier spares handlers the search while nothing has failed.
	hasEarlier atomic.Bool

	mu sync.Mutex // guards all below
	// current is of the batch that is out. earlier is of those that failed, by number.
	current, earlier []outcome
}

// outcome is what one handler made of one message.
type outcome struct {
	handler *Handler
	// number is that of the source message in its lane.
	number  int64
	body    []byte
	results service.MessageBatch
	// recalledBy tells apart the equal messages that one source message was made into.
	recalledBy *ticket
	skipped    int32
	// isKept is false if the results hold other messages too.
	isKept bool
	// isUnchanged stands for results that are the message itself.
	isUnchanged bool
}

// finishedOf is nil, which records nothing, for a message of no lane.
func finishedOf(msg *service.Message) *finished {
	if lane := laneOf(msg); lane != nil {
		return &lane.finished
	}
	return nil
}

func (f *finished) search(number int64) int {
	i, _ := slices.BinarySearchFunc(f.earlier, number, func(o outcome, number int64) int { return cmp.Compare(o.number, number) })
	return i
}

func (f *finished) recall(h *Handler, msg *service.Message) (results service.MessageBatch, skipped int, isKnown bool) {
	if f == nil || !f.hasEarlier.Load() {
		return nil, 0, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if isMerged(msg) {
		f.earlier = nil
	}
	s := stampOf(msg)
	for i := f.search(s.number()); i < len(f.earlier) && f.earlier[i].number == s.number(); i++ {
		o := &f.earlier[i]
		if o.handler != h || o.recalledBy == s.segment.ticket {
			continue
		}
		if body, _ := msg.AsBytes(); !o.isKept || !bytes.Equal(body, o.body) {
			f.earlier = nil
			break
		}
		if o.recalledBy = s.segment.ticket; o.isUnchanged {
			results = append(results, msg)
		}
		for _, result := range o.results {
			results = append(results, result.Copy().WithContext(msg.Context()))
		}
		return results, int(o.skipped), true
	}
	return nil, 0, false
}

// begin appends an outcome for each message. It notes the bodies now, since the
// handler may change them.
func (f *finished) begin(outcomes []outcome, h *Handler, batch service.MessageBatch) []outcome {
	for i := 0; f != nil && i < len(batch); i++ {
		s := stampOf(batch[i])
		body, _ := batch[i].AsBytes()
		outcomes = append(outcomes, outcome{handler: h, number: s.number(), body: body, isKept: !isMerged(batch[i])})
	}
	return outcomes
}

// end records a call that ended well. It returns results that later processors may change.
func (f *finished) end(outcomes []outcome, batch, results service.MessageBatch, skipped int) service.MessageBatch {
	if f == nil {
		return results
	}
	outcomes[0].skipped = int32(skipped)
	if h := outcomes[0].handler; h.function != nil {
		markUnchanged(outcomes, batch, results)
	} else {
		share(outcomes, results, h.traits().Has(safety.Merges))
		results = results.Copy()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current = append(f.current, outcomes...)
	return results
}

// markUnchanged is for results that are some of the batch's own messages, in order.
func markUnchanged(outcomes []outcome, batch, results service.MessageBatch) {
	for i := 0; i < len(batch) && len(results) > 0; i++ {
		if outcomes[i].isUnchanged = batch[i] == results[0]; outcomes[i].isUnchanged {
			results = results[1:]
		}
	}
}

// share gives each result to the first message from the same source.
func share(outcomes []outcome, results service.MessageBatch, mayMerge bool) {
	canTell := len(results) == 0 || !mayMerge || outcomes[0].number == outcomes[len(outcomes)-1].number
	at := 0
	for _, result := range results {
		from := stampOf(result)
		for at < len(outcomes) && (from == nil || from.number() != outcomes[at].number) {
			at++
		}
		if canTell = canTell && at < len(outcomes); canTell {
			outcomes[at].results = append(outcomes[at].results, result)
		}
	}
	for i := range outcomes {
		outcomes[i].isKept = outcomes[i].isKept && canTell
	}
}

// answered is told of each batch's end. next is the first message that may be sent again.
func (f *finished) answered(hasFailed bool, next int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.earlier = f.earlier[f.search(next):]; hasFailed && len(f.current) > 0 {
		f.earlier = append(f.earlier, f.current...)
		slices.SortStableFunc(f.earlier, func(a, b outcome) int { return cmp.Compare(a.number, b.number) })
	}
	if len(f.earlier) == 0 {
		f.earlier = nil
	}
	clear(f.current)
	f.current = f.current[:0]
	f.hasEarlier.Store(f.earlier != nil)
}

// forget is for when messages are sent again that had been acknowledged.
func (f *finished) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.earlier = nil
}
