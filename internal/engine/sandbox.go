package engine

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Sandbox builds a stream apart from those that run. It shares no resource,
// route, pipe, metric or log with them.
type Sandbox struct {
	// Resources are built on first use.
	Resources *service.Resources
	stream    *service.Stream
	built     builds
}

type noRoutes struct{}

var _ service.HTTPMultiplexer = noRoutes{}

func (noRoutes) HandleFunc(string, func(http.ResponseWriter, *http.Request)) {}

// NewSandbox takes only the stream from conf, and builds nothing yet.
func NewSandbox(name string, conf Config, resources []Resource) (*Sandbox, error) {
	builder := new(*conf.builder)
	builder.SetHTTPMux(noRoutes{})
	builder.SetLogger(slog.New(slog.DiscardHandler))
	if err := errors.Join(builder.SetMetricsYAML("none: {}"), builder.SetTracerYAML("none: {}")); err != nil {
		return nil, err
	}
	field(builder, "resources").SetZero()
	for _, r := range resources {
		list := resourcesOf(builder, r.Kind)
		list.Set(reflect.Append(list, r.labelled()))
	}
	stream, err := builder.Build()
	if err != nil {
		return nil, err
	}
	res := stream.Resources()
	field(stream, "mgr").Set(reflect.ValueOf(managerOf(res).ForStream(name))) // a checkpoint goes by the name
	sandbox := &Sandbox{Resources: res, stream: stream}
	res.SetGeneric(everything{}, &sandbox.built)
	return sandbox, nil
}

// Start builds the stream, and leaves it running.
func (s *Sandbox) Start() error {
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	if err := s.stream.Run(noWait); err != noWait.Err() { //nolint:errorlint // a component may fail with a wrapped one
		return err
	}
	return nil
}

// BuildAlone builds an input or output with an empty path, and joins it to
// nothing. An output then does not connect.
func (s *Sandbox) BuildAlone(c Component) (err error) {
	var config any = c.Config
	if c.Text != "" {
		config = c.Text
	}
	input, output := zeroAt(anInputConf), zeroAt(anOutputConf)
	if c.Kind == Input {
		input.Type, input.Plugin = c.Name, config
		_, err = managerOf(s.Resources).NewInput(input)
	} else {
		output.Type, output.Plugin = c.Name, config
		_, err = managerOf(s.Resources).NewOutput(output)
	}
	return err
}

// Close ends all that was built. That includes what only a running input would
// have closed, such as its dead-letter output.
func (s *Sandbox) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.built.close()
	// Nothing was delivered, so a part that closes badly costs nothing.
	if s.stream.Stop(ctx) != nil { // it leaves the resources open if Start failed
		manager := as(aManager, managerOf(s.Resources))
		manager.TriggerCloseNow()
		_ = manager.WaitForClose(ctx)
	}
}

// closable is a built input or output.
type closable interface {
	TriggerCloseNow()
	WaitForClose(context.Context) error
}

// builds collects inputs and outputs as they are built. An input starts to read
// at once, and Benthos drops it unclosed if a later component fails.
type builds struct {
	mu              sync.Mutex // guards all below
	inputs, outputs []closable
}

// These are the keys under which resources hold the builds to track.
type (
	// oneStream leaves out resources, which outlive the stream that first uses them.
	oneStream  struct{ name string }
	everything struct{}
)

func noteBuild(res *service.Resources, c Component, component any) {
	b := noted[*builds](res, everything{})
	if b == nil && !strings.Contains(c.Path, "_resources") {
		b = noted[*builds](res, oneStream{StreamName(res)})
	}
	built, isClosable := component.(closable)
	if b == nil || !isClosable {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch c.Kind {
	case Input:
		b.inputs = append(b.inputs, built)
	case Output:
		b.outputs = append(b.outputs, built)
	}
}

// close gives inputs a moment to free their ports. An output that was never
// joined never reports its end, nor does a socket_server that has not listened.
func (b *builds) close() {
	b.mu.Lock()
	inputs, outputs := b.inputs, b.outputs
	b.mu.Unlock()
	for _, built := range slices.Concat(inputs, outputs) {
		built.TriggerCloseNow()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, input := range inputs {
		_ = input.WaitForClose(ctx) // it goes on closing by itself
	}
}
