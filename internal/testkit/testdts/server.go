// Package testdts stands in for Aliyun DTS: franz-go's kfake, set up as DTS is
// documented to behave, and an encoder of its records.
package testdts

import (
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// The one task and consumer group that a Server has.
const (
	Topic    = "cn_hangzhou_rm_example"
	SID      = "dtsexample"
	User     = "reader"
	Password = "s3cret-of-dts"
)

// Server is a DTS endpoint. Its address outlasts the DStore behind it.
type Server struct {
	// DStore is the one that is served. Only Switch and Strand change it.
	*DStore
	Addr string

	tb       testing.TB
	listener net.Listener
	stores   int

	mu    sync.Mutex // guards writes to DStore, and all below
	down  bool
	conns []net.Conn
}

// Start serves an empty DStore until the test ends.
func Start(tb testing.TB) *Server {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	s := &Server{Addr: listener.Addr().String(), tb: tb, listener: listener}
	s.DStore = s.NewDStore()
	tb.Cleanup(func() {
		_ = listener.Close()
		s.SetDown(true)
	})
	go s.accept()
	return s
}

// Fields are the settings of aliyun_dts that reach s, for use inside YAML's braces.
func (s *Server) Fields() string {
	return fmt.Sprintf("broker: %q, topic: %s, sid: %s, user: %s, password: %s", s.Addr, Topic, SID, User, Password)
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.mu.Lock()
		if s.down || !s.door.admit(conn) {
			_ = conn.Close()
		}
		s.conns = append(s.conns, conn)
		s.mu.Unlock()
	}
}

// Switch serves another DStore, and cuts the present connections.
func (s *Server) Switch(to *DStore) { s.change(func() { s.DStore = to }) }

// Strand serves another DStore, and leaves the present connections with the old one.
func (s *Server) Strand(to *DStore) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.DStore = to
}

// SetDown starts or ends an outage, and cuts the present connections.
func (s *Server) SetDown(down bool) { s.change(func() { s.down = down }) }

// Cut closes the present connections.
func (s *Server) Cut() { s.change(func() {}) }

func (s *Server) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	for _, conn := range s.conns {
		_ = conn.Close()
	}
	s.conns = nil
}

// door is a listener that is handed its connections.
type door struct {
	advertised net.Addr
	conns      chan net.Conn
	closed     chan struct{}
	close      sync.Once
}

func (d *door) admit(conn net.Conn) bool {
	select {
	case d.conns <- conn:
		return true
	case <-d.closed:
		return false
	}
}

func (d *door) Accept() (net.Conn, error) {
	select {
	case conn := <-d.conns:
		return conn, nil
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

func (d *door) Close() error {
	d.close.Do(func() { close(d.closed) })
	return nil
}

func (d *door) Addr() net.Addr { return d.advertised }
