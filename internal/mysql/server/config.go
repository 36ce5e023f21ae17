// Package server talks to a MySQL or MariaDB server. It only ever reads.
package server

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	driver "github.com/go-sql-driver/mysql"

	"github.com/sluice/sluice/internal/failure"
)

// Config says how to reach a server.
type Config struct {
	network, Address string
	User, password   string
	passwordFile     string
	decodeFile       func([]byte) (string, error)
	// allowsClearText is the DSN's allowCleartextPasswords.
	allowsClearText bool
	tls             *tls.Config
	// tlsOptional is the DSN's tls=preferred.
	tlsOptional bool
	// Timeout is how long the server may stay silent.
	Timeout time.Duration

	hasLoggedIn atomic.Bool
}

// ParseDSN reads go-sql-driver's form.
func ParseDSN(dsn string, timeout time.Duration) (*Config, error) {
	dsn = strings.TrimSpace(dsn)
	if strings.HasSuffix(dsn, ")") {
		dsn += "/"
	}
	parsed, err := driver.ParseDSN(dsn)
	// The driver's errors can quote a piece of the password.
	if err != nil || parsed.Net != "tcp" && parsed.Net != "tcp4" && parsed.Net != "tcp6" && parsed.Net != "unix" ||
		strings.HasPrefix(dsn, "mysql://") {
		return nil, errors.New("write the user, a colon and the password, and then @tcp(host:3306)/ ; for TLS, add ?tls=true, ?tls=skip-verify or ?tls=preferred")
	}
	config := &Config{
		network: parsed.Net, Address: parsed.Addr, User: parsed.User, password: parsed.Passwd,
		allowsClearText: parsed.AllowCleartextPasswords, Timeout: timeout,
	}
	if parsed.TLS != nil {
		config.tls, config.tlsOptional = fitForMySQL57(parsed.TLS), parsed.AllowFallbackToPlaintext
	}
	return config, nil
}

// UseTLS replaces the DSN's own TLS setting. Without checksName, any certificate
// from one of the config's CAs will do.
func (c *Config) UseTLS(config *tls.Config, checksName bool) error {
	c.tls, c.tlsOptional = fitForMySQL57(config), false
	if c.tls.ServerName == "" {
		c.tls.ServerName, _, _ = net.SplitHostPort(c.Address)
	}
	if checksName || config.InsecureSkipVerify {
		return nil
	}
	if config.RootCAs == nil {
		return errors.New("it needs root_cas or root_cas_file, since anyone can have a certificate from a public authority")
	}
	// This is how crypto/tls lets its own check be replaced.
	c.tls.InsecureSkipVerify = true
	c.tls.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, config.RootCAs) }
	return nil
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range chain[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

// fitForMySQL57 also offers what Oracle's builds of 5.7 need: RSA key exchange,
// and before 5.7.28 TLS 1.1. A server that has better still picks that.
func fitForMySQL57(config *tls.Config) *tls.Config {
	config = config.Clone()
	config.MinVersion = tls.VersionTLS11
	for _, suite := range tls.CipherSuites() {
		config.CipherSuites = append(config.CipherSuites, suite.ID)
	}
	config.CipherSuites = append(config.CipherSuites, tls.TLS_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
		tls.TLS_RSA_WITH_AES_128_CBC_SHA, tls.TLS_RSA_WITH_AES_256_CBC_SHA)
	return config
}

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
