package testserver

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Proxy forwards TCP connections, and breaks them on request.
type Proxy struct {
	Addr string

	mu     sync.Mutex // guards all below
	target string
	links  []*link
}

type link struct {
	client, server net.Conn
	silent         atomic.Bool
}

// StartProxy listens on a free port and forwards to target.
func StartProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	p := &Proxy{target: target}
	tb.Cleanup(p.Cut) // after the listener has closed
	p.Addr = acceptEach(tb, p.forward)
	return p
}

// StartNarrowProxy returns an address through which target can send so many bytes a second on each connection.
func StartNarrowProxy(tb testing.TB, target string, bytesPerSecond int) string {
	tb.Helper()
	return relayEach(tb, target, func(client, server net.Conn) {
		go (&link{}).pump(server, client)
		go func() {
			defer client.Close()
			const burst = 10 * time.Millisecond
			var due time.Time
			_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
				if earliest := time.Now().Add(-burst); due.Before(earliest) {
					due = earliest
				}
				due = due.Add(time.Duration(len(data)) * time.Second / time.Duration(bytesPerSecond))
				time.Sleep(time.Until(due))
				return client.Write(data)
			}), server)
		}()
	})
}

// StartAnswerLosingProxy returns an address that fails one connection: the first whose client has
// sent each of the texts in turn. The target gets the last one, and the client no answer to it.
func StartAnswerLosingProxy(tb testing.TB, target string, texts ...string) string {
	tb.Helper()
	var hasFailed atomic.Bool
	return relayEach(tb, target, func(client, server net.Conn) {
		tb.Cleanup(func() { _ = server.Close() })
		answers, awaited := &link{}, texts
		go answers.pump(client, server)
		go func() {
			_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
				if len(awaited) > 0 && bytes.Contains(data, []byte(awaited[0])) {
					awaited = awaited[1:]
					if len(awaited) == 0 && !hasFailed.Swap(true) {
						answers.silent.Store(true)
						time.AfterFunc(time.Second, func() { _ = client.Close() })
					}
				}
				return server.Write(data)
			}), client)
			if !answers.silent.Load() {
				_ = server.Close()
			}
		}()
	})
}

// relayEach is acceptEach with a connection to target for each client.
func relayEach(tb testing.TB, target string, serve func(client, server net.Conn)) (address string) {
	tb.Helper()
	return acceptEach(tb, func(client net.Conn) {
		server, err := net.Dial("tcp", target)
		if err != nil {
			_ = client.Close()
			return
		}
		serve(client, server)
	})
}

// acceptEach listens on a free port until the test ends, and serves one client after another.
func acceptEach(tb testing.TB, serve func(client net.Conn)) (address string) {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			serve(client)
		}
	}()
	return listener.Addr().String()
}

func (p *Proxy) forward(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.links = append(p.links, l)
	go l.pump(client, server)
	go l.pump(server, client)
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (l *link) pump(to, from net.Conn) {
	_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
		if l.silent.Load() {
			return len(data), nil
		}
		return to.Write(data)
	}), from)
	if !l.silent.Load() {
		_ = to.Close()
	}
}

// Cut closes the present connections.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		_ = l.client.Close()
		_ = l.server.Close()
	}
	p.links = nil
}

// Silence leaves the present connections half open: nothing passes, and
// nothing closes. New ones work.
func (p *Proxy) Silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		l.silent.Store(true)
	}
}

// Redirect cuts the present connections and sends new ones to target. With an
// empty target they are closed at once.
func (p *Proxy) Redirect(target string) {
	p.mu.Lock()
	p.target = target
	p.mu.Unlock()
	p.Cut()
}
