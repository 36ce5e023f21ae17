// Package server talks to a MySQL or MariaDB server. It only ever reads.
package server

import (
	"crypto/tls"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	driver "github.com/go-sql-driver/mysql"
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
