package gate

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/message"
)

// isRunOutput reports whether a runOutput stands in for c.
func isRunOutput(c engine.Component) bool {
	return isFileOutput(c) || c.Kind == engine.Output && c.Name == "drop"
}

// dropOutput stands in for `drop`, so that where a handler is the sink, no message is built for nothing.
type dropOutput struct{}

func (dropOutput) writeRuns(context.Context, *message.Attempt, []message.Run) error { return nil }
func (dropOutput) Close(context.Context) error                                      { return nil }

func init() {
	err := engine.Replacements.RegisterBatchOutput("drop", service.NewConfigSpec().Field(service.NewObjectField("").Default(map[string]any{})),
		func(_ *service.ParsedConfig, res *service.Resources) (_ service.BatchOutput, _ service.BatchPolicy, maxInFlight int, _ error) {
			NewStage(res)
			return runOutput{dropOutput{}, res.Metrics().NewCounter("output_sent")}, service.BatchPolicy{}, 1, nil
		})
	if err != nil {
		panic(err)
	}
}
