package testserver

import (
	"bytes"
	"io"
	"net"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// RedisHolder is a proxy that can keep back what a client sends, and deliver it
// after the client has gone.
type RedisHolder struct {
	Addr   string
	target string

	mu   sync.Mutex // guards next
	next *Held
}

// Held is a connection whose bytes are kept back from some point on.
type Held struct {
	target string
	cut    func(packet []byte) int
	caught chan struct{}

	mu      sync.Mutex // guards all below
	server  *net.TCPConn
	closed  chan struct{} // by the server
	sent    []byte        // all that the client has
	passed  int
	resumed bool
}

// StartRedisHolder listens on a free port and forwards to target.
func StartRedisHolder(tb testing.TB, target string) *RedisHolder {
	tb.Helper()
	h := &RedisHolder{target: target}
	h.Addr = acceptEach(tb, func(client net.Conn) { go h.forward(client) })
	return h
}

// Hold keeps back the next packet that matches pattern, and all that follow it
// on its connection.
func (h *RedisHolder) Hold(pattern string) *Held {
	wanted := regexp.MustCompile(pattern)
	return h.hold(func(packet []byte) int {
		if wanted.Match(packet) {
			return 0
		}
		return -1
	})
}

// HoldCommand is Hold, but lets the commands before the match through.
func (h *RedisHolder) HoldCommand(pattern string) *Held {
	wanted := regexp.MustCompile(pattern)
	return h.hold(func(packet []byte) int {
		if at := wanted.FindIndex(packet); at != nil {
			return bytes.LastIndex(append([]byte("\r\n"), packet[:at[0]]...), []byte("\r\n*"))
		}
		return -1
	})
}

func (h *RedisHolder) hold(cut func([]byte) int) *Held {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.next = &Held{target: h.target, cut: cut, caught: make(chan struct{})}
	return h.next
}

func (h *RedisHolder) catch(packet []byte) (held *Held, at int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.next != nil {
		at = h.next.cut(packet)
		if at >= 0 {
			held, h.next = h.next, nil
			return held, at
		}
	}
	return nil, len(packet)
}

func (h *RedisHolder) forward(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", h.target)
	if err != nil {
		return
	}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = io.Copy(writerFunc(func(reply []byte) (int, error) {
			_, _ = client.Write(reply) // it may have gone
			return len(reply), nil
		}), server)
		_, _ = server.Close(), client.Close()
	}()
	var sent []byte
	var held *Held
	for buffer := make([]byte, 256<<10); ; {
		n, err := client.Read(buffer)
		if err != nil {
			if held == nil {
				_ = server.Close()
			}
			return
		}
		sent = append(sent, buffer[:n]...)
		if held != nil && held.keep(sent) {
			continue
		}
		var at int
		held, at = h.catch(buffer[:n])
		_, _ = server.Write(buffer[:at])
		if held != nil {
			held.server, held.closed, held.sent, held.passed = server.(*net.TCPConn), closed, sent, len(sent)-n+at
			close(held.caught)
		}
	}
}

// keep reports whether the connection is still held.
func (h *Held) keep(sent []byte) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.resumed {
		h.sent = sent
	}
	return !h.resumed
}

// IsCaught reports whether anything is held yet.
func (h *Held) IsCaught() bool {
	select {
	case <-h.caught:
		return true
	default:
		return false
	}
}

func (h *Held) bytes(tb testing.TB) (all, held []byte) {
	tb.Helper()
	require.True(tb, h.IsCaught(), "nothing was held")
	h.mu.Lock()
	defer h.mu.Unlock()
	all = slices.Clone(h.sent)
	return all, all[h.passed:]
}

// Text is what is held.
func (h *Held) Text(tb testing.TB) string {
	tb.Helper()
	_, held := h.bytes(tb)
	return string(held)
}

// Resume lets the connection go on, for a client that is still waiting.
func (h *Held) Resume(tb testing.TB) {
	tb.Helper()
	require.True(tb, h.IsCaught(), "nothing was held")
	h.mu.Lock()
	defer h.mu.Unlock()
	h.resumed = true
	_, err := h.server.Write(h.sent[h.passed:])
	require.NoError(tb, err)
}

// Release sends the held bytes on their own connection, and closes it. Like Resend
// and Replay, it returns once Redis has run them.
func (h *Held) Release(tb testing.TB) {
	tb.Helper()
	_, held := h.bytes(tb)
	_, err := h.server.Write(held)
	require.NoError(tb, err)
	require.NoError(tb, h.server.CloseWrite())
	<-h.closed
}

// Resend sends the held bytes on a new connection.
func (h *Held) Resend(tb testing.TB) {
	tb.Helper()
	_, held := h.bytes(tb)
	h.sendAnew(tb, held)
}

// Replay sends all of the connection's bytes on a new one, held or not.
func (h *Held) Replay(tb testing.TB) {
	tb.Helper()
	all, _ := h.bytes(tb)
	h.sendAnew(tb, all)
}

func (h *Held) sendAnew(tb testing.TB, commands []byte) {
	tb.Helper()
	conn, err := net.Dial("tcp", h.target)
	require.NoError(tb, err)
	defer conn.Close()
	require.NoError(tb, conn.SetDeadline(time.Now().Add(startTimeout)))
	_, err = conn.Write(commands)
	require.NoError(tb, err)
	require.NoError(tb, conn.(*net.TCPConn).CloseWrite())
	_, err = io.Copy(io.Discard, conn)
	require.NoError(tb, err)
}
