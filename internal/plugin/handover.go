package plugin

import (
	"context"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/safety"
)

// Benthos spends more on passing a small message to a component than Sluice does
// on making it. So a batch goes to the next component as a few messages, where
// that component is known to make the same of them.

// form is how a batch is handed to a component. The zero form is as it is.
type form uint8

const (
	// asLines is for `archive: {format: lines}`, which keeps only the bodies and the
	// first message's metadata. It gets runs of bodies already joined.
	asLines form = iota + 1
	// asBundle is for Sluice's own components. They get one empty message, whose
	// context holds the batch.
	asBundle
	// asBareBundle is for a MetadataIgnorer after which no metadata is seen, but for
	// an archive's first. From an input it may get messages with none, which is most
	// of their cost.
	asBareBundle
)

// MetadataIgnorer is a component that may need no metadata of a row change. A
// Processor that says so must make its first result from WithMetadata.
type MetadataIgnorer interface{ IgnoresMetadata() bool }

// bareChunk is a Chunk that can leave out the metadata of row changes.
type bareChunk interface {
	BareMessage(ctx context.Context, i int) *service.Message
}

type closer interface{ Close(context.Context) error }

func noteMetadataUse(res *service.Resources, built closer) {
	if ignorer, ok := built.(MetadataIgnorer); ok && ignorer.IgnoresMetadata() {
		if s := streamOf(res); s != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.ignorers = append(s.ignorers, engine.Path(res))
		}
	}
}

// IsBare reports whether msg may have come without metadata. A processor's results
// then go to an archive of lines.
func IsBare(msg *service.Message) bool {
	s := stampOf(msg)
	return s != nil && s.segment.isBare
}

// WithMetadata builds a bare message again, whole.
func WithMetadata(msg *service.Message) *service.Message {
	chunk, index, _ := SourceOf(msg)
	return chunk.Message(msg.Context(), index)
}

// stage is an input or processor. It names the stream because a message can
// leave its own, ticket and all, through `inproc`.
type stage struct {
	stream *stream
	path   string
}

func stageOf(res *service.Resources) stage { return stage{streamOf(res), engine.Path(res)} }

// route has, for each stage, the form for the component after it.
type route map[stage]form

// routeOf needs the input's stream to be built.
func routeOf(in *Input) route {
	s := in.stream
	if in.place.path != "input" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A span that is never ended is not exported.
	_, span := in.res.OtelTracer().Tracer("").Start(context.Background(), "")
	mayBundle, chain := !span.SpanContext().IsValid(), s.chain()
	if len(chain) < 2 || chain[0].Name != in.name {
		return nil
	}
	forms := route{}
	for i, c := range chain[1:] {
		switch previous := chain[i]; {
		case !safety.IsOurs(previous):
		case c.Name == "archive" && c.Config["format"] == "lines":
			forms[stage{s, previous.Path}] = asLines
		case safety.IsOurs(c) && mayBundle:
			forms[stage{s, previous.Path}] = asBundle
		}
	}
	input, first := stage{s, "input"}, chain[1].Path
	if forms[input] == asBundle && slices.Contains(s.ignorers, first) && (first == "output" || forms[stage{s, first}] == asLines) {
		forms[input] = asBareBundle
	}
	return forms
}

// chain lists the stream's outermost components in the order that a batch passes
// them. It is called with mu held.
func (s *stream) chain() (chain []engine.Component) {
	for _, root := range s.roots {
		if root.Kind == engine.Output {
			chain = append(append(chain, root.Processors...), root)
		} else {
			chain = append(append(chain, root), root.Processors...)
		}
	}
	return chain
}

// handOver puts the results of a processor in the form for the next
// component. Results that lack a ticket stay as they are.
func handOver(from stage, results service.MessageBatch, sent *service.MetricCounter) service.MessageBatch {
	first := stampOf(results[0])
	if first == nil || len(results) == 1 {
		return results
	}
	switch first.segment.ticket.route[from] {
	case asBundle:
		return bundle(results, sent)
	case asLines:
		if joined := joinResults(results); joined != nil {
			sent.Incr(int64(len(results) - 1))
			return service.MessageBatch{joined}
		}
	}
	return results
}

type bundleKey struct{}

// bundle adds to counter the messages that Benthos will not see.
func bundle(batch service.MessageBatch, counter *service.MetricCounter) service.MessageBatch {
	counter.Incr(int64(len(batch) - 1))
	return service.MessageBatch{service.NewMessage(nil).WithContext(context.WithValue(batch[0].Context(), bundleKey{}, batch))}
}

func unbundle(batch service.MessageBatch) (whole service.MessageBatch, unseen int64) {
	if len(batch) == 1 {
		if whole, ok := batch[0].Context().Value(bundleKey{}).(service.MessageBatch); ok {
			return whole, int64(len(whole) - 1)
		}
	}
	return batch, 0
}
