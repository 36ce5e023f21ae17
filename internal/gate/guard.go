package gate

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const guardName = "sluice_guard"

func init() {
	spec := service.NewConfigSpec().
		Categories("Utility").
		Summary("Keeps `cached` from storing a message that a processor failed on.").
		Description("Sluice adds this by itself. There is no need to list it.").
		Field(service.NewObjectField("").Default(map[string]any{}))
	service.MustRegisterBatchProcessor(guardName, spec,
		func(*service.ParsedConfig, *service.Resources) (service.BatchProcessor, error) { return guard{}, nil })
}

// guard does nothing. Its gate turns a failed message into an error of the whole call.
type guard struct{}

func (guard) ProcessBatch(_ context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	return []service.MessageBatch{batch}, nil
}

func (guard) Close(context.Context) error { return nil }
