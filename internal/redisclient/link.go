package redisclient

import (
	"bufio"
	"cmp"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// link is one connection of a wire.
type link struct {
	breaks *atomic.Int64 // the client's
	owner  *redis.Client
	conn   net.Conn
	// since is what Client.current was at the opening.
	since   *redis.UniversalClient
	timeout time.Duration
	// These are guarded by the wire's mutex.
	openedAt, usedAt time.Time
	last             *Call

	mu sync.Mutex // guards all below, and the deadline for reading
	// pending have no answer yet. The oldest is first.
	pending []*piece
	err     error
}

// piece is as much of a call as was written at once.
type piece struct {
	call              *Call
	commands          int
	isLast, isWritten bool
}

func (p *piece) end(err error) {
	if p.isLast {
		p.call.err = err
		close(p.call.done)
	}
}

func (l *link) isUsable(current *redis.UniversalClient) bool {
	isPast := func(start time.Time, limit time.Duration) bool { return limit > 0 && time.Since(start) > limit }
	options := l.owner.Options()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err == nil && l.since == current && !isPast(l.openedAt, options.ConnMaxLifetime) && !isPast(l.usedAt, options.ConnMaxIdleTime)
}

// retire waits for all answers, or the next connection could overtake this one.
func (l *link) retire() {
	if l.last != nil {
		<-l.last.done
	}
	l.fail(redis.ErrClosed)
}

func (l *link) send(p *piece, text []byte) {
	l.last, l.usedAt = p.call, time.Now()
	l.mu.Lock()
	l.pending = append(l.pending, p)
	err := l.err
	l.mu.Unlock()
	if err == nil {
		_ = l.conn.SetWriteDeadline(l.usedAt.Add(cmp.Or(max(l.owner.Options().WriteTimeout, 0), l.timeout)))
		_, err = l.conn.Write(text)
	}
	if err != nil {
		l.fail(err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	p.isWritten = true
	if len(l.pending) > 0 && l.pending[0] == p {
		l.startTimer()
	}
}

// startTimer gives the oldest piece the whole timeout, however long it has queued. mu is held.
func (l *link) startTimer() {
	var deadline time.Time
	if len(l.pending) > 0 && l.pending[0].isWritten {
		deadline = time.Now().Add(l.timeout)
	}
	_ = l.conn.SetReadDeadline(deadline)
}

// receive reads while no call is pending too, and so notices a server that hangs up on an idle client.
func (l *link) receive() error {
	from := bufio.NewReaderSize(l.conn, 32<<10)
	for {
		if _, err := from.Peek(1); err != nil {
			return err
		}
		p := l.oldest()
		if p == nil {
			return errNotRESP
		}
		start := len(p.call.replies)
		p.call.replies = append(p.call.replies, make([]Reply, p.commands)...)
		for i := range p.commands {
			if err := p.call.replies[start+i].read(from, 0); err != nil {
				return err
			}
		}
		l.answered()
	}
}

func (l *link) oldest() *piece {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pending) == 0 {
		return nil
	}
	return l.pending[0]
}

func (l *link) answered() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.pending[0].end(nil)
		l.pending[0], l.pending = nil, l.pending[1:]
		l.startTimer()
	}
}

// fail ends the link, and gives its first cause to every pending call.
func (l *link) fail(cause error) {
	l.mu.Lock()
	l.err = cmp.Or(l.err, cause)
	if len(l.pending) > 0 {
		l.breaks.Add(1)
	}
	for _, p := range l.pending {
		p.end(l.err)
	}
	conn := l.conn
	l.pending = nil
	l.mu.Unlock()
	if conn != nil {
		_ = conn.Close() // first, since go-redis would wait for the read that is under way
	}
	_ = l.owner.Close()
}
