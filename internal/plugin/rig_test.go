package plugin_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/plugin"
)

// rig is the source, the processor and the sink of the running test. The
// source's messages are {"n":0}, {"n":1} and so on.
type rig struct {
	total       int
	undecodable map[int]bool
	process     func(service.MessageBatch) error
	write       func(content string) error

	delivered atomic.Int64
	closed    atomic.Bool
	mu        sync.Mutex
	written   []string
	stop      error
}

var current *rig

type numbers struct {
	rig          *rig
	first, count int
}

func (c numbers) Len() int              { return c.count }
func (c numbers) Size() int             { return 10 * c.count }
func (c numbers) Position(i int) string { return "number " + strconv.Itoa(c.first+i) }
func (c numbers) Delivered(n int)       { c.rig.delivered.Store(int64(c.first + n)) }

func (c numbers) Message(ctx context.Context, i int) *service.Message {
	msg := service.NewMessage(fmt.Appendf(nil, `{"n":%d}`, c.first+i))
	msg.MetaSetMut("key", strconv.Itoa((c.first+i)%10))
	return msg.WithContext(ctx)
}

type source struct{ *rig }

func (s source) Run(ctx context.Context, in *plugin.Input) error {
	in.Ready()
	lane := in.NewLane(nil)
	for next, step := 0, 0; next < s.total; step++ {
		chunk := numbers{s.rig, next, min(step%40, s.total-next)}
		if len(s.undecodable) > 0 {
			chunk.count = step % 2
		}
		next += chunk.count
		if chunk.count > 0 && s.undecodable[chunk.first] {
			lane.AddRejected(chunk, failure.Rejectf("undecodable"))
		} else if err := lane.Push(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

func (s source) Close(context.Context) error {
	s.closed.Store(true)
	return nil
}

type component struct{ *rig }

func (component) Connect(context.Context) error { return nil }
func (component) Close(context.Context) error   { return nil }

func (c component) Process(_ context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	return batch, c.process(batch)
}

// Write is a stock per-message output, which carries on after a failure.
func (c component) Write(_ context.Context, msg *service.Message) error {
	content, _ := msg.AsBytes()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.write != nil {
		if err := c.write(string(content)); err != nil {
			return err
		}
	}
	c.written = append(c.written, string(content))
	return nil
}

type handlerProcessor struct{ *handler.Handler }

func (h handlerProcessor) Process(ctx context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	result, _, err := h.Run(ctx, batch.Copy())
	return result, err
}

func TestMain(m *testing.M) {
	watchStops := func(res *service.Resources) {
		r := current
		gate.Supervise(res, gate.Supervisor{OnStop: func(cause error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.stop = cause
		}})
	}
	plugin.RegisterInput("numbers", service.NewConfigSpec(),
		func(_ *service.ParsedConfig, res *service.Resources) (plugin.Source, error) {
			watchStops(res)
			return source{current}, nil
		})
	plugin.RegisterProcessor("ours", service.NewConfigSpec(),
		func(_ *service.ParsedConfig, res *service.Resources) (plugin.Processor, error) {
			watchStops(res)
			return component{current}, nil
		})
	plugin.RegisterProcessor("handler", service.NewConfigSpec().Field(service.NewProcessorListField("")),
		func(conf *service.ParsedConfig, _ *service.Resources) (plugin.Processor, error) {
			steps, err := conf.FieldProcessorList()
			return handlerProcessor{handler.New(steps)}, err
		})
	service.MustRegisterOutput("sink", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.Output, int, error) {
			return component{current}, 1, nil
		})
	service.MustRegisterOutput("parallel_sink", service.NewConfigSpec().Field(service.NewOutputMaxInFlightField()),
		func(*service.ParsedConfig, *service.Resources) (service.Output, int, error) {
			return component{current}, 1, nil
		})
	gate.Install()
	m.Run()
}

func (r *rig) build(t *testing.T, config string) *service.Stream {
	t.Helper()
	current = r
	builder := service.NewStreamBuilder()
	require.NoError(t, builder.SetYAML(config+"\nlogger: {level: none}"))
	stream, err := builder.Build()
	require.NoError(t, err)
	return stream
}

func (r *rig) run(t *testing.T, config string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.NoError(t, r.build(t, config).Run(ctx))
}

// sequence is the messages from 0 up to end, without those in except.
func sequence(end int, except ...int) (messages []string) {
	for n := range end {
		if !slices.Contains(except, n) {
			messages = append(messages, fmt.Sprintf(`{"n":%d}`, n))
		}
	}
	return messages
}
