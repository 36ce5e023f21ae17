package eventfilter

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
)

// changeFilter is the change_filter processor.
type changeFilter struct {
	rules       []*rule
	hasHandlers bool

	selectors        spares[selector]
	skipped, matched *service.MetricCounter
}

func (p *changeFilter) Process(ctx context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	var skips skips
	chosen, err := p.choose(batch, &skips)
	if err != nil {
		return nil, err
	}
	result := make(service.MessageBatch, 0, len(chosen))
	if p.hasHandlers {
		for stage := range stages(chosen) {
			result, err = runStage(ctx, result, stage, &skips)
			if err != nil {
				return nil, err
			}
		}
	} else {
		for i := range chosen {
			result = append(result, chosen[i].msg)
		}
	}
	p.count(chosen, &skips)
	return result, nil
}

func (p *changeFilter) choose(batch service.MessageBatch, skips *skips) (_ []choice, err error) {
	s := p.selectors.take()
	defer p.selectors.put(s)
	chosen := make([]choice, 0, len(batch))
	for _, msg := range batch {
		if kafkaclient.IsTombstone(msg) {
			skips[skippedTombstone]++
			continue
		}
		earlier := len(chosen)
		chosen, err = s.choose(chosen, p.rules, msg)
		if err != nil {
			return nil, message.Blame(msg, err)
		}
		if len(chosen) == earlier {
			skips[skippedUnmatched]++
		}
	}
	return chosen, nil
}

func (p *changeFilter) count(chosen []choice, skips *skips) {
	skips.addTo(p.skipped)
	counts := make([]int64, len(p.rules))
	for i := range chosen {
		counts[chosen[i].rule.index]++
	}
	for i, count := range counts {
		if count > 0 {
			p.matched.Incr(count, p.rules[i].name)
		}
	}
}

func (p *changeFilter) Close(ctx context.Context) (err error) {
	for _, r := range p.rules {
		err = errors.Join(err, r.handler.Close(ctx))
	}
	return err
}
