package delivery

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const guardName = "sluice_guard"

func init() {
	ours[guardName] = true
	spec := service.NewConfigSpec().
		Categories("Utility").
		Summary("Rejects a message that an earlier processor failed on, so that it never reaches the sink.").
		Description("Sluice puts this before every output by itself. List it only to reject failed messages sooner, such as before a processor with side effects.").
		Field(service.NewObjectField("").Default(map[string]any{}))
	service.MustRegisterBatchProcessor(guardName, spec,
		func(*service.ParsedConfig, *service.Resources) (service.BatchProcessor, error) { return guard{}, nil })
}

type guard struct{}

func (guard) ProcessBatch(_ context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	if !screen(batch) {
		return nil, nil
	}
	return []service.MessageBatch{batch}, nil
}

func (guard) Close(context.Context) error { return nil }

// screen reports whether the batch may go on. Behind a stock input it always
// may, as in stock Benthos.
func screen(batch service.MessageBatch) bool {
	if err := FirstFlag(batch); err != nil {
		return !fail(batch, err)
	}
	return !abandonIfDoomed(batch)
}
