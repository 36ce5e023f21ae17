package lineproto

import (
	"context"
	"io"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/point"
)

const skipTextField = "text_field"

type output struct {
	target      target
	times       point.TimeFormat
	declared    map[string]point.Kind
	measurement *service.InterpolatedString
	columns     *columns // nil when messages are points

	clock  *clock
	server *server      // nil for stdout
	limits *limitsProbe // nil if there are none to check
	// dataKit is nil for the other targets.
	dataKit *dataKit

	stdout  io.Writer // a file, which keeps concurrent writes apart
	res     *service.Resources
	skipped *service.MetricCounter
	warned  sync.Map // the reasons for skips and amendments that have been logged
}

func (o *output) Write(ctx context.Context, batch service.MessageBatch) error {
	if len(batch) == 0 {
		return nil
	}
	e := &encoder{
		output: o, stamper: &stamper{clock: o.clock}, messages: len(batch),
		hints: map[[2]string]hints{}, skips: map[string]int64{}, amendments: map[string]int64{},
	}
	if err := e.write(ctx, batch); err != nil {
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
func (e *encoder) write(ctx context.Context, batch service.MessageBatch) error {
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
		for _, msg := range batch {
			e.room += len(message.BodyOf(msg))
		}
	}
	for i, msg := range batch {
		if err := e.add(msg, i); err != nil {
			return message.BlameAt(batch, i, err)
		}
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
