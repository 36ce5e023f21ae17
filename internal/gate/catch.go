package gate

import (
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
)

const catchName = "catch"

func init() {
	replaceProcessor(catchName, service.NewConfigSpec().Field(service.NewProcessorListField("").Default([]any{})),
		func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchProcessor, error) {
			steps, err := conf.FieldProcessorList()
			return catcher{steps}, err
		})
}

func replaceProcessor(name string, spec *service.ConfigSpec, build service.BatchProcessorConstructor) {
	if err := engine.Replacements.RegisterBatchProcessor(name, spec, build); err != nil {
		panic(err)
	}
}

// catcher is Benthos's catch, except that in a gate's scope an error which its own
// processors raise stands. Benthos would clear it, and send the message to the sink.
type catcher struct{ Steps }

func (c catcher) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	result := make(service.MessageBatch, 0, len(batch))
	for _, msg := range batch {
		recovered, err := service.MessageBatch{msg}, error(nil)
		if caught := msg.GetError(); caught != nil {
			recovered, err = c.recover(ctx, msg, caught)
		}
		if err != nil {
			return nil, err
		}
		result = append(result, recovered...)
	}
	if len(result) == 0 {
		return nil, nil
	}
	return []service.MessageBatch{result}, nil
}

func (c catcher) recover(ctx context.Context, msg *service.Message, caught error) (service.MessageBatch, error) {
	var inner *scope
	if scopeOf(ctx) != nil {
		ctx, inner = newScope(ctx, catchName)
		inner.caught = caught
	}
	batches, err := service.ExecuteProcessors(ctx, c.Steps, service.MessageBatch{msg})
	results := slices.Concat(batches...)
	for _, result := range results {
		if inner == nil || inner.failureOf(result) == nil {
			result.SetError(nil)
		} else if first, again := flagOf(caught), flagOf(result.GetError()); first != nil && again != nil {
			again.inherit(first)
		}
	}
	return results, err
}

// inherit makes a failure inside a catch count as the one that it caught. An outage
// that is thrown again is still one, unless the catch has said otherwise.
func (f *flag) inherit(caught *flag) {
	if f.cause == badMessage && caught.cause.mayPass() {
		f.cause = caught.cause
	}
	if !f.isPinned {
		f.charged, f.isPinned = caught.charged, caught.isPinned
	}
}

func (c cause) mayPass() bool { return c == outage || c == askedToRetry }
