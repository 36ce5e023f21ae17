package httphandle

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/point"
	"github.com/sluice/sluice/internal/preflight"
)

type handle struct {
	client *httpclient.Client
	res    *service.Resources

	packing                   packing
	headerCheck, readsReplies bool
	skipsUnreadable           bool
	times                     point.TimeFormat
	pipeline                  *bloblang.Executor
	attemptsOn500             int

	// slots has an element for each request that is out, of any batch.
	slots chan struct{}

	skipped, requests *service.MetricCounter
	// warnedOfReply is when an unreadable reply was last logged, in Unix seconds.
	warnedOfReply atomic.Int64
}

var _ preflight.Checker = (*handle)(nil)

func (h *handle) Process(ctx context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	all := h.gather(batch)
	if threads := cap(h.slots); threads > 1 && !h.packing.raw && len(batch) > 0 {
		message.PreferBatchesOf(batch[0], threads*h.packing.maxCount)
	}
	if len(all.items) == 0 {
		message.Untried(batch)
	}
	points, err := h.sendAll(ctx, h.packing.split(all))
	if left := len(batch) - len(all.items); err == nil && left > 0 {
		h.skipped.Incr(int64(left), fieldHeaderCheck)
	}
	return points, err
}

// sendAll starts each pack when there is room for it. A pack keeps that room
// through retries, so with one thread the handle sees the input's order.
func (h *handle) sendAll(ctx context.Context, packs []pack) (service.MessageBatch, error) {
	// After a failure, requests that are out run to their end: a handle that is
	// not thread-safe would still be busy with one that we had hung up on.
	running, retrying := errgroup.WithContext(ctx)
	running.SetLimit(cap(h.slots))
	results := make([]service.MessageBatch, len(packs))
	for i, p := range packs {
		body := h.packing.body(p.items) // ready while the packs before it are out
		running.Go(func() error {
			err := retrying.Err()
			if err == nil {
				results[i], err = exchange{h, ctx, retrying}.send(p, body)
			}
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(results...), nil
}

// Check asks with HEAD, which gives the handle nothing to work on.
func (h *handle) Check(ctx context.Context) (findings preflight.Findings) {
	reply, err := h.client.Do(ctx, httpclient.Request{Method: http.MethodHead})
	findings.Fail(err)
	if reply.Status == http.StatusUnauthorized || reply.Status == http.StatusForbidden {
		findings.Warn(h.client.Failure(reply))
	}
	return findings
}

func (h *handle) Close(context.Context) error {
	h.client.Close()
	return nil
}
