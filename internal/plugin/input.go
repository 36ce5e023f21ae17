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

// Input is the Benthos input around a Source.
type Input struct {
	name  string
	place place
	// stream is nil for a resource, whose builtFor is the stream that first named it, if any.
	stream, builtFor *stream
	// entered has each *stream that its changes pass.
	entered  sync.Map
	term     atomic.Pointer[term]
	rebuild  func() (Source, error)
	settings settings
	res      *service.Resources
	log      *service.Logger
	counters counters
	received *service.MetricCounter // Benthos's own
	health   health
	meter    meter
	// lastHead is the message that last came to the front of a lane.
	lastHead atomic.Pointer[head]

	batches chan *attempt
	lanes   sync.Map // of *Lane

	// reading ends when no more batches will be handed out. delivering ends
	// later, in Close, when Benthos has passed on the last ack.
	reading        context.Context
	stopReading    context.CancelFunc
	delivering     context.Context
	stopDelivering context.CancelFunc

	start, ready, stop, close sync.Once
	isReady                   chan struct{}
	running                   sync.WaitGroup
}

type counters struct{ read, readBytes, delivered, deliveredBytes, retries, rejects atomic.Int64 }

// Stats are an input's totals since it started.
type Stats struct {
	Read      int64 `json:"read_messages"`
	ReadBytes int64 `json:"read_bytes"`
	// Delivered includes Rejects, which were skipped or dead-lettered.
	Delivered      int64 `json:"delivered_messages"`
	DeliveredBytes int64 `json:"delivered_bytes"`
	Rejects        int64 `json:"rejects"`
	Retries        int64 `json:"retries"`
	QueuedMessages int   `json:"queued_messages"`
	QueuedBytes    int   `json:"queued_bytes"`
}

func newInput(name string, source Source, rebuild func() (Source, error), settings settings, res *service.Resources) *Input {
	in := &Input{
		name: name, place: placeOf(res), stream: streamOf(res),
		rebuild: rebuild, settings: settings, res: res, log: res.Logger(), received: res.Metrics().NewCounter("input_received"),
		batches: make(chan *attempt), isReady: make(chan struct{}),
	}
	in.term.Store(&term{source: source})
	in.delivering, in.stopDelivering = context.WithCancel(context.Background())
	in.reading, in.stopReading = context.WithCancel(in.delivering)
	if in.builtFor = cmp.Or(in.stream, processOf(res).underConstruction()); in.builtFor != nil {
		in.builtFor.adopt(in)
		in.enter(in.builtFor)
	}
	watched.Store(in.place, in) // now, or the process would look ready until Connect
	return in
}

// StopAtEnd reports whether Run should return once it has caught up.
func (in *Input) StopAtEnd() bool { return in.settings.stopAtEnd }

// Ready tells that the source is connected and its first position is stored.
func (in *Input) Ready() {
	in.ready.Do(func() {
		in.leaveTrail(in.reading)
		close(in.isReady)
	})
	in.health.connected()
}

// Retrying tells the operator that work failed and will be tried again.
func (in *Input) Retrying(work string, cause error) {
	in.health.failed(fmt.Errorf("%s failed: %w", work, cause))
	in.log.Warnf("%s failed and will be retried: %v", work, cause)
}

// Stop ends the input at once, as a failure.
func (in *Input) Stop(cause error) {
	in.stop.Do(func() {
		in.health.ended(cause)
		reportStop(in.res, cause)
	})
	in.stopReading()
}

// Stats returns the totals so far.
func (in *Input) Stats() Stats {
	c := &in.counters
	stats := Stats{Delivered: c.delivered.Load(), Rejects: c.rejects.Load(), Retries: c.retries.Load()}
	stats.DeliveredBytes, stats.Read, stats.ReadBytes = c.deliveredBytes.Load(), c.read.Load(), c.readBytes.Load()
	for lane := range in.lanes.Range {
		stats.QueuedBytes += lane.(*Lane).QueuedBytes()
		stats.QueuedMessages += int(lane.(*Lane).queued.Load())
	}
	return stats
}

func (in *Input) run() {
	defer in.stopReading()
	switch err := in.serve(); {
	case in.reading.Err() != nil, errors.Is(err, errUnbuilt):
	case err != nil:
		in.Stop(err)
	default:
		in.health.ended(nil)
	}
}

// serveTerm reads and delivers until the source ends or the lease is lost.
func (in *Input) serveTerm(t *term) error {
	ctx, cancel := t.within(in.reading)
	defer cancel()
	err := in.readUntilEnd(ctx, t)
	if ctx.Err() != nil || t.deposed() != nil {
		return err
	}
	if stats := in.Stats(); err != nil && stats.QueuedMessages > 0 {
		in.log.Warnf("Delivering what was read, then stopping: %v", err)
	}
	for lane := range in.lanes.Range {
		// A lane that cannot drain has stopped the input, or is being closed.
		_ = lane.(*Lane).Drain(ctx)
	}
	return err
}

func (in *Input) readUntilEnd(ctx context.Context, t *term) error {
	pause := failure.NewBackoff()
	for {
		err := t.source.Run(ctx, in)
		if err == nil || failure.ClassOf(err) != failure.Retry || ctx.Err() != nil || t.deposed() != nil {
			return err
		}
		if wasSteady := in.health.disconnected(err); wasSteady {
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
		in.running.Go(func() { in.meter.run(in.delivering, in.Stats) })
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
	if in.reading.Err() != nil {
		return nil, nil, service.ErrEndOfInput
	}
	for {
		select {
		case a := <-in.batches:
			if lost := a.term.deposed(); lost != nil {
				a.acked <- lost
				continue
			}
			return a.messages, func(_ context.Context, nack error) error {
				a.acked <- nack
				return nil
			}, nil
		case <-in.reading.Done():
			return nil, nil, service.ErrEndOfInput
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// Close ends the source and has it store what was acknowledged.
func (in *Input) Close(context.Context) error {
	in.close.Do(func() {
		in.start.Do(func() {})
		in.stopDelivering()
		in.running.Wait()
		for lane := range in.lanes.Range {
			<-lane.(*Lane).done
		}
		err := in.term.Load().close()
		if in.settings.deadLetter != nil {
			ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
			defer cancel()
			err = errors.Join(err, in.settings.deadLetter.Close(ctx))
		}
		if err != nil {
			in.Stop(failure.Stopf("shutting down: %w", err))
		}
		if in.builtFor != nil {
			in.builtFor.forget(in)
		}
		if record := in.health.read(); record.stopCause == nil && !record.finished {
			watched.CompareAndDelete(in.place, in)
		}
	})
	return nil
}
