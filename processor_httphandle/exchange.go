package httphandle

import (
	"context"
	"fmt"
	"net/http"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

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
	case len(p.items) == 1:
		return nil, message.Blame(p.messages[0], err)
	}
	head, tail := p.cut(len(p.items) / 2)
	points, err = e.send(head, e.packing.body(head.items))
	if err != nil {
		return nil, err
	}
	rest, err := e.send(tail, e.packing.body(tail.items))
	return append(points, rest...), err
}

// persist has the lane repeat just this request. A retry of the batch would send the
// handle other packs, and again those that it has answered.
func (e exchange) persist(p pack, body []byte) (points service.MessageBatch, err error) {
	var crashes int // answers of 500 in a row
	err = plugin.Persist(e.retrying, e.res, p.messages[0], func() error {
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
			points, err = e.readPoints(reply, p.messages)
		}
		return err
	})
	return points, err
}

// judgeCrash classes a 500, which can mean a bad message or a broken handle.
func (e exchange) judgeCrash(p pack, reply httpclient.Reply, crashes int) error {
	fault := e.client.Failure(reply)
	setsAside := message.SetsRejectsAside(p.messages[0])
	if len(p.items) > 1 {
		fault.Class = failure.Reject // only so that it is halved
		return fault
	}
	fault.Err = fmt.Errorf("sent alone, attempt %d: %w", crashes, fault.Err)
	if !setsAside {
		return fault.WithFix("repair the handle, or set dead_letter or on_reject: skip on the input to go on without the message")
	}
	if crashes >= e.attemptsOn500 {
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
