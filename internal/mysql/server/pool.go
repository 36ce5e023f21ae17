package server

import (
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// refusalTime is how long a Pool stays small after a server has refused it a connection.
const refusalTime = time.Minute

// Pool lends connections to several goroutines. It opens them when they are
// wanted, and makes do with fewer if the server refuses one.
type Pool struct {
	size    int
	dial    func() (*Conn, error)
	refused func(cause error)

	mu      sync.Mutex // guards all below
	changed sync.Cond
	idle    []*Conn
	// open counts those that are lent or idle.
	open, dialing, waiting int
	// reduced takes the place of size until reducedUntil.
	reduced      int
	reducedUntil time.Time
	// err is why there is no connection to be had.
	err      error
	isClosed bool
}

// NewPool holds up to size connections. It calls refused when it settles for fewer.
func NewPool(size int, dial func() (*Conn, error), refused func(cause error)) *Pool {
	p := &Pool{size: size, dial: dial, refused: refused}
	p.changed.L = &p.mu
	return p
}

// Add gives the pool a connection that is open already.
func (p *Pool) Add(conn *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open++
	p.put(conn, true)
}

// Size is how many connections may be open now.
func (p *Pool) Size() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limit()
}

func (p *Pool) limit() int {
	if time.Now().Before(p.reducedUntil) {
		return p.reduced
	}
	return p.size
}

// Use lends a connection to work. The end of ctx cuts it off, and an error closes it.
func (p *Pool) Use(ctx context.Context, work func(*Conn) error) error {
	conn, err := p.take(ctx)
	if err != nil {
		return err
	}
	return p.lend(ctx, conn, work)
}

// UseExtra is Use for one who holds a connection already, and so must not wait for another. If none
// is idle it opens one, even beyond the pool's size. If the server refuses that, work gets nil.
func (p *Pool) UseExtra(ctx context.Context, work func(*Conn) error) error {
	p.mu.Lock()
	conn := p.takeIdle()
	p.mu.Unlock()
	if conn == nil {
		dialed, err := p.dial()
		if err != nil {
			return work(nil)
		}
		p.mu.Lock()
		conn, p.open = dialed, p.open+1
		p.mu.Unlock()
	}
	return p.lend(ctx, conn, work)
}

func (p *Pool) lend(ctx context.Context, conn *Conn, work func(*Conn) error) error {
	keep := context.AfterFunc(ctx, conn.Abort)
	err := work(conn)
	isGood := keep() && err == nil

	p.mu.Lock()
	defer p.mu.Unlock()
	p.put(conn, isGood)
	return err
}

func (p *Pool) take(ctx context.Context) (*Conn, error) {
	defer context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.changed.Broadcast()
	})()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting++
	defer func() { p.waiting-- }()
	for ctx.Err() == nil && p.err == nil {
		if conn := p.takeIdle(); conn != nil {
			return conn, nil
		}
		p.grow(p.waiting)
		p.changed.Wait()
	}
	if p.err != nil {
		return nil, p.err
	}
	return nil, ctx.Err()
}

func (p *Pool) takeIdle() (conn *Conn) {
	if last := len(p.idle) - 1; last >= 0 {
		conn, p.idle = p.idle[last], p.idle[:last]
	}
	return conn
}

func (p *Pool) put(conn *Conn, isGood bool) {
	if isGood && !p.isClosed && p.open <= p.limit() {
		p.idle = append(p.idle, conn)
	} else {
		conn.Close()
		p.open--
	}
	p.changed.Broadcast()
}

// Fill starts to open all the connections, since a login takes several round trips.
func (p *Pool) Fill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grow(p.size)
}

func (p *Pool) grow(wanted int) {
	for p.dialing < wanted && p.open+p.dialing < p.limit() {
		p.dialing++
		go p.connect()
	}
}

func (p *Pool) connect() {
	conn, err := p.dial()
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.changed.Broadcast()
	p.dialing--
	switch others := p.open + p.dialing; {
	case err == nil:
		p.open++
		p.put(conn, true)
	case p.isClosed:
	case others == 0 || failure.ClassOf(err) == failure.Stop:
		p.err = err
	default:
		if p.limit() == p.size {
			p.refused(err)
		}
		// One is given back, for the stream's own queries and for other clients.
		p.reduced, p.reducedUntil = min(max(others-1, 1), p.limit()), time.Now().Add(refusalTime)
		p.closeIdle(p.reduced)
	}
}

func (p *Pool) closeIdle(keep int) {
	for ; len(p.idle) > 0 && p.open > keep; p.open-- {
		p.idle[0].Close()
		p.idle = p.idle[1:]
	}
}

// Close closes each connection once it is idle.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isClosed = true
	p.closeIdle(0)
}
