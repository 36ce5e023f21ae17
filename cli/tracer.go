package cli

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// defaultTracer stands in for Benthos's `none`, which still makes a context for
// every message at every component.
const defaultTracer = "sluice_none"

func init() {
	service.MustRegisterOtelTracerProvider(defaultTracer,
		service.NewConfigSpec().Summary("Traces nothing, at the least cost. It is the default.").Field(service.NewObjectField("").Default(map[string]any{})),
		func(*service.ParsedConfig) (trace.TracerProvider, error) { return &idleProvider{}, nil })
}

type idleProvider struct{ noop.TracerProvider }

func (*idleProvider) Tracer(string, ...trace.TracerOption) trace.Tracer { return &idle }

type idleTracer struct {
	noop.Tracer
	span trace.Span
}

var idle = idleTracer{span: noop.Span{}}

func (t *idleTracer) Start(ctx context.Context, _ string, _ ...trace.SpanStartOption) (context.Context, trace.Span) {
	return ctx, t.span
}
