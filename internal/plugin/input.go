package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/standby"
	"github.com/sluice/sluice/internal/status"
)

// closeTimeout bounds the last checkpoint write and the dead letters' flush.
const closeTimeout = 10 * time.Second

// Source is the part of an input that knows its system. Its constructor only
// reads settings; connections and files are opened in Run.
type Source interface {
	// Run reads into lanes until ctx ends. After a retry it is called again, with
	// its lanes as it left them. Nil means the end of the source. At the end,
	// and before a stop, what is queued is still delivered.
	Run(ctx context.Context, in *Input) error
	// Close runs once, after Run and the last Chunk.Delivered, and stores the
	// position.
	Close(ctx context.Context) error
}

// Lane is one ordered stream of a Source.
type Lane = lane.Lane[message.Chunk]

// Input is the Benthos input around a Source.
type Input struct {
	settings settings
	res      *service.Resources
	log      *service.Logger
	// stream is the one that the input was built for. It is nil for a resource that none named.
	stream  *gate.Stream
	term    atomic.Pointer[term]
	rebuild func() (Source, error)
	health  *status.Input

	lanes    *lane.Group[message.Chunk]
	pipeline *pipeline

	// reading ends when no more batches will be handed out. delivering ends
	// later, in Close, when Benthos has passed on the last ack.
	reading, delivering         context.Context
	stopReading, stopDelivering context.CancelFunc

	start, ready, stop, close sync.Once
	isReady                   chan struct{}
	running                   sync.WaitGroup
}

func newInput(name string, source Source, rebuild func() (Source, error), settings settings, res *service.Resources) *Input {
	in := &Input{settings: settings, res: res, log: res.Logger(), rebuild: rebuild, isReady: make(chan struct{})}
	in.term.Store(&term{source: source})
	in.delivering, in.stopDelivering = context.WithCancel(context.Background())
	in.reading, in.stopReading = context.WithCancel(in.delivering)
	in.pipeline = newPipeline(in.reading, res, settings)
	in.lanes = lane.NewGroup(in.delivering, lane.Config[message.Chunk]{Settings: settings.lane, Pipeline: in.pipeline, Observer: observer{in}})
	in.health = &status.Input{Name: name, StallTimeout: settings.stallTimeout, Lanes: in.lanes, Source: in.sourceState}
	in.stream = gate.Join(res, &in.pipeline.sender, func() { _ = in.Close(context.Background()) })
	in.pipeline.stream = in.stream
	status.Watch(LocationOf(res), in.health) // now, or the process would look ready until Connect
	return in
}

func (in *Input) sourceState() status.Source {
	if reporter, ok := in.term.Load().source.(status.Reporter); ok {
		return reporter.State()
	}
	return status.Source{}
}

// NewLane starts a lane, which runs until it or the input is closed, or its lease ends. No
// component gets a batch while the lease fails. With nil, the lease is that of the Term.
func (in *Input) NewLane(lease *standby.Lease) *Lane {
	return in.lanes.Start(cmp.Or(lease, in.term.Load().lease))
}

// BuildsMessages reports whether a batch holds a Benthos message for each of its source's.
func (in *Input) BuildsMessages() bool { return in.pipeline.stage.BuildsMessages() }

// StopAtEnd reports whether Run should return once it has caught up.
func (in *Input) StopAtEnd() bool { return in.settings.stopAtEnd }

// Stats returns the totals so far.
func (in *Input) Stats() lane.Stats { return in.lanes.Stats() }

// Ready tells that the source is connected and its first position is stored.
func (in *Input) Ready() {
	in.ready.Do(func() {
		in.leaveTrail(in.reading)
		close(in.isReady)
	})
	in.health.Connected()
}

// StandBy is Ready for a source whose own system has chosen another process to
// read, as a consumer group does. It holds until TakeOver.
func (in *Input) StandBy() {
	in.Ready()
	in.health.StandBy()
}

// TakeOver ends StandBy.
func (in *Input) TakeOver() { in.health.TakeOver() }

// Retrying tells the operator that work failed and will be tried again.
func (in *Input) Retrying(work string, cause error) {
	in.health.Failed(fmt.Errorf("%s failed: %w", work, cause))
	in.log.Warnf("%s failed and will be retried: %v", work, cause)
}

// Stop ends the input at once, as a failure.
func (in *Input) Stop(cause error) {
	in.stop.Do(func() {
		in.health.Stopped(cause)
		gate.ReportStop(in.res, cause)
	})
	in.stopReading()
}

// observer passes what the lanes tell to the log and the status.
type observer struct{ *Input }

var _ lane.Observer = observer{}

func (o observer) Failed(cause error) { o.health.Failed(cause) }

func (o observer) SetAside(position string, reason error) {
	fate := "Skipped"
	if o.settings.deadLetter != nil {
		fate = "Dead-lettered"
	}
	o.log.Warnf("%s the message at %s: %v", fate, position, reason)
}

func (in *Input) run() {
	defer in.stopReading()
	switch err := in.serve(); {
	case in.reading.Err() != nil, errors.Is(err, gate.ErrUnbuilt):
	case err != nil:
		in.Stop(err)
	default:
		in.health.Finished()
	}
}

// serveTerm reads and delivers until the source ends or the lease is lost.
func (in *Input) serveTerm(t *term) error {
	ctx, cancel := t.lease.Bind(in.reading)
	defer cancel(nil)
	err := in.readUntilEnd(ctx, t)
	if ctx.Err() != nil || t.lease.Err() != nil {
		return err
	}
	if err != nil && in.Stats().QueuedMessages > 0 {
		in.log.Warnf("Delivering what was read, then stopping: %v", err)
	}
	in.lanes.Drain(ctx)
	return err
}

func (in *Input) readUntilEnd(ctx context.Context, t *term) error {
	pause := failure.NewBackoff()
	for {
		err := t.source.Run(ctx, in)
		if err == nil || failure.ClassOf(err) != failure.Retry || ctx.Err() != nil || t.lease.Err() != nil {
			return err
		}
		wasSteady := in.health.Disconnected(err)
		if wasSteady {
			pause.Reset()
		}
		in.Retrying("Reading", err)
		if pause.Wait(ctx, err) != nil {
			return err
		}
	}
}

// Connect starts the source and waits until it is ready.
func (in *Input) Connect(ctx context.Context) error {
	in.start.Do(func() {
		in.running.Go(func() { in.health.Measure(in.delivering) })
		in.running.Go(in.run)
	})
	select {
	case <-in.isReady:
		return nil
	case <-in.reading.Done():
		return service.ErrEndOfInput
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ReadBatch hands out the next batch of any lane.
func (in *Input) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	return in.pipeline.read(ctx)
}

// Close ends the source and has it store what was acknowledged.
func (in *Input) Close(context.Context) error {
	in.close.Do(func() {
		in.start.Do(func() {})
		in.stopDelivering()
		in.running.Wait()
		err := errors.Join(in.lanes.Close(context.Background()), in.term.Load().close(), in.pipeline.closeDeadLetters())
		if err != nil {
			in.Stop(failure.Stopf("shutting down: %w", err))
		}
		in.stream.Leave(&in.pipeline.sender)
		status.Unwatch(LocationOf(in.res), in.health)
	})
	return nil
}
