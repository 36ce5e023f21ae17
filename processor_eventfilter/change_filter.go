package eventfilter

import (
	"context"
	"iter"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// changeFilter is the change_filter processor.
type changeFilter struct {
	rules []*rule
	handlers
	hasHandlers, isInOrder bool

	selectors        spares[selector]
	skipped, matched *service.MetricCounter
}

var _ plugin.RunWriter = (*changeFilter)(nil)

// ReadsRuns implements plugin.RunReader.
func (*changeFilter) ReadsRuns() {}

// selection is what the rules made of one shard.
type selection struct {
	copies message.Run
	// chosen has one for each copy, if there are handlers. counts is by rule.
	chosen []choice
	counts []int64
	skips  skips
	err    error
}

func (p *changeFilter) ProcessToRuns(ctx context.Context, batch service.MessageBatch, build bool) ([]message.Run, error) {
	sources, _ := message.RunsOf(batch)
	isDirect := p.areDirect(batch)
	defer p.countCalls()
	selections := message.Spread(sources, p.isInOrder, func(shards iter.Seq2[message.Run, *selection]) {
		s := p.selectors.take()
		defer p.selectors.put(s)
		for run, selection := range shards {
			*selection = p.choose(s, run, build || !isDirect)
		}
	}, nil)
	var runs []message.Run
	var skips skips
	for i := range selections {
		s := &selections[i]
		if s.err != nil {
			return nil, s.err
		}
		skips.add(&s.skips)
		if s.copies.Len() > 0 {
			runs = append(runs, s.copies)
		}
	}
	if p.hasHandlers && len(runs) > 0 {
		var err error
		runs, err = dispatch(ctx, runs, selections, message.AttemptOf(batch...), isDirect, &skips)
		if err != nil {
			return nil, err
		}
	}
	p.count(selections, &skips)
	return runs, nil
}

func (p *changeFilter) choose(s *selector, run message.Run, build bool) (result selection) {
	result.counts, s.chosen = make([]int64, len(p.rules)), s.chosen[:0]
	for i := range run.Len() {
		s.input.Item = run.Item(i)
		item, earlier := &s.input.Item, len(s.chosen)
		if isTombstone(item, item.Body()) {
			result.skips[skippedTombstone]++
			continue
		}
		if err := s.choose(p.rules, i); err != nil {
			result.err = message.Blame(item.Message(), err)
			break
		}
		if len(s.chosen) == earlier {
			result.skips[skippedUnmatched]++
		}
	}
	for i := range s.chosen {
		result.counts[s.chosen[i].rule.index]++
	}
	if p.hasHandlers {
		result.chosen = slices.Clone(s.chosen)
	}
	clear(s.chosen) // its keys hold on to their chunks
	result.copies = s.editor.Finish(run, build)
	return result
}

func (p *changeFilter) count(selections []selection, skips *skips) {
	skips.addTo(p.skipped)
	for _, r := range p.rules {
		var count int64
		for i := range selections {
			count += selections[i].counts[r.index]
		}
		if count > 0 {
			p.matched.Incr(count, r.name)
		}
	}
}
