package httphandle

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/point"
	"github.com/sluice/sluice/internal/preflight"
)

type handle struct {
	client *httpclient.Client
	res    *service.Resources

	maxCount, maxBytes            int // of a pack
	raw, headerCheck              bool
	readsReplies, skipsUnreadable bool
	times                         point.TimeFormat
	pipeline                      *bloblang.Executor
	attemptsOn500                 int

	// slots has an element for each request that is out, of any batch.
	slots chan struct{}

	skipped, requests *service.MetricCounter
	// warnedOfReply is when an unreadable reply was last logged, in Unix seconds.
	warnedOfReply atomic.Int64
}

var (
	_ preflight.Checker = (*handle)(nil)
	_ plugin.RunReader  = (*handle)(nil)
)

// ReadsRuns implements plugin.RunReader.
func (*handle) ReadsRuns() {}

func (h *handle) Process(ctx context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	all := h.gather(batch)
	if threads := cap(h.slots); threads > 1 && !h.raw && len(batch) > 0 {
		message.PreferBatchesOf(batch[0], threads*h.maxCount)
	}
	if len(all) == 0 {
		message.Untried(batch)
	}
	points, err := h.sendAll(ctx, h.split(all))
	if left := message.Count(batch) - len(all); err == nil && left > 0 {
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
		body := h.body(p) // ready while the packs before it are out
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

// exchange sends one pack until the handle has answered for all of it.
type exchange struct {
	*handle
	// requesting ends a request that is out; retrying only prevents the next.
	requesting, retrying context.Context
}

// send halves a pack that the handle refuses, down to the message at fault.
func (e exchange) send(p pack, body []byte) (service.MessageBatch, error) {
	points, err := e.persist(p, body)
	switch {
	case failure.ClassOf(err) != failure.Reject:
		return points, err
	case len(p) == 1:
		return nil, message.Blame(p.first(), err)
	}
	head, tail := p[:len(p)/2], p[len(p)/2:]
	points, err = e.send(head, e.body(head))
	if err != nil {
		return nil, err
	}
	rest, err := e.send(tail, e.body(tail))
	return append(points, rest...), err
}

// persist has the lane repeat just this request. A retry of the batch would send the
// handle other packs, and again those that it has answered.
func (e exchange) persist(p pack, body []byte) (points service.MessageBatch, err error) {
	var crashes int // answers of 500 in a row
	err = plugin.Persist(e.retrying, e.res, p.first(), func() error {
		reply, err := e.post(body)
		if reply.Status == http.StatusInternalServerError {
			crashes++
			return e.judgeCrash(p, reply, crashes)
		}
		crashes = 0
		switch {
		case err != nil:
			return err
		case !reply.OK():
			return e.client.Failure(reply)
		case e.readsReplies:
			points, err = e.readPoints(reply, p)
		}
		return err
	})
	return points, err
}

// judgeCrash classes a 500, which can mean a bad message or a broken handle.
func (e exchange) judgeCrash(p pack, reply httpclient.Reply, crashes int) error {
	fault := e.client.Failure(reply)
	if len(p) > 1 {
		fault.Class = failure.Reject // only so that it is halved
		return fault
	}
	fault.Err = fmt.Errorf("sent alone, attempt %d: %w", crashes, fault.Err)
	if !message.SetsRejectsAside(p.first()) {
		fault.Fix = "repair the handle, or set dead_letter or on_reject: skip on the input to go on without the message"
	} else if crashes >= e.attemptsOn500 {
		fault.Class = failure.Reject
	}
	return fault
}

func (e exchange) post(body []byte) (httpclient.Reply, error) {
	select {
	case e.slots <- struct{}{}:
		defer func() { <-e.slots }()
	case <-e.retrying.Done():
		return httpclient.Reply{}, e.retrying.Err()
	}
	return e.client.DoCounted(e.requesting, httpclient.Request{ContentType: "application/json", Body: body}, e.requests)
}
