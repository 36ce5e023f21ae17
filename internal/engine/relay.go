package engine

import (
	"context"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Write passes a batch on, and waits for its acknowledgement.
type Write func(service.MessageBatch) error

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

func (r *relay[T]) write(batch service.MessageBatch) error {
	var transaction T
	acked := make(chan error, 1)
	built := as(aTransaction, &transaction)
	*built = *built.WithContext(context.Background())
	setPayload(&built.Payload, batch)
	*(*chan<- error)(unsafe.Add(unsafe.Pointer(built), responseOffset)) = acked
	if err := r.send(transaction); err != nil {
		return err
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
