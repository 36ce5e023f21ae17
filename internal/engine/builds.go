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

// These say which builds to track.
type (
	// oneStream leaves out resources, which outlive the stream that first uses them.
	oneStream  struct{ name string }
	everything struct{}
)

func trackBuilds[K oneStream | everything](res *service.Resources, which K) *builds {
	b := &builds{}
	res.SetGeneric(which, b)
	return b
}

func noteBuild(res *service.Resources, c Component, component any) {
	b, isTracked := res.GetGeneric(everything{})
	if !isTracked && !strings.Contains(c.Path, "_resources") {
		b, isTracked = res.GetGeneric(oneStream{StreamName(res)})
	}
	if built, isClosable := component.(closable); isClosable && isTracked {
		b.(*builds).add(c.Kind, built)
	}
}

func (b *builds) add(kind string, built closable) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.ended:
	case kind == Input:
		b.inputs = append(b.inputs, built)
	case kind == Output:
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
