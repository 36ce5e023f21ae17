package binlog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestPasswordFile(t *testing.T) {
	t.Parallel()
	server := testserver.SharedMySQL(t, testserver.MariaDB)
	d := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE USER renewed IDENTIFIED BY 'first-Token 1'", grantReading+"renewed")
	d.configure("password_file: token").Start().FailsWith("dsn has a password too")
	proxy := testserver.StartProxy(t, server.Addr)
	d.dsn = "renewed@tcp(" + proxy.Addr + ")/"
	d.configure("password_file: token").stops("reading password_file", "no such file")
	d.WriteFile("token", "wrong")
	d.stops("refused the login", "renew the password in token")

	d.WriteFile("token", "\ufefffirst-Token 1\r\n \r\n")
	process := d.Start().AwaitReady()
	d.exec("ALTER USER renewed IDENTIFIED BY 'second-Token'")
	proxy.Cut()
	process.AwaitLog("renew the password in token")
	d.WriteFile("token", "second-Token\n")
	d.exec("INSERT INTO t VALUES (1)")
	require.Equal(t, []string{`insert {"id":1}`}, brief(t, process.AwaitLines(1)))
	require.NotContains(t, process.Stop().Log(), "-Token")
}

// This plugin asks for the password itself, as those for LDAP, PAM and IAM do.
func TestAPasswordIsNotSentInClear(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mysql57.start(t, "--plugin-load-add=auth_test_plugin.so"),
		"CREATE USER external IDENTIFIED WITH cleartext_plugin_server AS '"+testserver.ReaderPassword+"'", grantReading+"external")
	d.loginStops("external", testserver.ReaderPassword, "asks for the password in clear text", "allowCleartextPasswords=true")
	require.Empty(t, d.server.Query(t, "SELECT * FROM performance_schema.accounts WHERE USER = 'external'"), "it has not logged in")
	plain := d.dsn
	for _, allowed := range []string{"?tls=skip-verify", "?allowCleartextPasswords=true"} {
		d.dsn = plain + allowed
		d.configure("").mark()
	}
	require.NotEmpty(t, d.server.Query(t, "SELECT * FROM performance_schema.accounts WHERE USER = 'external'"))
}
