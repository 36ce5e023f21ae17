package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/failure"
)

// Error numbers that go-mysql has no name for.
const (
	accountLocked           = 3118
	secureTransportRequired = 3159
	tooManyFailedLogins     = 3955
	mariaUserBlocked        = 4150
	mariaAccountLocked      = 4151
)

const pluginFix = "check the user in dsn; its account must be IDENTIFIED WITH caching_sha2_password, or on MySQL 5.7 and MariaDB mysql_native_password"

// loginFixes has the refusals that last until an operator acts. Any other, such
// as too many connections, may pass.
var loginFixes = map[uint16]string{
	mysql.ER_ACCESS_DENIED_ERROR:             "correct the user and password in dsn; if the account requires TLS, add ?tls=true",
	mysql.ER_ACCESS_DENIED_NO_PASSWORD_ERROR: "correct the user and password in dsn",
	// MySQL also gives this for some users that do not exist, so as not to tell which do.
	mysql.ER_PLUGIN_IS_NOT_LOADED:          pluginFix,
	mysql.ER_NOT_SUPPORTED_AUTH_MODE:       pluginFix,
	mysql.ER_SERVER_IS_IN_SECURE_AUTH_MODE: pluginFix,
	mysql.ER_MUST_CHANGE_PASSWORD:          "renew the password with ALTER USER, and put it in dsn",
	mysql.ER_MUST_CHANGE_PASSWORD_LOGIN:    "renew the password with ALTER USER, and put it in dsn",
	mysql.ER_HOST_NOT_PRIVILEGED:           "create the account for this host",
	mysql.ER_HOST_IS_BLOCKED:               "run `mysqladmin flush-hosts` on the server",
	secureTransportRequired:                "add ?tls=true to dsn, or set tls.enabled",
	accountLocked:                          "ALTER USER ... ACCOUNT UNLOCK",
	mariaAccountLocked:                     "ALTER USER ... ACCOUNT UNLOCK",
	tooManyFailedLogins:                    "check the password in dsn, and ALTER USER ... ACCOUNT UNLOCK",
	mariaUserBlocked:                       "check the password in dsn, and FLUSH PRIVILEGES",
}

// explainLogin makes a stop of a failure that trying again cannot cure.
func (c *Config) explainLogin(err error) error {
	if c.passwordFile != "" && Code(err) == mysql.ER_ACCESS_DENIED_ERROR {
		return c.passwordFailure(fmt.Errorf("%s refused the login: %w", c.Address, err)).
			WithFix("renew the password in %s, where spaces count too, and check the user in dsn; if the account requires TLS, add ?tls=true", c.passwordFile)
	}
	if errors.Is(err, errClearText) {
		return failure.Stopf("Sluice will not log in to %s: %w", c.Address, err).
			WithFix("add ?tls=true to dsn or set tls; on a network that nobody else can read, add ?allowCleartextPasswords=true")
	}
	if fix, lasts := loginFixes[Code(err)]; lasts {
		return failure.Stopf("%s refused the login: %w", c.Address, err).WithFix("%s", fix)
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return failure.Stopf("the certificate of %s is not trusted: %w", c.Address, err).
			WithFix("set tls.root_cas_file to its authority, and tls.server_name to a name that it has; if it has none, set tls.skip_name_verify: true")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return failure.Stopf("the certificate of %s is not trusted: %w", c.Address, err).
			WithFix("set tls.root_cas_file to its authority")
	}
	// go-mysql and crypto/tls have no types for the rest.
	switch text := err.Error(); {
	case strings.Contains(text, "remote error: tls:") && !strings.Contains(text, "internal error"),
		strings.Contains(text, "does not look like a TLS handshake"), strings.Contains(text, "unsupported protocol version"):
		return failure.Stopf("%s refused the TLS handshake: %w", c.Address, err).
			WithFix("give tls.client_certs a certificate that the server's authority has signed, and let the server use TLS 1.2 or later")
	case strings.Contains(text, "auth plugin"):
		return failure.Stopf("%s asks for a kind of login that Sluice does not have: %w", c.Address, err).WithFix(pluginFix)
	case strings.Contains(text, "invalid protocol version"):
		return failure.Stopf("%s does not speak MySQL's classic protocol: %w", c.Address, err).WithFix("correct the port in dsn, which is usually 3306")
	}
	return fmt.Errorf("connecting to %s: %w", c.Address, err)
}

// Every connection is set up here, so that no default of the server or of its
// init_connect changes what Sluice reads.

const unlimited = "18446744073709551615"

// basics are on every server, and must hold before anything is read from it.
// A snapshot needs the server's own zone for some tables.
const basics = "SET NAMES utf8mb4 COLLATE utf8mb4_general_ci, sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1, " +
	"sql_select_limit = " + unlimited + ", max_join_size = " + unlimited + ", " + DefaultZone + " = @@time_zone, time_zone = " + UTC

// UTC is the time zone that a connection is set up with.
const UTC = "'+00:00'"

// DefaultZone is a variable with the time zone that the connection began in.
const DefaultZone = "@default_zone"

// settings are made where the server has them.
var settings = []struct{ name, value string }{
	{"transaction_isolation", "'REPEATABLE-READ'"},
	{"tx_isolation", "'REPEATABLE-READ'"},
	{"completion_type", "'NO_CHAIN'"},
	{"sql_big_selects", "ON"},
	{"sql_buffer_result", "OFF"},
	{"system_versioning_asof", "DEFAULT"},
	// MySQL logs my_row_id in any case.
	{"show_gipk_in_create_table_and_information_schema", "ON"},
	// Some refusals can be told apart only by their text.
	{"lc_messages", "'en_US'"},
	{"max_execution_time", "0"},
	{"max_statement_time", "0"},
	// A sink may hold up a result, or leave a connection idle, for long.
	{"net_write_timeout", "86400"},
	{"wait_timeout", "28800"},
}

func (c *Conn) setUp() error {
	_, err := c.Query(basics)
	if err == nil {
		err = c.readVariables()
	}
	// A server may accept an expired password, and then refuse every query.
	if Code(err) == mysql.ER_MUST_CHANGE_PASSWORD {
		return c.config.explainLogin(err)
	}
	if err != nil {
		return fmt.Errorf("setting up the connection: %w", err)
	}
	if c.Variables.dialect().IsMySQLBefore(50700) {
		return failure.Stopf("the server is MySQL %s, and Sluice needs 5.7 or later", c.Variables["version"]).
			WithFix("upgrade it, or read it through canal_server")
	}
	c.charset, c.zone = "utf8mb4", UTC
	c.lacksMasterStatus = !c.Variables.MariaDB() && c.Variables.dialect().Version >= 80400
	var assignments []string
	for _, setting := range settings {
		if _, exists := c.Variables[setting.name]; exists {
			assignments = append(assignments, setting.name+" = "+setting.value)
		}
	}
	if _, err := c.Query("SET " + strings.Join(assignments, ", ")); err != nil {
		return fmt.Errorf("setting up the connection: %w", err)
	}
	return nil
}
