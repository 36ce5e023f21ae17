package server

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// Waiter is told when a connection is about to wait for the server, and when it has.
type Waiter interface {
	BeforeWait() error
	AfterWait()
}

// socket gives every read its own deadline, which notices a half-open connection.
type socket struct {
	net.Conn
	timeout time.Duration
	waiter  Waiter
	release func() bool
	// rushUntil is when the waiter is next told, if reads keep finding a backlog.
	rushUntil time.Time
	isBacklog bool
	// err keeps what go-mysql would turn into text.
	err error
}

func (s *socket) Read(buffer []byte) (int, error) {
	const backlogBytes, briefly, longestRush = 8 << 10, time.Millisecond, 20 * time.Millisecond
	if s.waiter == nil {
		return s.read(buffer)
	}
	// After a large read more is likely to be there, so there is no wait to tell of.
	if now := time.Now(); s.isBacklog && now.Before(s.rushUntil) {
		_ = s.SetDeadline(now.Add(briefly))
		if n, _ := s.Conn.Read(buffer); n > 0 { // a failure comes again below
			s.isBacklog = n >= backlogBytes
			return n, nil
		}
	}
	defer s.waiter.AfterWait()
	if s.err = s.waiter.BeforeWait(); s.err != nil {
		return 0, s.err
	}
	n, err := s.read(buffer)
	s.isBacklog, s.rushUntil = n >= backlogBytes, time.Now().Add(longestRush)
	return n, err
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
	_ = s.SetDeadline(time.Now().Add(s.timeout))
	return s.Conn.Write(data)
}

func (s *socket) Close() error {
	s.release()
	return s.Conn.Close()
}
