package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/sluice/sluice/internal/mysql/binlog"
)

const (
	// A read of backlogBytes or more suggests that the server has more to send.
	backlogBytes = 8 << 10
	// backlogWait is how long the read after such a one waits before it yields.
	backlogWait = time.Millisecond
	// yieldInterval is how long reads may go on without yielding, even on a backlog.
	yieldInterval = 20 * time.Millisecond
)

// socket gives every read its own deadline, which notices a half-open connection.
type socket struct {
	net.Conn
	timeout time.Duration
	release func() bool
	// err keeps what go-mysql would turn into text.
	err error

	// yields makes Read return binlog.ErrWouldWait once before each wait. During a
	// backlog it does so only at yieldAt, or every read would cut a chunk short.
	yields, hasYielded bool
	isBacklog          bool
	yieldAt            time.Time
}

func (s *socket) Read(buffer []byte) (int, error) {
	if !s.yields || s.hasYielded {
		n, err := s.read(buffer)
		s.hasYielded, s.isBacklog, s.yieldAt = false, n >= backlogBytes, time.Now().Add(yieldInterval)
		return n, err
	}
	if s.isBacklog && time.Now().Before(s.yieldAt) {
		_ = s.SetDeadline(time.Now().Add(backlogWait))
		if n, _ := s.Conn.Read(buffer); n > 0 { // a failure comes again in the next read
			s.isBacklog = n >= backlogBytes
			return n, nil
		}
	}
	s.hasYielded = true
	return 0, binlog.ErrWouldWait
}

func (s *socket) read(buffer []byte) (int, error) {
	_ = s.SetDeadline(time.Now().Add(s.timeout)) // on a closed socket, Read fails too
	n, err := s.Conn.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		s.err = fmt.Errorf("the server has been silent for %v", s.timeout)
	} else if err != nil {
		s.err = fmt.Errorf("the connection was lost: %w", err)
	}
	return n, err
}

func (s *socket) Write(data []byte) (int, error) {
	s.yields = false // within a dump this is a TLS handshake, which any error would end
	_ = s.SetDeadline(time.Now().Add(s.timeout))
	return s.Conn.Write(data)
}

func (s *socket) Close() error {
	s.release()
	return s.Conn.Close()
}
