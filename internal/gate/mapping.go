package gate

import (
	"context"
	"iter"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/message"
)

// mappingStage runs in place of a stock `mapping`, `mutation` or `bloblang`, with the same
// results, log and metrics. It takes a batch in any form, and spreads it over the cores.
type mappingStage struct {
	*Stage
	mapper *mapper.Mapper
	stock  *engine.MappingProcessor
	// isInOrder is set if the mapping must see one message after another.
	isInOrder bool
	// isBySubject is set if changes with one change.Subject agree in the metadata that it reads.
	isBySubject bool

	log                                          *service.Logger
	received, batchesReceived, sent, batchesSent *service.MetricCounter
	latency                                      *service.MetricTimer
}

// standInForMapping leaves the stock processor to a tracer, and to a mapping that looks at its batch.
func standInForMapping(res *service.Resources, c engine.Component, stock *engine.MappingProcessor) engine.Process {
	m := mapper.New(stock.Mapping, c.Text, stock.Mutates)
	if m.UsesBatch() || isTraced(res) {
		return nil
	}
	metrics := res.Metrics()
	s := &mappingStage{
		Stage: NewStage(res), mapper: m, stock: stock, isInOrder: m.DependsOnOrder(), isBySubject: allIn(m.Metadata, subjectNames),
		log: res.Logger(), latency: metrics.NewTimer("processor_latency_ns"),
		received: metrics.NewCounter("processor_received"), batchesReceived: metrics.NewCounter("processor_batch_received"),
		sent: metrics.NewCounter("processor_sent"), batchesSent: metrics.NewCounter("processor_batch_sent"),
	}
	return s.process
}

// shard is what became of some of a batch.
type shard struct {
	run      message.Run
	failures []mappingFailure
	// isFlagged is set if a message had failed before.
	isFlagged bool
}

type mappingFailure struct {
	msg *service.Message
	err error
}

func (s *mappingStage) process(_ context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	started := time.Now()
	runs, hidden := message.RunsOf(batch)
	s.received.Incr(int64(len(batch)) + hidden)
	s.batchesReceived.Incr(1)
	shards := message.Spread(runs, s.isInOrder, func(shards iter.Seq2[message.Run, *shard]) {
		w := s.mapper.Worker()
		defer w.Release()
		for run, shard := range shards {
			s.mapShard(w, run, shard)
		}
	}, nil)

	// The gates find a failure only on a message that they can see.
	form, results := message.Plain, make([]message.Run, 0, len(shards))
	if message.AttemptOf(batch...) != nil { // another input's batch can come before Next is set
		form = s.Next
	}
	for _, shard := range shards {
		for _, failed := range shard.failures {
			s.stock.Flag(failed.msg, failed.err)
			s.log.Errorf("%v", failed.err)
		}
		if shard.isFlagged || shard.failures != nil {
			form = message.Plain
		}
		if shard.run.Len() > 0 {
			results = append(results, shard.run)
		}
	}
	s.latency.Timing(time.Since(started).Nanoseconds())
	if len(results) == 0 {
		return nil, nil
	}
	batch, hidden = form.PackRuns(results)
	s.sent.Incr(int64(len(batch)) + hidden)
	s.batchesSent.Incr(1)
	return []service.MessageBatch{batch}, nil
}

// noMetadata stands for a message of which a mapping reads only the body.
var noMetadata = service.NewMessage(nil)

// mapShard builds a message only where it has to.
func (s *mappingStage) mapShard(w *mapper.Worker, run message.Run, shard *shard) {
	out := draftOf(run, reading(s.nextReads.Load()))
	defer out.release()
	isBuilt := run.IsBuilt() || s.mapper.SetsMetadata
	msg := noMetadata
	for i := range run.Len() {
		var content engine.Content
		if isBuilt || s.mapper.Metadata != nil && (i == 0 || !s.isBySubject || !sameSubject(run, i-1, i)) {
			msg = run.Message(i)
			content = engine.ContentOf(msg)
		} else {
			content.Bytes = run.Body(i)
		}
		isDeleted, err := w.Map(msg, content)
		if isDeleted {
			continue
		}
		var result *service.Message
		if isBuilt {
			result = w.Message()
			shard.isFlagged = shard.isFlagged || result.GetError() != nil
		} else if err != nil || s.Next != message.Runs && s.Next != message.Lines {
			result = run.Message(i)
		}
		if err != nil {
			shard.failures = append(shard.failures, mappingFailure{result, err})
		}
		out.add(w, i, result)
	}
	shard.run = out.finish()
}

func sameSubject(run message.Run, i, j int) bool {
	first, ok := run.Subject(i)
	second, _ := run.Subject(j)
	return ok && first == second
}
