// Package server talks to a MySQL or MariaDB server. It only ever reads.
package server

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"

	driver "github.com/go-sql-driver/mysql"
)

// Config says how to reach a server.
type Config struct {
	network, Address string
	User, password   string
	tls              *tls.Config
	// tlsOptional is the DSN's tls=preferred.
	tlsOptional bool
	// Timeout is how long the server may stay silent.
	Timeout time.Duration
}

// ParseDSN reads go-sql-driver's form. A tlsConfig that is not nil replaces the
// DSN's own TLS setting.
func ParseDSN(dsn string, tlsConfig *tls.Config, timeout time.Duration) (*Config, error) {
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
		tls: parsed.TLS, tlsOptional: parsed.AllowFallbackToPlaintext, Timeout: timeout,
	}
	if tlsConfig != nil {
		config.tls, config.tlsOptional = tlsConfig.Clone(), false
		config.tls.ServerName, _, _ = net.SplitHostPort(parsed.Addr)
	}
	return config, nil
}
