package redis

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// handover is less than it takes a stream to pass to another process while a
// write is unanswered, since that needs a lease, a membership or a request to time out.
const handover = time.Second

// evictionNotice is time for a consumer that was frozen to hear from its group.
const evictionNotice = 2 * time.Second

type sessionKey struct {
	stream   stream
	fenceKey string
}

// session is this process's right to write one stream to one server.
type session struct {
	mu sync.Mutex // guards all below, and is held while a session is opened

	// id is from the last opening, and isOpen whether the fence is thought to list it still.
	id       string
	isOpen   bool
	openedAt time.Time
	// ledAt is when this process last knew the stream to be its own. Within
	// handover of that, any other session is a pipeline that runs beside this one.
	// Later it may be that of a leader in between, whose writes must not land.
	ledAt time.Time

	idle  []*line
	lines int
}

// line numbers the writes of one batch at a time. Redis refuses a number that it
// has seen, so a proxy that sends a request twice does no harm.
type line struct {
	number   int
	sequence int64
}

// pass is the right to send one pipeline.
type pass struct {
	*line
	session  string
	issuedAt time.Time
	// alone has the write refused if there is any other session.
	alone bool
}

// admittedKey leads a context to when its batch came, which is when delivery last checked the lease.
type admittedKey struct{}

// enter opens a session if there is none. Its errors are classified.
func (f *fence) enter(ctx context.Context, own *session, s server, of stream) (pass, error) {
	own.mu.Lock()
	defer own.mu.Unlock()
	if !own.isOpen {
		if err := f.open(ctx, own, s, of); err != nil {
			return pass{}, err
		}
	}
	// A leader that was paused must not get its batch in with a session that is
	// newer than its successor's. The retry checks the lease, and keeps the session.
	if waited := own.openedAt.Sub(ctx.Value(admittedKey{}).(time.Time)); waited > handover {
		return pass{}, failure.Retryf("the batch waited %v for a session on Redis %s, and another process may be leading by now",
			waited.Round(time.Millisecond), f.client.Address)
	}
	if len(own.idle) == 0 {
		own.lines++
		own.idle = append(own.idle, &line{number: own.lines})
	}
	p := pass{line: own.idle[len(own.idle)-1], session: own.id, issuedAt: time.Now(), alone: time.Since(own.ledAt) > handover}
	own.idle = own.idle[:len(own.idle)-1]
	return p, nil
}

func (f *fence) open(ctx context.Context, own *session, s server, of stream) error {
	asked := time.Now()
	takeOver, yields := asked.Sub(own.ledAt) > handover, of.isPartition && own.id != ""
	call := append(s.eval(openScript, of, own.id), rand.Text(), takeOver, yields)
	if s.isNode {
		// These may have been the node's fence before it gained slots, so a late write may name them.
		call = appendTexts(call, f.keysOn(ctx, s.client, formerKeyCount, s.fenceKey))
	}
	commands := s.pipeline(ctx)
	opened := commands.add(call...)
	if err := f.sendProbed(commands, s, of); err != nil {
		return err
	}
	own.id, _ = opened.Text()
	if own.id == "" {
		// A group has no lease that delivery could check.
		wait := failure.Retryf("another process has written this partition to Redis %s, so this one waits to hear whether it is still its own", f.client.Address)
		wait.After = evictionNotice
		return wait
	}
	own.isOpen, own.openedAt = true, time.Now()
	if takeOver {
		own.ledAt = asked
	}
	return nil
}

// leave gives the pass back, with whether Redis honoured it.
func (own *session) leave(p pass, honoured bool) {
	own.mu.Lock()
	defer own.mu.Unlock()
	own.idle = append(own.idle, p.line)
	switch {
	case p.session != own.id || !own.isOpen:
	case !honoured:
		own.isOpen = false
	case p.issuedAt.After(own.ledAt):
		own.ledAt = p.issuedAt
	}
}

// abandon makes the stream's next write end every session, since a write that
// failed may yet arrive. It does so on all servers, as slots can move meanwhile.
func (f *fence) abandon(of stream) {
	for id, value := range f.sessions.Range {
		if own := value.(*session); id.(sessionKey).stream == of {
			own.mu.Lock()
			own.isOpen, own.ledAt = false, time.Time{}
			own.mu.Unlock()
		}
	}
}
