package eventfilter

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// subscriptions is the event_subscription processor.
type subscriptions struct {
	all []*subscription
	handlers
	hasHandlers, isInOrder bool
	nameFields             []string
	nameSlots              []int
	// slots numbers every field that the config mentions.
	slots map[string]int
	// needed is the fields that are read of a message.
	needed     jsonscan.Choice
	routes     map[string]*route
	otherRoute *route
	recipients []*recipient

	events           spares[event]
	skipped, matched *service.MetricCounter
	log              *service.Logger
	warnedAt         [len(skipLabels)]atomic.Int64
}

// route lists the subscriptions that take one event name.
type route struct {
	label      string
	recipients []*recipient
}

// recipient is a subscription on one route, which is what matches are counted by.
type recipient struct {
	*subscription
	route *route
	// label is nil on the route of all other names.
	label *message.Label
	// index is its place among the recipients of all routes.
	index int
}

// offers are the copies made of one shard, in order, and whom each is for.
type offers struct {
	runs       []message.Run
	recipients []*recipient
	// copies are those in runs, while they wait for their subscribers.
	copies []*handler.Copy
	skips  skips
}

var _ plugin.RunWriter = (*subscriptions)(nil)

// ReadsRuns implements plugin.RunReader.
func (*subscriptions) ReadsRuns() {}

func (p *subscriptions) ProcessToRuns(ctx context.Context, batch service.MessageBatch, build bool) (_ []message.Run, err error) {
	sources, _ := message.RunsOf(batch)
	isDirect := p.areDirect(batch)
	defer p.countCalls()
	// Subscribers that take one message at a time can start while later shards are being read.
	var callEarly func(*offers)
	if p.hasHandlers && isDirect && p.takeSingles(message.AttemptOf(batch...)) {
		callEarly = func(o *offers) {
			if err == nil {
				err = o.dispatch(ctx, isDirect)
			}
		}
	}
	made := message.Spread(sources, p.isInOrder, func(shards iter.Seq2[message.Run, *offers]) {
		e := p.events.take()
		defer p.events.put(e)
		for run, o := range shards {
			*o = p.offerAll(e, run, build || !isDirect)
		}
	}, callEarly)

	all := offers{recipients: make([]*recipient, 0, message.Count(batch))}
	for i := range made {
		all.skips.add(&made[i].skips)
		all.runs, all.recipients, all.copies = append(all.runs, made[i].runs...), append(all.recipients, made[i].recipients...), append(all.copies, made[i].copies...)
	}
	if p.hasHandlers && callEarly == nil {
		err = all.dispatch(ctx, isDirect)
	}
	if err != nil {
		return nil, err
	}
	p.count(&all)
	return all.runs, nil
}

func (p *subscriptions) offerAll(e *event, run message.Run, build bool) offers {
	if e.fields == nil {
		e.fields = make([]string, len(p.slots))
	}
	o := offers{recipients: make([]*recipient, 0, run.Len())}
	for i := range run.Len() {
		e.Item = run.Item(i)
		p.offer(&o, e, i)
	}
	if copies := e.editor.Finish(run, build); copies.Len() > 0 {
		o.runs = []message.Run{copies}
	}
	if p.hasHandlers {
		o.copies = handler.CopiesOf(o.runs...)
	}
	return o
}

// dispatch leaves in runs what the subscribers make of the copies. Only neighbours share a
// call, since one subscriber's work may depend on what another did with an earlier message.
func (o *offers) dispatch(ctx context.Context, isDirect bool) (err error) {
	var result service.MessageBatch
	for start, end := 0, 0; start < len(o.copies); start = end {
		s := o.recipients[start].subscription
		for end < len(o.copies) && o.recipients[end].subscription == s {
			end++
		}
		if isDirect {
			err = s.handler.Call(ctx, o.copies[start:end])
		} else {
			batch := make(service.MessageBatch, end-start)
			for i := range batch {
				batch[i] = o.copies[start+i].Message()
			}
			var skipped int
			batch, skipped, err = s.handler.Run(ctx, batch)
			result = append(result, batch...)
			o.skips[skippedByHandler] += skipped
		}
		if err != nil {
			return fmt.Errorf("subscription %s: %w", s.name, err)
		}
	}
	if isDirect {
		o.runs = unskipped(o.runs, o.copies)
	} else {
		o.runs = runsOf(result)
	}
	o.copies = nil
	return nil
}

// offer adds the copies of the event's item. index is its place in the shard.
func (p *subscriptions) offer(o *offers, e *event, index int) {
	item, body := &e.Item, e.Item.Body()
	if isTombstone(item, body) {
		o.skips[skippedTombstone]++
		return
	}
	if err := e.read(body, p.needed, p.slots); err != nil {
		reason := skippedInvalidJSON
		if errors.Is(err, jsonscan.ErrArray) {
			reason = skippedMissingName
		}
		p.skip(o, reason, item, "%v", err)
		return
	}
	name, named := e.name(p.nameSlots)
	if !named {
		p.skip(o, skippedMissingName, item, "it has no name, as a string in the first of %q that it has", p.nameFields)
		return
	}
	r := p.routes[name]
	if r == nil {
		r = p.otherRoute
	}
	first, failed := len(o.recipients), false
	for _, s := range r.recipients {
		if matches, err := s.matches(e); err != nil {
			failed = true
			p.skip(o, skippedFilterError, item, "the filter of subscription %s failed: %v", s.name, err)
		} else if matches {
			o.recipients = append(o.recipients, s)
		}
	}
	if len(o.recipients) == first && !failed {
		o.skips[skippedUnmatched]++
	}
	for _, s := range o.recipients[first:] {
		label := s.label
		if label == nil {
			label = s.labelFor(strings.Clone(name)) // it may outlive the chunk
		}
		e.editor.Text = s.appendKept(e.editor.Text, e)
		e.editor.Add(index, message.Edit{Label: label})
	}
}

// skip logs once a minute for each reason.
func (p *subscriptions) skip(o *offers, reason skipReason, item *message.Item, format string, args ...any) {
	o.skips[reason]++
	now, last := time.Now().Unix(), p.warnedAt[reason].Load()
	if now-last < 60 || !p.warnedAt[reason].CompareAndSwap(last, now) {
		return
	}
	which := "a message"
	if chunk, index, ok := message.SourceOf(item.Message()); ok {
		which = "the message at " + chunk.Position(index)
	}
	p.log.Warnf("Skipped %s: %s (sluice_skipped_total counts all with the reason %s)", which, fmt.Sprintf(format, args...), skipLabels[reason])
}

func (p *subscriptions) count(o *offers) {
	o.skips.addTo(p.skipped)
	counts := make([]int64, len(p.recipients))
	for _, s := range o.recipients {
		counts[s.index]++
	}
	for i, count := range counts {
		if s := p.recipients[i]; count > 0 {
			p.matched.Incr(count, s.name, s.route.label)
		}
	}
}
