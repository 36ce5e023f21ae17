package engine

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type statusful[S any] interface {
	ConnectionStatus() S
	TriggerCloseNow()
	WaitForClose(context.Context) error
}

type streamedInput[T, S any] interface {
	statusful[S]
	TransactionChan() <-chan T
	TriggerStopConsuming()
}

type streamedOutput[T, S any] interface {
	statusful[S]
	Consume(<-chan T) error
}

type gatedInput[T, S any] struct {
	streamedInput[T, S]
	relay *relay[T]
}

func gatingInput[C, M any, R streamedInput[T, S], T, S any](build func(C, M) (R, error)) gating[C, M, R] {
	return func(conf C, mgr M, gates func() Gates) (R, error) {
		built, err := build(conf, mgr)
		if err != nil {
			return built, err
		}
		if gate := gates().Outer; gate != nil {
			input := gatedInput[T, S]{built, newRelay[T](gate)}
			go input.relay.run(built.TransactionChan())
			built = as(built, input)
		}
		return built, nil
	}
}

func (g gatedInput[T, S]) TransactionChan() <-chan T { return g.relay.out }

func (g gatedInput[T, S]) TriggerCloseNow() {
	g.relay.abort()
	g.streamedInput.TriggerCloseNow()
}

type gatedOutput[T, S any] struct {
	streamedOutput[T, S]
	relay *relay[T]
}

func gateOutput[R streamedOutput[T, S], T, S any](output R, gate Gate) R {
	if gate == nil {
		return output
	}
	return as(output, gatedOutput[T, S]{output, newRelay[T](gate)})
}

func (g gatedOutput[T, S]) Consume(in <-chan T) error {
	err := g.streamedOutput.Consume(g.relay.out)
	if err == nil {
		go g.relay.run(in)
	}
	return err
}

func (g gatedOutput[T, S]) TriggerCloseNow() {
	g.relay.abort()
	g.streamedOutput.TriggerCloseNow()
}

// aroundOutput builds an output without its processors, so that a gate can stand
// between the two.
func aroundOutput[C, M, X any, R streamedOutput[T, S], T, S any](
	hooks Interceptor, stock, replacement func(C, M, ...X) (R, error),
) func(C, M, ...X) (R, error) {
	return func(conf C, mgr M, pipelines ...X) (R, error) {
		return around(hooks, func(conf C, mgr M, gates func() Gates) (R, error) {
			bare, build := conf, stock
			as(anOutputConf, &bare).Processors = nil
			if isReplaced(Output, as(anOutputConf, &bare).Type) {
				build = replacement
			}
			built, err := build(bare, mgr)
			if err != nil {
				return built, err
			}
			chosen, withProcessors := gates(), as(anOutputConf, &conf)
			built = gateOutput(built, chosen.Inner)
			if len(withProcessors.Processors)+len(pipelines) == 0 {
				return built, nil
			}
			withProcessors.Type, withProcessors.Plugin = carrierName, carrier[R]{output: built}
			whole, err := replacement(conf, mgr, pipelines...)
			if err != nil {
				built.TriggerCloseNow()
				return whole, err
			}
			return gateOutput(whole, chosen.Outer), nil
		})(conf, mgr)
	}
}

// carrierName is an output that is only a way to have Benthos put processors before
// one that is built already. Its config is a carrier of that one.
const carrierName = "carrier"

type carrier[R any] struct {
	service.BatchOutput
	output R
}

func (c carrier[R]) Unwrap() R { return c.output }

func init() {
	err := Replacements.RegisterBatchOutput(carrierName, service.NewConfigSpec().Field(service.NewAnyField("")),
		func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			config, err := conf.FieldAny()
			output, _ := config.(service.BatchOutput)
			return output, service.BatchPolicy{}, 1, err
		})
	if err != nil {
		panic(err)
	}
}
