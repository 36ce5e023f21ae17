package eventfilter

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/message"
)

// dispatch passes the copies in runs through their rules' handlers.
func dispatch(ctx context.Context, runs []message.Run, selections []selection, a *message.Attempt, isDirect bool, skips *skips) (_ []message.Run, err error) {
	for _, run := range runs {
		run.Retain() // a function may keep what it is given
	}
	copies := handler.CopiesOf(runs...)
	chosen := make([]choice, 0, len(copies))
	for i := range selections {
		chosen = append(chosen, selections[i].chosen...)
	}
	var result service.MessageBatch
	rest := copies
	for stage := range stages(chosen) {
		if isDirect {
			err = callStage(ctx, callsOf(stage, a), rest)
		} else {
			result, err = runStage(ctx, result, callsOf(stage, a), rest, skips)
		}
		if err != nil {
			return nil, err
		}
		rest = rest[len(stage):]
	}
	if isDirect {
		return unskipped(runs, copies), nil
	}
	return runsOf(result), nil
}

// stages cuts a batch wherever giving each rule its changes at once could leave
// a store that two rules share with a row's older state. Within a stage, all the
// changes of a row go to the same rules, so whichever runs last ends on the newest.
func stages(chosen []choice) iter.Seq[[]choice] {
	type row struct {
		table tableName
		key   string
	}
	sameRule := func(a, b choice) bool { return a.rule == b.rule }
	return func(yield func([]choice) bool) {
		var seen map[row][]choice
		start, afterStatement := 0, false
		for i, end := 0, 0; i < len(chosen); i = end {
			for end++; end < len(chosen) && !chosen[end].opens; {
				end++
			}
			c, copies := &chosen[i], chosen[i:end]
			if len(c.table.rules) == 1 {
				continue
			}
			id := row{c.table.name, c.key}
			earlier, statement := seen[id], !c.op.IsRow()
			if i > start && (statement || afterStatement || earlier != nil && !slices.EqualFunc(earlier, copies, sameRule)) {
				if !yield(chosen[start:i]) {
					return
				}
				start, seen = i, nil
			}
			if seen == nil {
				seen = map[row][]choice{}
			}
			seen[id], afterStatement = copies, statement
		}
		yield(chosen[start:])
	}
}

// call is what one handler gets at once.
type call struct {
	rule *rule
	// indexes has each message's index in the stage.
	indexes []int
	// run counts the changes of table before the call's last message.
	run int
	op  change.Op
}

// callsOf returns the calls in the order of their first messages.
func callsOf(stage []choice, a *message.Attempt) (calls []*call) {
	open, run := map[*rule]*call{}, 0
	var current *call
	for i := range stage {
		c := &stage[i]
		if i > 0 && c.table != stage[i-1].table && c.table.name != stage[i-1].table.name {
			run++
		}
		if i == 0 || stage[i-1].rule != c.rule {
			current = open[c.rule]
		}
		endsRun := current != nil && (c.rule.level != levelBatch && current.run != run || c.rule.level == levelOperation && current.op != c.op)
		if current == nil || endsRun || stage[i-1].rule != c.rule && c.rule.handler.TakesSingles(a) {
			current = &call{rule: c.rule, run: run, op: c.op}
			open[c.rule], calls = current, append(calls, current)
		}
		current.indexes = append(current.indexes, i)
	}
	return calls
}

// callStage calls a stage's functions. copies start with the stage's.
func callStage(ctx context.Context, calls []*call, copies []*handler.Copy) error {
	for _, c := range calls {
		taken := make([]*handler.Copy, len(c.indexes))
		for i, index := range c.indexes {
			taken[i] = copies[index]
		}
		if err := c.rule.handler.Call(ctx, taken); err != nil {
			return fmt.Errorf("rule %s: %w", c.rule.name, err)
		}
	}
	return nil
}

// indexed is a message's context, which tells where its results belong.
type indexed struct {
	context.Context
	call  *call
	index int
}

func (p *indexed) Value(key any) any {
	if key == p.call {
		return p
	}
	return p.Context.Value(key)
}

// runStage runs a stage's handlers, and appends their results in source order.
func runStage(ctx context.Context, result service.MessageBatch, calls []*call, copies []*handler.Copy, skips *skips) (service.MessageBatch, error) {
	type output struct {
		msg   *service.Message
		index int
	}
	interleaved := slices.ContainsFunc(calls, func(c *call) bool { return c.indexes[len(c.indexes)-1]-c.indexes[0] >= len(c.indexes) })
	var outputs []output
	for _, c := range calls {
		hasHandler := !c.rule.handler.IsEmpty()
		batch := make(service.MessageBatch, len(c.indexes))
		for i, index := range c.indexes {
			batch[i] = copies[index].Message()
		}
		if interleaved && hasHandler {
			contexts := make([]indexed, len(batch))
			for i, msg := range batch {
				contexts[i] = indexed{msg.Context(), c, c.indexes[i]}
				batch[i] = msg.WithContext(&contexts[i])
			}
		}
		handled, skipped, err := c.rule.handler.Run(ctx, batch)
		if err != nil {
			return nil, fmt.Errorf("rule %s: %w", c.rule.name, err)
		}
		skips[skippedByHandler] += skipped
		index := c.indexes[0]
		for i, msg := range handled {
			if !hasHandler {
				index = c.indexes[i]
			} else if from, ok := msg.Context().Value(c).(*indexed); ok {
				index = max(index, from.index) // the handler's own order stands
			}
			outputs = append(outputs, output{msg, index})
		}
	}
	if interleaved {
		slices.SortStableFunc(outputs, func(a, b output) int { return cmp.Compare(a.index, b.index) })
	}
	for _, o := range outputs {
		result = append(result, o.msg)
	}
	return result, nil
}
