package canalserver

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// Canal counts batches for each client id, so a reader under another id leaves no gap
// in ours. Nor does it list its subscribers, so the likely ids are asked for one by one.
const (
	javaClientID  = 1001
	lastRivalID   = 1010
	rivalInterval = 5 * time.Second
)

const fixSecondReader = "stop that client or give it a destination of its own; what it acknowledged is gone unless you move canal's cursor back"

// probe tells whether id is subscribed. It acknowledges a batch that cannot exist, which
// changes nothing, and reads the refusal. A server up to 1.0.25 then closes the connection.
func (c *connection) probe(ctx context.Context, id identity) (isSubscribed bool, err error) {
	err = c.request(ctx, id.appendAck(nil, math.MaxInt64))
	switch refused, ok := errors.AsType[*refusal](err); {
	case err == nil:
		return false, errors.New("the server took the acknowledgement of a batch that it never sent")
	case ok && strings.Contains(refused.text, "should subscribe first"):
		return false, nil
	case ok && strings.Contains(refused.text, strconv.FormatInt(math.MaxInt64, 10)):
		return true, nil
	}
	// Any other refusal is for an earlier ack, or says that the destination does not run.
	return false, err
}

// refuseRivals fails if another of the ids from canal's own up to last is subscribed.
// No fetch may be open.
func (c *connection) refuseRivals(ctx context.Context, own identity, last int) error {
	for id := javaClientID; id <= last; id++ {
		rival := identity{own.destination, strconv.Itoa(id)}
		if rival == own {
			continue
		}
		isSubscribed, err := c.probe(ctx, rival)
		if err != nil {
			return err
		}
		if isSubscribed {
			return failure.Stopf("another client reads destination %s, or once did: client id %d is subscribed too, and canal gives each change to one reader only",
				own.destination, id).
				WithFix("%s. Then remove that id from canal's meta.dat or ZooKeeper and restart canal, or take its place with %s: %d", fixSecondReader, fieldClientID, id)
		}
	}
	return nil
}

// checkRivals is refuseRivals on any release. An old server may log a refusal as an
// error and hang up, so it is asked only for the Java client, on a connection of its own.
func (c *connection) checkRivals(ctx context.Context, s *settings) error {
	if c.hasSeeds {
		return c.refuseRivals(ctx, s.identity, lastRivalID)
	}
	if s.clientID == strconv.Itoa(javaClientID) {
		return nil
	}
	spare, err := dial(ctx, c.address, s)
	if err != nil {
		return err
	}
	defer spare.socket.Close()
	return spare.refuseRivals(ctx, s.identity, javaClientID)
}
