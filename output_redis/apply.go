package redis

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/redisclient"
	"github.com/sluice/sluice/internal/rowsink"
)

// maxValueBytes is Redis's default proto-max-bulk-len. Past it the server drops
// the connection, which would look like an outage.
const maxValueBytes = 512 << 20

// order is what the batches that a lane has in flight share.
//
// They go out in turn on one wire to each server, which keeps their order. But a batch
// that the fence refuses, or whose keys have moved, is repaired by sending it again, and
// it then lands after later ones. So each of those is written again too, one at a time.
type order struct {
	repairs atomic.Int64
	// settled is what repairs was when no earlier batch was in flight.
	settled atomic.Int64
	// breaks is the client's count when the first of the batches had its turn.
	breaks atomic.Pointer[int64]
}

// Apply is rowsink.Store's.
func (w *writer) Apply(ctx context.Context, turn plugin.Turn, writes []rowsink.Write) error {
	if w.client.IsCluster() {
		writes = lastForEachKey(writes)
	}
	for i := range writes {
		if write := &writes[i]; write.Action == rowsink.Put {
			if err := w.validate(write); err != nil {
				return message.Blame(write.Change.Message(), err)
			}
		}
	}
	if of, count := w.firstStream(writes); count == len(writes) {
		return w.applyInTurn(ctx, turn, of, writes)
	}
	// There are several streams only where an output's batching has merged partitions.
	err := turn.AwaitEarlier(ctx)
	for err == nil && len(writes) > 0 {
		of, count := w.firstStream(writes)
		err, writes = w.applyAlone(ctx, of, writes[:count]), writes[count:]
	}
	return err
}

func (w *writer) validate(put *rowsink.Write) error {
	switch key := put.Location[0]; {
	case len(put.Value) > maxValueBytes:
		return failure.Rejectf("the value for %.200s is over Redis's limit of %d MiB", key, maxValueBytes>>20).
			WithFix("leave out the large columns with %s", fieldValue)
	case w.mode == modeHash && !gjson.Parse(put.Value).IsObject():
		return failure.Rejectf("the value for %.200s is not an object, so it has no fields for a hash", key).
			WithFix("have %s give an object, or use mode: %s", fieldValue, modeSet)
	case w.fence != nil && isFenceKey(key, w.fence.key):
		return failure.Rejectf("the row's key %.200s belongs to the fence against late writes", key).
			WithFix("set %s to a name that no row's key starts with", fieldFenceKey)
	}
	return nil
}

// firstStream returns the stream of the first write, and how many in a row have it.
func (w *writer) firstStream(writes []rowsink.Write) (of stream, count int) {
	if w.fence == nil {
		return stream{}, len(writes)
	}
	from, count := partitionOf(writes[0].Change), len(writes)
	if from.topic != "" && writes[0].Change.IsBuilt() { // runs are all of one lane
		if other := slices.IndexFunc(writes, func(write rowsink.Write) bool { return partitionOf(write.Change) != from }); other > 0 {
			count = other
		}
	}
	return w.fence.streamOf(from), count
}

func (w *writer) applyInTurn(ctx context.Context, turn plugin.Turn, of stream, writes []rowsink.Write) error {
	lane, leave := w.lanes.Join(turn)
	defer leave()
	reroutings := w.client.Reroutings()
	shipments, err := w.pack(ctx, of, writes)
	if err != nil {
		return err
	}
	if err := lane.await(ctx, turn); err != nil {
		return err
	}
	isUnbroken, err := lane.watch(ctx, turn, w.client)
	if err != nil {
		return err
	}
	settled := lane.settled.Load()
	err = sideBySide(shipments, func(s *shipment) error { return s.send(ctx, isUnbroken) })
	if err == nil {
		turn.Pass()
	}
	for _, s := range shipments {
		err = cmp.Or(err, s.receive(ctx)) // also after a failure, so that nothing is left on its way
	}
	if err != nil {
		return err
	}
	if err := turn.AwaitEarlier(ctx); err != nil {
		return err
	}
	switch {
	// A slot that has changed its master may have had two batches on two wires.
	case lane.repairs.Load() != settled, w.client.Reroutings() != reroutings:
		lane.repairs.Add(1)
		return w.applyAlone(ctx, of, writes)
	case slices.ContainsFunc(shipments, (*shipment).isUnfinished):
		lane.repairs.Add(1)
		return w.finish(ctx, of, shipments)
	}
	return nil
}

// await lets the batches in flight end after a repair. Otherwise each would be sent
// while another is still to be written again, and all would go twice for ever.
func (o *order) await(ctx context.Context, turn plugin.Turn) error {
	if err := turn.Await(ctx); err != nil || o.repairs.Load() == o.settled.Load() {
		return err
	}
	if err := turn.AwaitEarlier(ctx); err != nil {
		return err
	}
	o.settled.Store(o.repairs.Load())
	return nil
}

var errBehindBreak = errors.New("the connection was lost while earlier batches were on their way")

// watch returns a check that keeps a batch off a new connection, where it would overtake
// earlier ones that have yet to hear that theirs is lost.
func (o *order) watch(ctx context.Context, turn plugin.Turn, client *redisclient.Client) (isUnbroken func() error, err error) {
	if o.breaks.Load() == nil {
		if err := turn.AwaitEarlier(ctx); err != nil { // they have left, but may not have told of a failure
			return nil, err
		}
		o.breaks.Store(new(client.Breaks()))
		return func() error { return nil }, nil
	}
	return func() error {
		if client.Breaks() != *o.breaks.Load() {
			return errBehindBreak
		}
		return nil
	}, nil
}

// applyAlone is for a batch whose lane has no earlier one in flight.
func (w *writer) applyAlone(ctx context.Context, of stream, writes []rowsink.Write) error {
	shipments, err := w.pack(ctx, of, writes)
	if err != nil {
		return err
	}
	return w.finish(ctx, of, shipments)
}

// pack gives each server its writes.
func (w *writer) pack(ctx context.Context, of stream, writes []rowsink.Write) ([]*shipment, error) {
	if w.client.IsCluster() {
		return w.packForCluster(ctx, of, writes)
	}
	return []*shipment{w.newShipment(w.onlyServer(), of, writes)}, nil
}

// finish sends what has not landed yet, wherever it belongs by now.
func (w *writer) finish(ctx context.Context, of stream, shipments []*shipment) error {
	if err := sideBySide(shipments, func(s *shipment) error { return s.deliver(ctx) }); err != nil {
		return err
	}
	var moved []rowsink.Write
	for _, s := range shipments {
		moved = append(moved, s.elsewhere...)
	}
	return w.follow(ctx, of, moved)
}
