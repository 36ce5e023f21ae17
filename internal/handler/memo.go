package handler

import (
	"bytes"
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// memo holds what handlers made of a lane's messages until those are delivered,
// so that a batch can be sent again without calling them again.
//
// Once a handler repeats anything, all that came after must be repeated too. If it
// ran on change 1 again, and change 2 of the same row were recalled, its store would
// be left with change 1. So whatever cannot be recalled empties the whole record.
type memo struct {
	// hasEarlier spares handlers the search while nothing has failed.
	hasEarlier atomic.Bool

	mu sync.Mutex // guards all below
	// current is of the batches in flight. earlier is of those that failed, by number.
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
	recalledBy *message.Attempt
	skipped    int32
	// isKept is false if the results hold other messages too.
	isKept bool
	// isUnchanged stands for results that are the message itself.
	isUnchanged bool
}

// memoOf is nil, which records nothing, behind a stock input.
func memoOf(a *message.Attempt) *memo {
	if a != nil {
		return a.Memo(func() lane.Memo { return &memo{} }).(*memo)
	}
	return nil
}

func (m *memo) search(number int64) int {
	i, _ := slices.BinarySearchFunc(m.earlier, number, func(o outcome, number int64) int { return cmp.Compare(o.number, number) })
	return i
}

// find returns what h made of the message in an earlier attempt, or nil.
func (m *memo) find(h *Handler, item *message.Item) *outcome {
	if !m.hasEarlier.Load() {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s, _ := item.Stamp()
	if s.IsMerged() {
		m.earlier = nil
	}
	for i := m.search(s.Number()); i < len(m.earlier) && m.earlier[i].number == s.Number(); i++ {
		o := &m.earlier[i]
		if o.handler != h || o.recalledBy == s.Attempt() {
			continue
		}
		if !o.isKept || !bytes.Equal(item.Body(), o.body) {
			m.earlier = nil
			break
		}
		o.recalledBy = s.Attempt()
		return new(*o)
	}
	return nil
}

// recall is find for the steps of a handler.
func (m *memo) recall(h *Handler, msg *service.Message) (results service.MessageBatch, skipped int, isKnown bool) {
	if m == nil || !m.hasEarlier.Load() {
		return nil, 0, false
	}
	o := m.find(h, new(message.ItemOf(msg)))
	if o == nil {
		return nil, 0, false
	}
	for _, result := range o.results {
		results = append(results, result.Copy().WithContext(msg.Context()))
	}
	return results, int(o.skipped), true
}

// begin appends an outcome for each message. It notes the bodies now, since the
// handler may change them.
func (m *memo) begin(outcomes []outcome, h *Handler, batch service.MessageBatch) []outcome {
	for i := 0; m != nil && i < len(batch); i++ {
		s := message.StampOf(batch[i])
		outcomes = append(outcomes, outcome{handler: h, number: s.Number(), body: message.BodyOf(batch[i]), isKept: !s.IsMerged()})
	}
	return outcomes
}

// end records a call that ended well. It returns results that later processors may change.
func (m *memo) end(outcomes []outcome, results service.MessageBatch, skipped int) service.MessageBatch {
	if m == nil {
		return results
	}
	outcomes[0].skipped = int32(skipped)
	share(outcomes, results, outcomes[0].handler.traits().Has(safety.Merges))
	results = results.Copy()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current = append(m.current, outcomes...)
	return results
}

// endCalls records the messages that a Function has finished.
func (m *memo) endCalls(h *Handler, copies []*Copy) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range copies {
		s, _ := c.Stamp()
		m.current = append(m.current, outcome{handler: h, number: s.Number(), body: c.Body(), isKept: !s.IsMerged(), isUnchanged: !c.IsSkipped})
	}
}

// share gives each result to the first message from the same source.
func share(outcomes []outcome, results service.MessageBatch, mayMerge bool) {
	canTell := len(results) == 0 || !mayMerge || outcomes[0].number == outcomes[len(outcomes)-1].number
	at := 0
	for _, result := range results {
		from := message.StampOf(result)
		for at < len(outcomes) && (from == nil || from.Number() != outcomes[at].number) {
			at++
		}
		canTell = canTell && at < len(outcomes)
		if canTell {
			outcomes[at].results = append(outcomes[at].results, result)
		}
	}
	for i := range outcomes {
		outcomes[i].isKept = outcomes[i].isKept && canTell
	}
}

// Forget implements lane.Memo.
func (m *memo) Forget(below int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.current = slices.DeleteFunc(m.current, func(o outcome) bool { return o.number < below })
	m.earlier = m.earlier[m.search(below):]
	if len(m.earlier) == 0 {
		m.earlier = nil
	}
	m.hasEarlier.Store(m.earlier != nil)
}

// Rewind implements lane.Memo.
func (m *memo) Rewind() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.earlier, m.current = append(m.earlier, m.current...), nil
	slices.SortStableFunc(m.earlier, func(a, b outcome) int { return cmp.Compare(a.number, b.number) })
	m.hasEarlier.Store(len(m.earlier) > 0)
}
