package lineproto

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/point"
)

const skipTextField = "text_field"

type output struct {
	target      target
	times       point.TimeFormat
	declared    map[string]point.Kind
	measurement *mapper.Text
	columns     *columns // nil when messages are points
	// dependsOnOrder tells of the Bloblang in measurement.
	dependsOnOrder bool

	clock  *clock
	server *server      // nil for stdout
	limits *limitsProbe // nil if there are none to check
	// dataKit is nil for the other targets.
	dataKit *dataKit
	// flights is nil for the targets that get one batch of a lane at a time.
	flights *plugin.Lanes[flights]

	stdout  io.Writer // a file, which keeps concurrent writes apart
	res     *service.Resources
	skipped *service.MetricCounter
	warned  sync.Map // the reasons for skips and amendments that have been logged
}

var (
	_ plugin.Overlapper = (*output)(nil)
	_ plugin.RunReader  = (*output)(nil)
)

// ReadsRuns implements plugin.RunReader.
func (*output) ReadsRuns() {}

// OverlapsBatches implements plugin.Overlapper.
func (*output) OverlapsBatches() {}

func (o *output) Write(ctx context.Context, batch service.MessageBatch) error {
	if len(batch) == 0 {
		return nil
	}
	turn := plugin.TurnOf(ctx)
	e := &encoder{
		output: o, stamper: &stamper{clock: o.clock}, messages: message.Count(batch),
		awaitTurn: sync.OnceValue(func() error { return turn.Await(ctx) }),
		hints:     map[[2]string]hints{}, skips: map[string]int64{}, amendments: map[string]int64{},
	}
	// Batches of other inputs have no order to keep.
	if o.flights != nil && turn != (plugin.Turn{}) {
		e.footprint = newFootprint(o.clock, e.messages)
	}
	err := e.write(ctx, turn, batch)
	if len(e.stamper.given) > 0 {
		// A batch that is written goes again too if an earlier one fails, and must keep its times.
		err = cmp.Or(turn.AwaitEarlier(ctx), err)
	}
	if err != nil {
		// After a last attempt, a later point with the same text would take the
		// time, and overwrite what this one stored.
		if failure.ClassOf(err) != failure.Reject || !message.HasOneSource(batch) {
			e.stamper.hold()
		}
		return err
	}
	for reason, count := range e.skips {
		o.skipped.Incr(count, reason)
	}
	for key, count := range e.amendments {
		o.dataKit.amended.Incr(count, key)
		if o.isFirst(key) {
			o.res.Logger().Warn(amendmentWarnings[key])
		}
	}
	if e.skips[skipTextField] > 0 && o.isFirst(skipTextField) {
		o.res.Logger().Warnf("%s stores only numbers, so fields that hold text are left out; make them tags to keep them", o.target.product)
	}
	return nil
}

func (o *output) isFirst(reason string) bool {
	_, warned := o.warned.LoadOrStore(reason, true)
	return !warned
}

// write sends nothing unless the whole batch can be encoded.
func (e *encoder) write(ctx context.Context, turn plugin.Turn, batch service.MessageBatch) error {
	if e.dependsOnOrder {
		if err := e.awaitTurn(); err != nil {
			return err
		}
	}
	if e.limits != nil {
		err := plugin.Persist(ctx, e.res, batch[0], func() (err error) {
			e.bounds, err = e.limits.current(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	if e.columns == nil {
		for _, item := range message.Items(batch) {
			e.room += len(item.Body())
		}
	}
	for i, item := range message.Items(batch) {
		if err := e.add(&item, i); err != nil {
			return message.BlameAt(batch, i, err)
		}
	}
	if err := turn.Await(ctx); err != nil {
		return err
	}
	if e.footprint != nil && len(e.groups) > 0 {
		lane, leave := e.flights.Join(turn)
		defer leave()
		return lane.write(ctx, e.server, turn, batch, e.groups[0], e.footprint)
	}
	for _, group := range e.groups {
		if err := e.send(ctx, batch, group); err != nil {
			return err
		}
	}
	return nil
}

func (o *output) send(ctx context.Context, batch service.MessageBatch, group *lines) error {
	if o.server != nil {
		return o.server.write(ctx, batch, group)
	}
	if _, err := o.stdout.Write(group.text); err != nil {
		return failure.Stopf("writing to stdout: %w", err)
	}
	return nil
}

func (o *output) Close(context.Context) error {
	if o.server != nil {
		o.server.client.Close()
	}
	return nil
}
