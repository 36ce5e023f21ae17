package plugin

import (
	"context"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/safety"
)

// RegisterInput registers a source, with the fields that all inputs share.
func RegisterInput(name string, spec *service.ConfigSpec, build func(*service.ParsedConfig, *service.Resources) (Source, error)) {
	safety.Trust(engine.Input, name, 0)
	service.MustRegisterBatchInput(name, spec.Fields(inputFields()...),
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
			engine.Intercept(res, interceptor{})
			source, err := build(conf, res)
			if err != nil {
				return nil, err
			}
			if inspect := supervisorOf(res).Inspect; inspect != nil {
				return nil, inspect(source)
			}
			settings, err := parseSettings(conf)
			if err != nil {
				return nil, err
			}
			if supervisorOf(res).Surveyor != nil {
				OfferChecks(res, sourceChecks{source, res.Label()})
				return idleInput{}, nil
			}
			return newInput(name, source, func() (Source, error) { return build(conf, res) }, settings, res), nil
		})
}

// Processor turns a batch into one batch. It classifies its failures, and
// leaves the batch as it found it, so that a retry can run again. Results are
// made with Copy or WithContext, which keeps their ticket.
type Processor interface {
	Process(ctx context.Context, batch service.MessageBatch) (service.MessageBatch, error)
	Close(ctx context.Context) error
}

// RegisterProcessor registers a processor whose failures reach the input.
func RegisterProcessor(name string, spec *service.ConfigSpec, build func(*service.ParsedConfig, *service.Resources) (Processor, error)) {
	safety.Trust(engine.Processor, name, 0)
	service.MustRegisterBatchProcessor(name, spec,
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
			built, err := build(conf, res)
			if err == nil {
				OfferChecks(res, built)
				noteMetadataUse(res, built)
			}
			return &processor{
				Processor: built, worker: worker{res: res}, stage: stageOf(res),
				received: res.Metrics().NewCounter("processor_received"), sent: res.Metrics().NewCounter("processor_sent"),
			}, err
		})
}

type processor struct {
	Processor
	worker
	stage          stage
	received, sent *service.MetricCounter // Benthos's own
}

func (p *processor) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	batch, unseen := unbundle(batch)
	p.received.Incr(unseen)
	var result service.MessageBatch
	ticketed, err := p.attempt(ctx, batch, func() (err error) {
		// Behind a stock input, no gate has kept a failed message away.
		if err = scopeOf(ctx).firstFailure(batch); err != nil {
			return err
		}
		result, err = p.Process(ctx, batch)
		return err
	})
	switch {
	case err != nil && !ticketed:
		return nil, &nack{err}
	case err != nil || len(result) == 0:
		return nil, nil //nolint:nilerr // the ticket has the failure
	}
	return []service.MessageBatch{handOver(p.stage, result, p.sent)}, nil
}

// Output writes a batch in order and classifies its failures. It connects when
// it needs to, and is called by several lanes at once.
type Output interface {
	Write(ctx context.Context, batch service.MessageBatch) error
	Close(ctx context.Context) error
}

// RegisterOutput registers an output whose failures reach the input. Its spec
// gains max_in_flight.
func RegisterOutput(name string, spec *service.ConfigSpec, build func(*service.ParsedConfig, *service.Resources) (Output, error)) {
	safety.Trust(engine.Output, name, 0)
	spec.Field(service.NewIntField(fieldMaxInFlight).
		Description("The most batches written at once. Sluice's inputs send one at a time for each ordered stream, so behind them this limits only " +
			"how many partitions are written together, and the default is 64. Behind any other input the default is 1, which keeps order.").
		Optional().Advanced())
	service.MustRegisterBatchOutput(name, spec,
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			inFlight, err := maxInFlight(conf, res)
			if err != nil {
				return nil, service.BatchPolicy{}, 0, err
			}
			built, err := build(conf, res)
			if err == nil {
				OfferChecks(res, built)
				noteMetadataUse(res, built)
			}
			return &output{Output: built, worker: worker{res: res}, sent: res.Metrics().NewCounter("output_sent")}, service.BatchPolicy{}, inFlight, err
		})
}

const fieldMaxInFlight = "max_in_flight"

// maxInFlight relies on Benthos building a stream's input before its output.
func maxInFlight(conf *service.ParsedConfig, res *service.Resources) (int, error) {
	switch s := streamOf(res); {
	case conf.Contains(fieldMaxInFlight):
		return conf.FieldInt(fieldMaxInFlight)
	case s != nil && s.hasOurInput():
		return 64, nil
	}
	return 1, nil
}

type output struct {
	Output
	worker
	sent *service.MetricCounter // Benthos's own
}

func (*output) Connect(context.Context) error { return nil }

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	batch, unseen := unbundle(batch)
	if doom := doomOf(batch); doom != nil {
		return doom // the lease may have been lost while it waited for a writer
	}
	_, err := o.attempt(ctx, batch, func() error { return o.Write(ctx, batch) })
	if err == nil {
		o.sent.Incr(unseen)
	}
	return err
}

// worker runs a processor's or an output's work.
type worker struct {
	res *service.Resources
	// stopped is set behind a stock input, which goes on reading after a nack.
	stopped atomic.Pointer[error]
	health  health
}

// attempt passes work's failure to the batch's input. Behind a stock input
// there is no ticket: a retry blocks here, and anything else stops.
func (w *worker) attempt(ctx context.Context, batch service.MessageBatch, work func() error) (ticketed bool, err error) {
	if cause := w.stopped.Load(); cause != nil {
		return fail(batch, &failure.Error{Class: failure.Stop, Err: *cause}), *cause
	}
	if err = work(); err == nil || fail(batch, err) {
		return true, err
	}
	at := placeOf(w.res)
	pause := failure.NewBackoff()
	for err != nil && failure.ClassOf(err) == failure.Retry {
		w.res.Logger().Warnf("Failed and will retry: %v", err)
		w.health.disconnected(err)
		watched.Store(at, w)
		if pause.Wait(ctx, err) != nil {
			break
		}
		err = work()
	}
	if err != nil && failure.ClassOf(err) != failure.Retry && w.stopped.CompareAndSwap(nil, new(err)) {
		w.health.ended(err)
		watched.Store(at, w)
		reportStop(w.res, err)
	} else if w.stopped.Load() == nil {
		w.health.recovered()
		watched.CompareAndDelete(at, w)
	}
	return false, err
}
