// Package plugin makes Benthos components of Sluice's sources, processors and outputs.
// An input gets lanes, a status and a standby mode. The failure of a processor or an
// output is taken to the lane that sent the batch.
package plugin

import (
	"context"
	"reflect"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/status"
)

// RegisterInput registers a source, with the fields that all inputs share.
func RegisterInput(name string, spec *service.ConfigSpec, build func(*service.ParsedConfig, *service.Resources) (Source, error)) {
	safety.Trust(engine.Input, name, 0)
	service.MustRegisterBatchInput(name, spec.Fields(inputFields()...),
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
			gate.InstallIn(res)
			source, err := build(conf, res)
			if err != nil {
				return nil, err
			}
			settings, err := parseSettings(conf)
			if err != nil {
				return nil, err
			}
			if gate.SupervisorOf(res).DryRun != nil {
				OfferChecks(res, SourceChecks{source, res})
				return idleInput{}, nil
			}
			return newInput(name, source, func() (Source, error) { return build(conf, res) }, settings, res), nil
		})
}

// Processor turns a batch into one batch. It classifies its failures. It changes
// a message only through message.Writable, so that a retry can run again. Other
// results are made with Copy or WithContext, which keeps their stamp.
type Processor interface {
	Process(ctx context.Context, batch service.MessageBatch) (service.MessageBatch, error)
	Close(ctx context.Context) error
}

// RegisterProcessor registers a processor whose failures reach the input.
func RegisterProcessor[P Processor](name string, spec *service.ConfigSpec, build func(*service.ParsedConfig, *service.Resources) (P, error)) {
	registerProcessor(name, spec, build, func(ctx context.Context, p P, batch service.MessageBatch, next message.Form) (result service.MessageBatch, hidden int64, err error) {
		if joiner, ok := Processor(p).(LineJoiner); ok && next == message.Lines {
			result, err = joiner.ProcessToLines(ctx, batch)
		} else {
			result, err = p.Process(ctx, batch)
		}
		result, hidden = next.Pack(result)
		return result, hidden, err
	})
}

// RegisterRunWriter is RegisterProcessor for a RunWriter.
func RegisterRunWriter[P RunWriter](name string, spec *service.ConfigSpec, build func(*service.ParsedConfig, *service.Resources) (P, error)) {
	registerProcessor(name, spec, build, func(ctx context.Context, p P, batch service.MessageBatch, next message.Form) (result service.MessageBatch, hidden int64, err error) {
		runs, err := p.ProcessToRuns(ctx, batch, next != message.Runs && next != message.Lines)
		if len(runs) > 0 {
			result, hidden = next.PackRuns(runs)
		}
		return result, hidden, err
	})
}

// packing returns what p makes of a batch, in the form next, and how many messages that hides.
type packing[P any] func(ctx context.Context, p P, batch service.MessageBatch, next message.Form) (service.MessageBatch, int64, error)

func registerProcessor[P service.Closer](name string, spec *service.ConfigSpec, build func(*service.ParsedConfig, *service.Resources) (P, error), process packing[P]) {
	safety.Trust(engine.Processor, name, 0)
	service.MustRegisterBatchProcessor(name, spec,
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchProcessor, error) {
			built, err := build(conf, res)
			if err != nil {
				return nil, err
			}
			OfferChecks(res, built)
			return &processor[P]{
				built: built, process: process, runner: runner{res: res}, stage: newStage(res, built),
				received: res.Metrics().NewCounter("processor_received"), sent: res.Metrics().NewCounter("processor_sent"),
			}, nil
		})
}

type processor[P service.Closer] struct {
	built          P
	process        packing[P]
	runner         runner
	stage          *gate.Stage
	received, sent *service.MetricCounter // Benthos's own
}

func (p *processor[P]) Close(ctx context.Context) error { return p.built.Close(ctx) }

func (p *processor[P]) ProcessBatch(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	batch, hidden := message.Unpack(batch)
	p.received.Incr(hidden)
	next := message.Plain
	if message.AttemptOf(batch...) != nil { // another input's batch can come before Next is set
		next = p.stage.Next
	}
	var result service.MessageBatch
	hasTicket, err := p.runner.run(ctx, batch, func() error {
		// Behind a stock input, no gate has kept a failed message away.
		err := gate.FirstFailure(ctx, batch)
		if err == nil {
			result, hidden, err = p.process(ctx, p.built, batch, next)
		}
		return err
	})
	switch {
	case err != nil && !hasTicket:
		return nil, &gate.Nack{Cause: err}
	case err != nil || len(result) == 0:
		return nil, nil //nolint:nilerr // the ticket has the failure
	}
	p.sent.Incr(hidden)
	return []service.MessageBatch{result}, nil
}

