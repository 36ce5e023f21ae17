package engine

import (
	"context"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
)

type streamedInput[T, S any] interface {
	closable
	ConnectionStatus() S
	TransactionChan() <-chan T
	TriggerStopConsuming()
}

type streamedOutput[T, S any] interface {
	closable
	ConnectionStatus() S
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
			bare, build := conf, constructorOf(Output, as(anOutputConf, &conf).Type, stock, replacement)
			as(anOutputConf, &bare).Processors = nil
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

// Write passes a batch on, and waits for its acknowledgement. In between, once the next
// component has the batch, it calls taken, which may be nil.
type Write func(batch service.MessageBatch, taken func()) error

// Gate stands between two of a stream's components.
type Gate interface {
	// OrderKey is nil for a batch that goes past the gate untouched. Batches with equal
	// keys go through one after another, in the order in which they came.
	OrderKey(first *service.Message) any
	// Pass returns the batch's acknowledgement. ctx ends when the stream is cut off.
	Pass(ctx context.Context, batch service.MessageBatch, next Write) error
	// End follows the last batch.
	End()
}

// relay moves Benthos's transactions through a gate.
type relay[T any] struct {
	gate  Gate
	out   chan T
	ctx   context.Context
	abort context.CancelFunc
	// busy has, for each key that is in the gate, a channel that closes when it leaves.
	busy sync.Map
}

func newRelay[T any](gate Gate) *relay[T] {
	r := &relay[T]{gate: gate, out: make(chan T)}
	r.ctx, r.abort = context.WithCancel(context.Background())
	return r
}

func (r *relay[T]) run(in <-chan T) {
	var passing sync.WaitGroup
	defer close(r.out)
	defer r.gate.End()
	defer passing.Wait()
	for {
		var transaction T
		var isOpen bool
		select {
		case transaction, isOpen = <-in:
		case <-r.ctx.Done():
		}
		if !isOpen {
			return
		}
		payload := as(aTransaction, &transaction).Payload
		var key any
		if len(payload) > 0 {
			key = r.gate.OrderKey(service.NewInternalMessage(payload[0]))
		}
		if key == nil {
			if err := r.send(transaction); err != nil {
				r.acknowledge(transaction, err)
			}
			continue
		}
		if earlier, isBusy := r.busy.Load(key); isBusy {
			<-earlier.(chan struct{})
		}
		left := make(chan struct{})
		r.busy.Store(key, left)
		passing.Go(func() {
			err := r.gate.Pass(r.ctx, publicBatch(payload), r.write)
			r.busy.Delete(key)
			close(left)
			r.acknowledge(transaction, err)
		})
	}
}

func (r *relay[T]) send(transaction T) error {
	select {
	case r.out <- transaction:
		return nil
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}

func (r *relay[T]) write(batch service.MessageBatch, taken func()) error {
	var transaction T
	acked := make(chan error, 1)
	built := as(aTransaction, &transaction)
	*built = *built.WithContext(context.Background())
	setPayload(&built.Payload, batch)
	*(*chan<- error)(unsafe.Add(unsafe.Pointer(built), responseOffset)) = acked
	if err := r.send(transaction); err != nil {
		return err
	}
	if taken != nil {
		taken()
	}
	select {
	case err := <-acked:
		return err
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
}

func setPayload[B ~[]P, P any](payload *B, batch service.MessageBatch) {
	*payload = internalBatch[B](batch)
}

var responseOffset = offsetOf(reflect.TypeOf(aTransaction).Elem(), "responseChan", reflect.TypeFor[chan<- error]())

// acknowledge also answers after an abort, since the sender may be another
// stream, which runs on.
func (r *relay[T]) acknowledge(transaction T, err error) {
	ctx := r.ctx
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.Background(), time.Second)
		defer cancel()
	}
	_ = as(aTransaction, &transaction).Ack(ctx, err)
}
