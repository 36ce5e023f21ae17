package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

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
	ended           bool
}

type (
	streamBuildsKey struct{ stream string }
	allBuildsKey    struct{}
)

// trackBuilds leaves out resources, which outlive the stream that first uses them.
func trackBuilds(res *service.Resources, stream string) *builds {
	b := &builds{}
	res.SetGeneric(streamBuildsKey{stream}, b)
	return b
}

func trackAllBuilds(res *service.Resources) *builds {
	b := &builds{}
	res.SetGeneric(allBuildsKey{}, b)
	return b
}

func noteBuild(res *service.Resources, c Component, component any) {
	built, isClosable := component.(closable)
	if !isClosable {
		return
	}
	if b, isTracked := res.GetGeneric(allBuildsKey{}); isTracked {
		b.(*builds).add(c.Kind, built)
	}
	if b, isTracked := res.GetGeneric(streamBuildsKey{StreamName(res)}); isTracked && !strings.Contains(c.Path, "_resources") {
		b.(*builds).add(c.Kind, built)
	}
}

func (b *builds) add(kind string, built closable) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.ended:
	case kind == "input":
		b.inputs = append(b.inputs, built)
	case kind == "output":
		b.outputs = append(b.outputs, built)
	}
}

// end stops collecting, and forgets what it hands back.
func (b *builds) end() (inputs, outputs []closable) {
	b.mu.Lock()
	defer b.mu.Unlock()
	inputs, outputs = b.inputs, b.outputs
	b.inputs, b.outputs, b.ended = nil, nil, true
	return inputs, outputs
}

// close gives inputs a moment to free their ports. An output that was never
// joined never reports its end, nor does a socket_server that has not listened.
func (b *builds) close() {
	inputs, outputs := b.end()
	for _, built := range slices.Concat(inputs, outputs) {
		built.TriggerCloseNow()
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, input := range inputs {
		_ = input.WaitForClose(ctx) // it goes on closing by itself
	}
}
