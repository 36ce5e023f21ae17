package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

// A query may take this many timeouts, since a server says nothing while it works.
const queryTimeouts = 10

// Conn is one connection. It closes when the context it was made with ends.
type Conn struct {
	// Variables are as of the login.
	Variables Variables

	client  *client.Conn
	packets *binlog.Packets
	socket  *socket
	config  *Config

	lacksMasterStatus, isPadded, takesSeveral bool
	// charset and zone are those of results.
	charset, zone string
	granted       string
}

// Connect logs in, and sets the connection up.
func (c *Config) Connect(ctx context.Context) (*Conn, error) {
	conn, err := c.logIn(ctx, c.tls)
	if err != nil && strings.Contains(err.Error(), "does not support TLS") {
		if !c.tlsOptional {
			return nil, failure.Stopf("%s does not offer TLS", c.Address).WithFix("give the server a certificate, or take TLS out of the config")
		}
		conn, err = c.logIn(ctx, nil)
	}
	if err != nil {
		return nil, err
	}
	if err := conn.setUp(); err != nil {
		conn.Close()
		return nil, err
	}
	c.hasLoggedIn.Store(true)
	return conn, nil
}

func (c *Config) logIn(ctx context.Context, tlsConfig *tls.Config) (*Conn, error) {
	password, err := c.readPassword()
	if err != nil {
		return nil, err
	}
	raw, err := (&net.Dialer{Timeout: c.Timeout}).DialContext(ctx, c.network, c.Address)
	if err != nil {
		return nil, failure.Retryf("MySQL cannot be reached: %w", err).WithFix("check that it runs, and the address in dsn")
	}
	conn := &Conn{config: c, socket: &socket{Conn: raw, timeout: c.Timeout}}
	conn.socket.release = context.AfterFunc(ctx, func() { _ = raw.Close() })
	guard := &clearTextGuard{Conn: raw}
	if tlsConfig == nil && c.network != "unix" && !c.allowsClearText {
		conn.socket.Conn = guard
	}
	conn.client, err = client.ConnectWithDialer(ctx, c.network, c.Address, c.User, password, "",
		func(context.Context, string, string) (net.Conn, error) { return conn.socket, nil },
		func(options *client.Conn) error {
			options.SetTLSConfig(tlsConfig)
			options.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF)    // Select expects the mark after the columns
			options.UnsetCapability(mysql.CLIENT_QUERY_ATTRIBUTES) // Query sends none
			options.SetAttributes(map[string]string{"program_name": "sluice"})
			return options.SetCollation("utf8mb4_general_ci")
		})
	if guard.hasRefused {
		err = errClearText // which go-mysql has turned into text
	}
	if err != nil {
		_ = conn.socket.Close()
		return nil, c.explainLogin(conn.cause(err))
	}
	conn.socket.Conn, conn.packets = raw, binlog.NewPackets(conn.client)
	return conn, nil
}

// Code is the server's error number in err, or 0.
func Code(err error) uint16 {
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		return refusal.Code
	}
	return 0
}

// cause prefers the socket's own failure to go-mysql's wording of it.
func (c *Conn) cause(err error) error {
	if err != nil && c.socket.err != nil {
		return c.socket.err
	}
	return err
}

// Close disconnects.
func (c *Conn) Close() {
	_ = c.client.Quit() // or the server logs an aborted connection
	_ = c.socket.Close()
}

// Abort cuts the connection off, which ends its transaction. Unlike the other
// methods, it may be called from any goroutine.
func (c *Conn) Abort() { _ = c.socket.Close() }

// Dump turns the connection into a binlog stream, which then owns it.
func (c *Conn) Dump(request binlog.Request) (binlog.Stream, error) {
	c.socket.timeout = c.config.Timeout
	stream, err := binlog.Dump(c.client, c.Variables.MariaDB(), request)
	if err != nil {
		c.Close()
		return nil, c.cause(err)
	}
	return dump{stream, c}, nil
}

// dump words the failures of a binlog stream.
type dump struct {
	binlog.Stream
	conn *Conn
}

var _ binlog.Stream = dump{}

func (d dump) Next() (*binlog.Event, error) {
	d.conn.socket.yields = true
	event, err := d.Stream.Next()
	if err == nil || errors.Is(err, binlog.ErrWouldWait) {
		return event, err
	}
	if code := Code(err); code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR || code == mysql.ER_ACCESS_DENIED_ERROR {
		return nil, d.conn.missingGrant("REPLICATION SLAVE", "read the binlog")
	}
	// An end of the socket is not the io.EOF that ends a stream of files.
	if cause := d.conn.socket.err; errors.Is(cause, io.EOF) {
		return nil, errors.New("the server closed the connection")
	}
	return nil, d.conn.cause(err)
}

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
