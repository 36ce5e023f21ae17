package server

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/failure"
)

// UsePasswordFile has the password read from a file for each connection.
// decode turns the file's bytes into text.
func (c *Config) UsePasswordFile(path string, decode func([]byte) (string, error)) error {
	if c.password != "" {
		return errors.New("dsn has a password too; write it as user@tcp(host:3306)/")
	}
	c.passwordFile, c.decodeFile = path, decode
	return nil
}

func (c *Config) readPassword() (string, error) {
	if c.passwordFile == "" {
		return c.password, nil
	}
	content, err := os.ReadFile(c.passwordFile)
	var text string
	if err == nil {
		text, err = c.decodeFile(content)
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool { return strings.TrimSpace(line) == "" })
	if err == nil && len(lines) != 1 {
		err = errors.New("it does not hold exactly one line")
	}
	if err != nil {
		return "", c.passwordFailure(fmt.Errorf("reading password_file: %w", err)).WithFix("put only the password in %s", c.passwordFile)
	}
	return strings.TrimRight(lines[0], "\r\n"), nil
}

// passwordFailure is a stop, unless the file has worked before: whatever
// renews it may only be late.
func (c *Config) passwordFailure(err error) *failure.Error {
	if c.hasLoggedIn.Load() {
		return failure.Retryf("%w", err)
	}
	return failure.Stopf("%w", err)
}

var errClearText = errors.New("it asks for the password in clear text, and the connection has no TLS")

// clearTextGuard stands in a login without TLS, where go-mysql would send the
// password itself to any server that asks.
type clearTextGuard struct {
	net.Conn
	heard      []byte
	hasRefused bool
}

func (g *clearTextGuard) Read(buffer []byte) (int, error) {
	n, err := g.Conn.Read(buffer)
	g.heard = append(g.heard, buffer[:n]...)
	return n, err
}

func (g *clearTextGuard) Write(data []byte) (int, error) {
	if bytes.Contains(g.heard, []byte(mysql.AUTH_CLEAR_PASSWORD)) {
		g.hasRefused = true
		return 0, errClearText
	}
	return g.Conn.Write(data)
}
