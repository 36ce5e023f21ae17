package sluice

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	eventfilter "github.com/sluice/sluice/processor_eventfilter"
)

// RegisterHook makes a processor for `on_startup` or `on_shutdown` of a
// kafka_consumer. Like the other Register functions, it must be called before
// [Main], and panics if the name is invalid or is another processor's.
func RegisterHook(name string, hook func(context.Context) error) {
	register(name, function{call: func(ctx context.Context, _ []*copied) error { return hook(ctx) }})
}

// copied is a rule's or a subscription's copy of a message.
type copied = handler.Copy

// function is a processor that calls the user's code, and passes on the messages
// that it did not skip.
type function struct {
	call func(context.Context, []*copied) error
	// takesBatch is set if call may get several messages.
	takesBatch bool

	name    string
	log     *service.Logger
	skipped *service.MetricCounter
}

func register(name string, f function) {
	if _, taken := service.GlobalEnvironment().GetProcessorConfig(name); taken {
		panic(fmt.Sprintf("sluice: there is a processor named %q already: choose another name", name))
	}
	spec := service.NewConfigSpec().Summary("A function of this program.").Field(service.NewObjectField("").Default(map[string]any{}))
	handler.RegisterFunction(name, spec, f.takesBatch, func(res *service.Resources) handler.Function {
		built := f
		built.name, built.log, built.skipped = name, res.Logger(), plugin.NewSkipCounter(res)
		return built.run
	})
}

func (f *function) run(ctx context.Context, batch []*copied) error {
	// A skip of several is asked again for each, so that it takes no neighbours along.
	if f.takesBatch && len(batch) > 1 {
		if err := f.attempt(ctx, batch); !errors.Is(err, gate.ErrSkip) {
			return err
		}
	}
	skipped := 0
	for i, c := range batch {
		switch err := f.attempt(ctx, batch[i:i+1]); {
		case err == nil:
		case errors.Is(err, gate.ErrSkip):
			c.IsSkipped = true
			skipped++
			f.log.Debugf("%v", err)
		default:
			return message.Blame(c.Message(), err)
		}
	}
	if skipped > 0 {
		f.skipped.Incr(int64(skipped), eventfilter.SkippedByHandler)
	}
	return nil
}

func (f *function) attempt(ctx context.Context, batch []*copied) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = failure.Stopf("%s panicked: %v\n%s", f.name, cause, debug.Stack())
		}
	}()
	err = f.call(ctx, batch)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		// The shutdown may be what made it fail, and is no reason to drop the message.
		return failure.Retryf("%s was interrupted: %s", f.name, err.Error())
	case failure.IsClassified(err):
	case failure.IsOutage(err):
		err = Retry(err)
	default:
		err = Reject(err)
	}
	return fmt.Errorf("%s: %w", f.name, err)
}
