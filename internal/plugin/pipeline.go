package plugin

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/heap"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
)

// pipeline is where an input's lanes meet Benthos. Lanes push batches, and Benthos pulls them.
type pipeline struct {
	keys
	// reading ends when no more batches will be handed out.
	reading    context.Context
	sender     message.Sender
	stage      *gate.Stage
	batches    chan batch
	deadLetter *service.OwnedOutput
	received   *service.MetricCounter // Benthos's own
}

var _ lane.Pipeline[message.Chunk] = (*pipeline)(nil)

func newPipeline(reading context.Context, res *service.Resources, settings settings) *pipeline {
	heap.Tune() // for a program that builds its own streams
	return &pipeline{
		keys:    keys{allowsUnsafe: settings.allowUnsafe, log: res.Logger()},
		reading: reading, sender: message.Sender{AllowsUnsafe: settings.allowUnsafe}, stage: gate.NewStage(res),
		batches: make(chan batch), deadLetter: settings.deadLetter, received: res.Metrics().NewCounter("input_received"),
	}
}

func (p *pipeline) Policy() lane.Policy { return p.sender.Policy() }

func (p *pipeline) NewBatch(ticket *lane.Ticket) lane.Batch[message.Chunk] {
	return batch{message.NewAttempt(ticket, &p.sender, p.stage.Next), p}
}

type batch struct {
	*message.Attempt
	pipeline *pipeline
}

func (b batch) Send(ctx context.Context) error {
	select {
	case b.pipeline.batches <- b:
		return nil
	case <-b.pipeline.reading.Done():
		return lane.ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *pipeline) read(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	for p.reading.Err() == nil {
		select {
		case b := <-p.batches:
			if b.Err() != nil { // the lease was lost while the batch waited
				b.Ack(nil)
				continue
			}
			messages, hidden := b.Messages()
			p.received.Incr(hidden)
			return messages, func(_ context.Context, nack error) error {
				b.Ack(nack)
				return nil
			}, nil
		case <-p.reading.Done():
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	return nil, nil, service.ErrEndOfInput
}

func (p *pipeline) WriteDeadLetter(ctx context.Context, ticket *lane.Ticket, rejected lane.Letter[message.Chunk]) error {
	letter, err := message.NewDeadLetter(ticket, rejected)
	if err != nil {
		return err
	}
	return p.deadLetter.Write(ctx, letter)
}

func (p *pipeline) closeDeadLetters() error {
	if p.deadLetter == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	return p.deadLetter.Close(ctx)
}
