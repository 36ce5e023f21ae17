package eventfilter

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
)

// subscriptions is the event_subscription processor.
type subscriptions struct {
	all        []*subscription
	nameFields []string
	nameSlots  []int
	// slots numbers every field that the config mentions.
	slots      map[string]int
	routes     map[string]*route
	otherRoute *route

	events           spares[event]
	skipped, matched *service.MetricCounter
	log              *service.Logger
	warnedAt         [len(skipLabels)]atomic.Int64
}

// route lists the subscriptions that take one event name.
type route struct {
	label      string
	nameMeta   any // nil for the route of all other names
	recipients []recipient
}

// recipient is a subscription on one route, which is what matches are counted by.
type recipient struct {
	*subscription
	route *route
}

// offers are the copies made of one batch, in order, and whom each is for.
type offers struct {
	copies     service.MessageBatch
	recipients []*recipient
	skips      skips
}

func (p *subscriptions) Process(ctx context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	o := offers{copies: make(service.MessageBatch, 0, len(batch)), recipients: make([]*recipient, 0, len(batch))}
	e := p.events.take()
	if e.fields == nil {
		e.fields = make([]string, len(p.slots))
	}
	for _, msg := range batch {
		p.offer(&o, e, msg)
	}
	p.events.put(e)

	// Only neighbours share a call, since one subscriber's work may depend on
	// what another did with an earlier message.
	result := make(service.MessageBatch, 0, len(o.copies))
	for start, end := 0, 0; start < len(o.copies); start = end {
		s := o.recipients[start].subscription
		for end < len(o.copies) && o.recipients[end].subscription == s {
			end++
		}
		handled, skipped, err := s.handler.Run(ctx, o.copies[start:end:end])
		if err != nil {
			return nil, fmt.Errorf("subscription %s: %w", s.name, err)
		}
		result = append(result, handled...)
		o.skips[skippedByHandler] += skipped
	}
	p.count(&o)
	return result, nil
}

func (p *subscriptions) offer(o *offers, e *event, msg *service.Message) {
	if kafkaclient.IsTombstone(msg) {
		o.skips[skippedTombstone]++
		return
	}
	if err := e.read(message.BodyOf(msg), p.slots); err != nil {
		reason := skippedInvalidJSON
		if errors.Is(err, jsonscan.ErrArray) {
			reason = skippedMissingName
		}
		p.skip(o, reason, msg, "%v", err)
		return
	}
	name, named := e.name(p.nameSlots)
	if !named {
		p.skip(o, skippedMissingName, msg, "it has no name, as a string in the first of %q that it has", p.nameFields)
		return
	}
	r := p.routes[name]
	if r == nil {
		r = p.otherRoute
	}
	e.Message = msg
	first, failed := len(o.recipients), false
	for i := range r.recipients {
		s := &r.recipients[i]
		if matches, err := s.matches(e); err != nil {
			failed = true
			p.skip(o, skippedFilterError, msg, "the filter of subscription %s failed: %v", s.name, err)
		} else if matches {
			o.recipients = append(o.recipients, s)
		}
	}
	if len(o.recipients) == first && !failed {
		o.skips[skippedUnmatched]++
	}
	nameMeta := r.nameMeta
	for i := first; i < len(o.recipients); i++ {
		if nameMeta == nil {
			nameMeta = name
		}
		projected := copyOf(msg, i == len(o.recipients)-1)
		projected.SetBytes(o.recipients[i].project(e))
		projected.MetaSetMut(MetaSubscription, o.recipients[i].nameMeta)
		projected.MetaSetMut(MetaEventName, nameMeta)
		o.copies = append(o.copies, projected)
	}
}

// skip logs once a minute for each reason.
func (p *subscriptions) skip(o *offers, reason skipReason, msg *service.Message, format string, args ...any) {
	o.skips[reason]++
	now, last := time.Now().Unix(), p.warnedAt[reason].Load()
	if now-last < 60 || !p.warnedAt[reason].CompareAndSwap(last, now) {
		return
	}
	which := "a message"
	if chunk, index, ok := message.SourceOf(msg); ok {
		which = "the message at " + chunk.Position(index)
	}
	p.log.Warnf("Skipped %s: %s (sluice_skipped_total counts all with the reason %s)", which, fmt.Sprintf(format, args...), skipLabels[reason])
}

func (p *subscriptions) count(o *offers) {
	o.skips.addTo(p.skipped)
	counts := map[*recipient]int64{}
	for _, s := range o.recipients {
		counts[s]++
	}
	for s, count := range counts {
		p.matched.Incr(count, s.name, s.route.label)
	}
}

func (p *subscriptions) Close(ctx context.Context) (err error) {
	for _, s := range p.all {
		err = errors.Join(err, s.handler.Close(ctx))
	}
	return err
}
