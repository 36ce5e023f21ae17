package mysqlbinlog

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	chunkText  = 256 << 10
	chunkSteps = 2048
)

// outbox gathers changes and steps into chunks for the lane.
type outbox struct {
	ctx     context.Context
	lane    *plugin.Lane
	tracker *tracker

	batch change.Batch
	steps []step
	// skip counts messages of the present rows event that an earlier run delivered.
	skip int
	// pushed counts the chunks given to the lane.
	pushed int
	// impatience is set while a long wait for the lane would do harm.
	impatience *impatience
	// failed is set once a part of the stream is lost, so that nothing after it is sent.
	failed error
}

// impatience has giveUp called before any wait that goes on after from.
type impatience struct {
	from   time.Time
	giveUp func()
}

func (o *outbox) addStep(s step) {
	s.index = int32(o.batch.Len())
	o.steps = append(o.steps, s)
}

// dropDelivered runs after a row is added. An earlier run's messages come
// before any other, so they are at the batch's start.
func (o *outbox) dropDelivered() {
	if o.skip > 0 {
		count := min(o.skip, o.batch.Len())
		o.batch.DropFirst(count)
		o.skip -= count
	}
}

// addRejected queues each message of a row by itself, to be rejected in its turn.
func (o *outbox) addRejected(c rows.Change, number int) error {
	err := o.flush()
	for part, parts := 0, 1; err == nil && part < parts; part++ {
		o.batch.AddRow(c.Op, c.Before, c.After, number)
		parts = o.batch.Len()
		o.batch.DropFunc(func(i int) bool { return i != part })
		if o.dropDelivered(); o.batch.Len() > 0 {
			err = o.push(o.batch.Take(), c.Rejected)
		}
	}
	return err
}

func (o *outbox) flushIfFull() error {
	if o.batch.TextSize() < chunkText && len(o.steps) < chunkSteps {
		return nil
	}
	return o.flush()
}

func (o *outbox) flush() error {
	if o.batch.Len() == 0 && (len(o.steps) == 0 || len(o.steps) == 1 && o.steps[0].kind == rowsBegan) {
		return nil
	}
	return o.push(o.batch.Take(), nil)
}

func (o *outbox) pushDraft(d *draft) error {
	if err := o.flush(); err != nil {
		return err
	}
	o.steps = append(o.steps, d.steps...)
	return o.push(d.batch, nil)
}

// fail sends what came before a failure, which is good, and nothing more.
func (o *outbox) fail(cause error) error {
	_ = o.flush() // the next session reads again what is not delivered
	o.failed = cause
	return cause
}

// push queues a batch with the steps gathered so far. With a reason, the batch
// is one message that can never succeed.
func (o *outbox) push(batch change.Batch, reason error) (err error) {
	if o.failed != nil {
		return o.failed
	}
	c := &chunk{Changes: plugin.Changes{Batch: batch}, tracker: o.tracker, steps: slices.Clone(o.steps)}
	if o.steps = o.steps[:0]; len(c.steps) > 0 {
		if open := c.steps[len(c.steps)-1]; open.kind == rowsBegan {
			open.messages, open.index = open.messages+int32(c.Len())-open.index, 0
			o.steps = append(o.steps, open)
		}
	}
	if c.Len() > 0 {
		if c.FirstVersion, err = o.tracker.takeVersions(o.ctx, change.VersionStep*c.Len()); err != nil {
			o.failed = err
			return err
		}
	}
	if err = o.awaitRoom(); err != nil {
		return err
	}
	if o.pushed++; reason == nil {
		o.lane.Add(c)
	} else {
		o.lane.AddRejected(c, reason)
	}
	return nil
}

func (o *outbox) awaitRoom() error {
	if o.impatience != nil && !o.waitBelow(plugin.QueueBytes, o.impatience.from) {
		o.impatience.giveUp()
	}
	return o.lane.WaitBelow(o.ctx, plugin.QueueBytes)
}

// waitBelow reports whether the lane came to hold less than limit by a deadline.
func (o *outbox) waitBelow(limit int, deadline time.Time) bool {
	patient, cancel := context.WithDeadline(o.ctx, deadline)
	defer cancel()
	return o.lane.WaitBelow(patient, limit) == nil
}