// Output writes a batch in order and classifies its failures. It connects when
// it needs to, and is called by several lanes at once.
type Output interface {
	Write(ctx context.Context, batch service.MessageBatch) error
	Close(ctx context.Context) error
}

// RegisterOutput registers an output whose failures reach the input. Its spec
// gains max_in_flight. An Overlapper is known by the type that build returns.
func RegisterOutput[O Output](name string, spec *service.ConfigSpec, build func(*service.ParsedConfig, *service.Resources) (O, error)) {
	var traits safety.Traits
	if reflect.TypeFor[O]().Implements(reflect.TypeFor[Overlapper]()) {
		traits = safety.Overlaps
	}
	if reflect.TypeFor[O]().Implements(reflect.TypeFor[checkpoint.Keeper]()) {
		traits |= safety.Keeps
	}
	safety.Trust(engine.Output, name, traits)
	spec.Field(service.NewIntField(fieldMaxInFlight).
		Description("The most batches written at once. Sluice's inputs keep order whatever it is, so behind them " +
			"the default is 64. Behind any other input the default is 1, which keeps order.").
		Optional().Advanced())
	service.MustRegisterBatchOutput(name, spec,
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			inFlight, err := maxInFlight(conf, res)
			if err != nil {
				return nil, service.BatchPolicy{}, 0, err
			}
			built, err := build(conf, res)
			if err != nil {
				return nil, service.BatchPolicy{}, 0, err
			}
			OfferChecks(res, built)
			offerKeeper(res, built)
			newStage(res, built)
			return &output{Output: built, runner: runner{res: res}, sent: res.Metrics().NewCounter("output_sent")}, service.BatchPolicy{}, inFlight, nil
		})
}

const fieldMaxInFlight = "max_in_flight"

func maxInFlight(conf *service.ParsedConfig, res *service.Resources) (int, error) {
	switch {
	case conf.Contains(fieldMaxInFlight):
		return conf.FieldInt(fieldMaxInFlight)
	case gate.HasOurInput(res):
		return 64, nil
	}
	return 1, nil
}

type output struct {
	Output
	runner runner
	points turnPoints
	sent   *service.MetricCounter // Benthos's own
}

// Warmer is an Output that can connect while the input starts, which saves a distant sink's
// first batch some round trips. It changes nothing in the sink, and leaves failures to Write.
type Warmer interface{ WarmUp(ctx context.Context) }

func (o *output) Connect(ctx context.Context) error {
	if warmer, ok := o.Output.(Warmer); ok {
		ctx, cancel := context.WithTimeout(ctx, time.Second) // the first Write waits for it
		defer cancel()
		warmer.WarmUp(ctx)
	}
	return nil
}

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	batch, hidden := message.Unpack(batch)
	if a := message.AttemptOf(batch...); a != nil {
		turn := Turn{a.Ticket, &o.points}
		defer turn.finish()
		ctx = context.WithValue(ctx, turnKey{}, turn)
	}
	if err := message.Failure(batch); err != nil {
		return err // the lease may have been lost while the batch waited for a writer
	}
	_, err := o.runner.run(ctx, batch, func() error { return o.Write(ctx, batch) })
	if err == nil {
		o.sent.Incr(hidden)
	}
	return err
}

// LineJoiner is a Processor that can do the work of an archive of lines that follows it.
type LineJoiner interface {
	// ProcessToLines gives the first result, with the bodies of all.
	ProcessToLines(context.Context, service.MessageBatch) (service.MessageBatch, error)
}

// RunReader is a Processor or an Output that reads a batch only through package message,
// as with Items, and so may get the form Runs.
type RunReader interface{ ReadsRuns() }

// RunWriter is like a Processor that is a RunReader, but its results need not be built either.
type RunWriter interface {
	service.Closer
	RunReader
	// ProcessToRuns gives no empty run. build says that the next component needs messages.
	ProcessToRuns(ctx context.Context, batch service.MessageBatch, build bool) ([]message.Run, error)
}

// Lean is a RunReader that may keep no copy of the batches in flight, and then gets more of them.
type Lean interface{ IsLean() bool }

func newStage(res *service.Resources, built service.Closer) *gate.Stage {
	stage := gate.NewStage(res)
	_, stage.ReadsRuns = built.(RunReader)
	lean, mayBeLean := built.(Lean)
	stage.IsLean = mayBeLean && lean.IsLean()
	_, stage.WritesRuns = built.(RunWriter)
	return stage
}

// LocationOf is where the component that was built with res is.
func LocationOf(res *service.Resources) status.Location {
	return status.Location{Stream: engine.StreamName(res), Label: res.Label(), Path: engine.Path(res)}
}

// NewSkipCounter counts messages that a component leaves out on purpose. Its one
// label is a reason, from a small fixed set.
func NewSkipCounter(res *service.Resources) *service.MetricCounter {
	return res.Metrics().NewCounter("sluice_skipped_total", "reason")
}
