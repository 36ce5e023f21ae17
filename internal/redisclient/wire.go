package redisclient

import (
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
	// buffer is kept from one pipeline for the next.
	buffer []byte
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
	done    chan struct{}
	replies []Reply
	err     error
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

// mostKeptBytes keeps the buffer of one huge row from staying for good.
const mostKeptBytes = 4 << 20

// Send returns once the commands are written. add must add one at least, and is not
// called if there is no connection.
func (w *Wire) Send(ctx context.Context, add func(*Commands)) *Call {
	return w.SendIf(ctx, func() error { return nil }, add)
}

// Breaks counts the times that a connection was lost with calls on their way.
func (c *Client) Breaks() int64 { return c.breaks.Load() }

// SendIf is Send, but fails with any error of check, which is asked once the connection is chosen.
func (w *Wire) SendIf(ctx context.Context, check func() error, add func(*Commands)) *Call {
	call, came := &Call{done: make(chan struct{})}, time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	call.err = w.connect(ctx, came)
	if call.err == nil {
		call.err = check()
	}
	if call.err != nil {
		close(call.done)
		return call
	}
	commands := &Commands{text: w.buffer, send: func(text []byte, count int, isLast bool) {
		w.link.send(&piece{call: call, commands: count, isLast: isLast}, text)
	}}
	add(commands)
	commands.flush(true)
	if cap(commands.text) <= mostKeptBytes {
		w.buffer = commands.text
	}
	return call
}

// Open connects ahead of the first Send, which reports any failure.
func (w *Wire) Open(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.connect(ctx, time.Now())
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
	l := &link{breaks: &w.client.breaks, owner: w.open(), since: w.client.current.Load(), timeout: w.client.timeout, openedAt: time.Now(), usedAt: time.Now()}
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
