// Package channel lets other inputs, and code in the same process, send messages
// through the pipeline of a running input. They move no position, and a failure
// goes back to the sender.
package channel

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	// MetaChannel is true on a message that came through a channel.
	MetaChannel = "channel"
	// Timeout bounds a send whose context has no deadline.
	Timeout = 30 * time.Second

	fieldInputs = "channel_inputs"
)

// Channel is the way into one input's pipeline.
type Channel struct {
	name   string
	log    *service.Logger
	in     *plugin.Input
	inputs []*service.OwnedInput

	stop       context.CancelFunc
	forwarding sync.WaitGroup
}

var registry = struct {
	sync.Mutex
	open map[*Channel]bool
	// changed is closed, and replaced, when a channel opens.
	changed chan struct{}
}{open: map[*Channel]bool{}, changed: make(chan struct{})}

// InputsField is the setting that New reads.
func InputsField() *service.ConfigField {
	return service.NewInputListField(fieldInputs).
		Description("Other inputs whose messages go through the same processors and output, with the metadata `channel` set. A failure goes back to that input, and never stops this one.").
		Default([]any{})
}

// New builds the inputs that InputsField lists, as part of building the stream.
func New(conf *service.ParsedConfig, res *service.Resources) (c *Channel, err error) {
	c = &Channel{name: path.Join(engine.StreamName(res), res.Label()), log: res.Logger(), stop: func() {}}
	c.inputs, err = conf.FieldInputList(fieldInputs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", fieldInputs, err)
	}
	return c, nil
}

// Open makes in reachable by Send and by the channel's inputs.
func (c *Channel) Open(in *plugin.Input) {
	ctx, stop := context.WithCancel(context.Background())
	c.in, c.stop = in, stop
	for _, input := range c.inputs {
		c.forwarding.Go(func() { c.forward(ctx, input) })
	}
	registry.Lock()
	defer registry.Unlock()
	registry.open[c] = true
	close(registry.changed)
	registry.changed = make(chan struct{})
}

// Close ends the channel and its inputs.
func (c *Channel) Close(ctx context.Context) (err error) {
	registry.Lock()
	delete(registry.open, c)
	registry.Unlock()
	c.stop()
	c.forwarding.Wait()
	for _, input := range c.inputs {
		err = errors.Join(err, input.Close(ctx))
	}
	return err
}

func (c *Channel) forward(ctx context.Context, input *service.OwnedInput) {
	pause := failure.NewBackoff()
	for {
		batch, ack, err := input.ReadBatch(ctx)
		if err != nil {
			return // the input has ended, or ctx has
		}
		sending, cancel := context.WithTimeout(ctx, Timeout)
		_, err = c.in.Send(sending, messages(batch))
		cancel()
		if err == nil {
			pause.Reset()
		} else if ctx.Err() == nil {
			c.log.Warnf("A message from %s failed: %v", fieldInputs, err)
			_ = pause.Wait(ctx, err) // most inputs send it again at once
		}
		// Even during a shutdown, the input must hear the result.
		acking, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		_ = ack(acking, plugin.ForCaller(err))
		cancel()
	}
}

// Send passes messages, in order, through the pipeline of the input with this
// label (STREAM/LABEL in streams mode), and returns once the output has them.
// An empty label means the only input that has a channel. Send waits for the
// input to start. failure.ClassOf tells a reject from an outage.
func Send(ctx context.Context, label string, batch ...*service.Message) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Timeout)
		defer cancel()
	}
	for {
		found, names, changed := find(label)
		if len(found) == 1 {
			_, err := found[0].in.Send(ctx, messages(batch))
			return err
		}
		if len(found) > 1 {
			return failure.Rejectf("%d inputs have a channel: %q", len(found), names).WithFix("give each a label, and name one")
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return failure.Retryf("no kafka_consumer with the label %q is running (those that are: %s): %w", label, strings.Join(names, ", "), ctx.Err())
		}
	}
}

func find(label string) (found []*Channel, names []string, changed <-chan struct{}) {
	registry.Lock()
	defer registry.Unlock()
	for c := range registry.open {
		names = append(names, c.name)
		if label == "" || c.name == label {
			found = append(found, c)
		}
	}
	slices.Sort(names)
	return found, names, registry.changed
}

// messages is a sender's batch as a chunk.
type messages service.MessageBatch

func (m messages) Len() int            { return len(m) }
func (messages) Size() int             { return 0 } // the sender holds them
func (messages) Delivered(int)         {}
func (messages) Position(i int) string { return "channel message " + strconv.Itoa(i+1) }

func (m messages) Message(ctx context.Context, i int) *service.Message {
	msg := m[i].Copy()
	msg.MetaSetMut(MetaChannel, true)
	return msg.WithContext(ctx)
}
