package binlog_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// loginStops runs the pipeline as a user, who must be refused with texts.
func (d *database) loginStops(user, password string, texts ...string) {
	d.tb.Helper()
	d.dsn = fmt.Sprintf("%s:%s@tcp(%s)/", user, password, d.server.Addr)
	d.configure("").stops(texts...)
}

func TestRefusedLogins(t *testing.T) {
	const password, identified = testserver.ReaderPassword, " IDENTIFIED BY '" + testserver.ReaderPassword + "'"
	onSetups(t, []setup{mysqlOffsets, mariaDB}, func(t *testing.T, s setup) {
		xPort := testserver.FreePort(t)
		d := newDatabase(t, s.start(t, "--loose-max-password-errors=1", "--loose-mysqlx=ON", "--loose-mysqlx-bind-address=127.0.0.1",
			fmt.Sprint("--loose-mysqlx-port=", xPort), "--loose-mysqlx-socket=x.sock"),
			"CREATE USER expired"+identified+" PASSWORD EXPIRE", "CREATE USER locked"+identified+" ACCOUNT LOCK",
			"CREATE USER guessed"+identified, "CREATE USER unloaded"+identified)
		d.loginStops("expired", password, "renew the password")
		d.loginStops("locked", password, "ACCOUNT UNLOCK")

		unload := "UPDATE mysql.global_priv SET Priv = JSON_SET(Priv, '$.plugin', 'gone') WHERE User = 'unloaded'"
		if s.flavor != testserver.MariaDB {
			unload = "UPDATE mysql.user SET plugin = 'mysql_native_password', authentication_string = '' WHERE User = 'unloaded'"
			d.exec("ALTER USER guessed FAILED_LOGIN_ATTEMPTS 1 PASSWORD_LOCK_TIME UNBOUNDED")
		}
		d.exec(unload, "FLUSH PRIVILEGES")
		d.loginStops("unloaded", password, "ERROR 1524", "check the user in dsn")
		d.loginStops("guessed", "wrong")
		d.loginStops("guessed", password, "blocked", "check the password in dsn")
		// MySQL picks a plugin at random for a user that it does not know.
		for i := range 10 {
			d.loginStops(fmt.Sprint("nobody", i), password, "refused the login")
		}

		if s.flavor == testserver.MariaDB {
			d.exec("INSTALL SONAME 'auth_pam_v1'", "CREATE USER external IDENTIFIED VIA pam")
			d.loginStops("external", password, "a kind of login that Sluice does not have")
			return
		}
		d.dsn = testserver.ReaderDSN(fmt.Sprint("127.0.0.1:", xPort))
		d.configure("").stops("correct the port in dsn")

		other := testserver.SharedMySQL(t, testserver.MySQL80).DataDir
		d.dsn = d.server.DSN()
		d.configure(fmt.Sprintf("tls: {enabled: true, skip_cert_verify: true, client_certs: [{cert_file: %q, key_file: %q}]}",
			filepath.Join(other, "client-cert.pem"), filepath.Join(other, "client-key.pem"))).stops("refused the TLS handshake")
	})
}

func TestALoginThatMayPassIsRetried(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mysqlOffsets.start(t), "ALTER USER "+testserver.ReaderUser+" WITH MAX_USER_CONNECTIONS 1", workloadTable)
	process := d.configure("start_from: snapshot").Start() // which needs a second connection
	process.AwaitLog("max_user_connections")
	d.exec("ALTER USER " + testserver.ReaderUser + " WITH MAX_USER_CONNECTIONS 0")
	process.AwaitReady().Stop()
}
