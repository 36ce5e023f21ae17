package redisclient

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"regexp"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// Wire sends pipelines to one server without waiting for their answers. The server runs
// them in the order of Send, unless one fails: that one may yet arrive at any time.
//
// go-redis waits for each pipeline's answer, and its full-duplex mode takes
// transactions and retries out of their order. So it only opens the connection.
type Wire struct {
	client *Client
	open   func() *redis.Client

	mu   sync.Mutex // guards all below, and is held while a pipeline is written
	link *link
	// dialFailure is also the answer to all who were waiting at dialFailedAt.
	dialFailure  error
	dialFailedAt time.Time
}

// WireTo returns the wire to a master of a cluster. For any other kind there is one
// wire, to wherever the address leads, and master is not used.
func (c *Client) WireTo(master *redis.Client) *Wire {
	address, open := "", c.openForWire
	if c.IsCluster() {
		address, open = master.Options().Addr, func() *redis.Client { return openForWire(*master.Options()) }
	}
	wire, found := c.wires.Load(address)
	if !found {
		wire, _ = c.wires.LoadOrStore(address, &Wire{client: c, open: open})
	}
	return wire.(*Wire)
}

// openForWire makes a client that opens one connection, on which nothing comes unasked.
func openForWire(o redis.Options) *redis.Client {
	o.Protocol, o.MinIdleConns, o.DisableIdentity = 2, 0, true
	return redis.NewClient(&o)
}

// Call is a pipeline that has been sent.
type Call struct {
	// isWritten is guarded by the link's mutex.
	isWritten bool
	done      chan struct{}
	replies   []Reply
	err       error
}

// Wait returns a reply for each command. After an error, any of them may have run or may still run.
func (c *Call) Wait(ctx context.Context) ([]Reply, error) {
	select {
	case <-c.done:
		if c.err != nil {
			return nil, c.err
		}
		return c.replies, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Send returns once the commands, of which there must be one, are written. It uses them up.
func (w *Wire) Send(ctx context.Context, commands *Commands) *Call {
	defer commands.recycle()
	call, came := &Call{done: make(chan struct{}), replies: make([]Reply, commands.count)}, time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if call.err = w.connect(ctx, came); call.err != nil {
		close(call.done)
	} else {
		w.link.send(call, commands.text)
	}
	return call
}

func (w *Wire) connect(ctx context.Context, came time.Time) error {
	if err := cmp.Or(ctx.Err(), w.client.life.Err()); err != nil {
		return err
	}
	if w.link != nil && w.link.isUsable(w.client.current.Load()) {
		return nil
	}
	if w.dialFailedAt.After(came) {
		return w.dialFailure
	}
	if w.link != nil {
		w.link.retire()
	}
	w.link, w.dialFailure = w.dial(ctx)
	if w.dialFailure != nil {
		w.dialFailedAt = time.Now()
	}
	return w.dialFailure
}

// dial takes over a connection on which go-redis has logged in and chosen the database.
// That client's pool counts it as in use, and closes it when the sentinels name another master.
func (w *Wire) dial(ctx context.Context) (*link, error) {
	l := &link{owner: w.open(), since: w.client.current.Load(), timeout: w.client.timeout, openedAt: time.Now(), usedAt: time.Now()}
	dialed := make(dialSpy, 1)
	l.owner.AddHook(dialed)
	forget := context.AfterFunc(w.client.life, func() { l.fail(redis.ErrClosed) })
	// A refusal of PING itself shows as well that the login is done.
	if err := l.owner.Conn().Ping(ctx).Err(); err != nil && !refusesPing(err) {
		forget()
		l.fail(err)
		return nil, err
	}
	l.mu.Lock()
	l.conn = <-dialed
	l.startTimer()
	l.mu.Unlock()
	go func() {
		defer forget()
		l.fail(l.receive())
	}()
	return l, nil
}

var namesPing = regexp.MustCompile(`(?i)\bping\b`)

func refusesPing(err error) bool {
	return (IsDenied(err) || IsUnsupported(err)) && says(err, namesPing)
}

// dialSpy is a redis.Hook that is sent a client's first connection.
type dialSpy chan net.Conn

func (s dialSpy) DialHook(dial redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if len(s) > 0 {
			return nil, errors.New("the connection was lost as it opened")
		}
		conn, err := dial(ctx, network, address)
		if err == nil {
			s <- conn
		}
		return conn, err
	}
}

func (dialSpy) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (dialSpy) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// link is one connection of a wire.
type link struct {
	owner *redis.Client
	conn  net.Conn
	// since is what Client.current was at the opening.
	since   *redis.UniversalClient
	timeout time.Duration
	// These are guarded by the wire's mutex.
	openedAt, usedAt time.Time
	last             *Call

	mu sync.Mutex // guards all below, and the deadline for reading
	// pending are the calls with no answer yet, oldest first.
	pending []*Call
	err     error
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

func (l *link) send(call *Call, text []byte) {
	l.last, l.usedAt = call, time.Now()
	l.mu.Lock()
	l.pending = append(l.pending, call)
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
	call.isWritten = true
	if len(l.pending) > 0 && l.pending[0] == call {
		l.startTimer()
	}
}

// startTimer gives the oldest call the whole timeout, however long it has queued. mu is held.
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
		call := l.oldest()
		if call == nil {
			return errNotRESP
		}
		for i := range call.replies {
			if err := call.replies[i].read(from, 0); err != nil {
				return err
			}
		}
		l.answered()
	}
}

func (l *link) oldest() *Call {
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
		close(l.pending[0].done)
		l.pending[0], l.pending = nil, l.pending[1:]
		l.startTimer()
	}
}

// fail ends the link, and gives its first cause to every pending call.
func (l *link) fail(cause error) {
	l.mu.Lock()
	l.err = cmp.Or(l.err, cause)
	for _, call := range l.pending {
		call.err = l.err
		close(call.done)
	}
	conn := l.conn
	l.pending = nil
	l.mu.Unlock()
	if conn != nil {
		_ = conn.Close() // first, since go-redis would wait for the read that is under way
	}
	_ = l.owner.Close()
}
