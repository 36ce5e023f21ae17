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

	"github.com/sluice/sluice/input_canal/binlog"
	"github.com/sluice/sluice/internal/failure"
)

// A query may take this many timeouts, since a server says nothing while it works.
const queryPatience = 10

// Conn is one connection. It closes when the context it was made with ends.
type Conn struct {
	client *client.Conn
	socket *socket
	config *Config

	lacksMasterStatus bool
}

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
	// err keeps what go-mysql would turn into text.
	err error
}

func (s *socket) Read(buffer []byte) (int, error) {
	if s.waiter != nil {
		defer s.waiter.AfterWait()
		if s.err = s.waiter.BeforeWait(); s.err != nil {
			return 0, s.err
		}
	}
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

// Connect logs in.
func (c *Config) Connect(ctx context.Context) (*Conn, error) {
	conn, err := c.connect(ctx, c.tls)
	if err != nil && strings.Contains(err.Error(), "does not support TLS") {
		if c.tlsOptional {
			return c.connect(ctx, nil)
		}
		return nil, failure.Stopf("%s does not offer TLS", c.Address).WithFix("give the server a certificate, or take TLS out of the config")
	}
	return conn, err
}

func (c *Config) connect(ctx context.Context, tlsConfig *tls.Config) (*Conn, error) {
	raw, err := (&net.Dialer{Timeout: c.Timeout}).DialContext(ctx, c.network, c.Address)
	if err != nil {
		return nil, failure.Retryf("MySQL cannot be reached: %w", err).WithFix("check that it runs, and the address in dsn")
	}
	conn := &Conn{config: c, socket: &socket{Conn: raw, timeout: c.Timeout}}
	conn.socket.release = context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn.client, err = client.ConnectWithDialer(ctx, c.network, c.Address, c.User, c.password, "",
		func(context.Context, string, string) (net.Conn, error) { return conn.socket, nil },
		func(options *client.Conn) error {
			options.SetTLSConfig(tlsConfig)
			options.UnsetCapability(mysql.CLIENT_DEPRECATE_EOF) // Select expects the mark after the columns
			options.SetAttributes(map[string]string{"program_name": "sluice"})
			return options.SetCollation("utf8mb4_general_ci")
		})
	if err != nil {
		_ = conn.socket.Close()
		return nil, c.explainLogin(conn.cause(err))
	}
	return conn, nil
}

// Code is the server's error number in err, or 0.
func Code(err error) uint16 {
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		return refusal.Code
	}
	return 0
}

func (c *Config) explainLogin(err error) error {
	const secureTransportRequired, accountLocked, mariaAccountLocked, mariaNoPassword = 3159, 3118, 4151, 1698
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure.Stopf("the certificate of %s is not trusted: %w", c.Address, err).
			WithFix("set tls.enabled and tls.root_cas_file to its authority, and use the host name that the certificate has")
	}
	switch Code(err) {
	case mysql.ER_ACCESS_DENIED_ERROR, mariaNoPassword:
		return failure.Stopf("%s refused the login: %w", c.Address, err).
			WithFix("correct the user and password in dsn; if the account requires TLS, add ?tls=true")
	case secureTransportRequired:
		return failure.Stopf("%s accepts only TLS: %w", c.Address, err).WithFix("add ?tls=true to dsn, or set tls.enabled")
	case accountLocked, mariaAccountLocked, mysql.ER_MUST_CHANGE_PASSWORD_LOGIN, mysql.ER_HOST_NOT_PRIVILEGED:
		return failure.Stopf("%s refused the account: %w", c.Address, err).WithFix("unlock it, renew its password or allow its host")
	}
	return fmt.Errorf("connecting to %s: %w", c.Address, err)
}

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

// Query returns rows as text, with NULL as "". Its type is schema.Querier.
func (c *Conn) Query(sql string) (table [][]string, err error) {
	c.socket.timeout = queryPatience * c.config.Timeout
	result, err := c.client.Execute(sql)
	if err != nil {
		return nil, c.cause(err)
	}
	defer result.Close()
	if result.Resultset == nil {
		return nil, nil
	}
	for _, data := range result.RowDatas {
		var row []string
		for values := (binlog.Cursor{Rest: data}); values.More(); {
			row = append(row, string(TextValue(&values)))
		}
		table = append(table, row)
	}
	return table, nil
}

// TextValue reads the next value of a text result row, and gives nil for NULL.
func TextValue(row *binlog.Cursor) []byte {
	const null = 0xfb
	if len(row.Rest) > 0 && row.Rest[0] == null {
		row.Take(1)
		return nil
	}
	return row.Take(row.Packed())
}

// Dump turns the connection into a binlog stream, which then owns it. waiter may be nil.
func (c *Conn) Dump(mariaDB bool, request binlog.Request, waiter Waiter) (binlog.Stream, error) {
	c.socket.timeout = c.config.Timeout
	stream, err := binlog.Dump(c.client, mariaDB, request)
	if err != nil {
		c.Close()
		return nil, c.cause(err)
	}
	c.socket.waiter = waiter
	return dump{stream, c}, nil
}

type dump struct {
	binlog.Stream
	conn *Conn
}

func (d dump) Next() (*binlog.Event, error) {
	event, err := d.Stream.Next()
	if err == nil {
		return event, nil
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
