package binlog_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const grantReading = "GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "

// The certificates that MySQL makes for itself name no host.
func TestTLS(t *testing.T) {
	onFlavors(t, []testserver.Flavor{testserver.MySQL84, testserver.MySQL57}, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE USER secure IDENTIFIED BY 'p@ss/w:rd' REQUIRE SSL", grantReading+"secure")
		plain := "secure:p@ss/w:rd@tcp(" + server.Addr + ")/"
		for dsn, message := range map[string]string{plain: "add ?tls=true", plain + "?tls=true": "is not trusted"} {
			d.dsn = dsn
			d.configure("").stops(message)
		}
		d.dsn = plain + "?tls=preferred"
		d.configure("").mark()

		d.dsn = plain
		own, other := filepath.Join(server.DataDir, "ca.pem"), filepath.Join(testserver.SharedMySQL(t, testserver.MySQL80).DataDir, "ca.pem")
		d.configure(fmt.Sprintf("tls: {root_cas_file: %q}", own)).stops("tls.skip_name_verify")
		d.configure(fmt.Sprintf("tls: {root_cas_file: %q, skip_name_verify: true}", other)).stops("is not trusted", "unknown authority")
		d.configure("tls: {skip_name_verify: true}").Start().FailsWith("it needs root_cas")
		for i, settings := range []string{"enabled: true, skip_cert_verify: true", fmt.Sprintf("root_cas_file: %q, skip_name_verify: true", own)} {
			d.exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", i), fill("t", "n + 1000 * "+fmt.Sprint(i+1), 500))
			changes := d.configure("tls: {" + settings + "}").changes()
			require.Len(t, changes, 501)
			require.Equal(t, fmt.Sprintf(`insert {"id":%d}`, i), changes[0])
		}
		if server.Flavor == testserver.MySQL57 {
			require.Contains(t, d.doctor(), "the server has only TLS 1.1")
		} else {
			require.NotContains(t, d.doctor(), "obsolete")
		}
	})
}

func TestTLSWithAnotherName(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testserver.WriteCertificate(t, dir, "db.example")
	own := filepath.Join(dir, "server-cert.pem")
	d := newDatabase(t, mariaDB.start(t, "--ssl-cert="+own, "--ssl-key="+filepath.Join(dir, "server-key.pem")))
	d.configure(fmt.Sprintf("tls: {root_cas_file: %q, server_name: other.example}", own)).stops("valid for db.example", "tls.server_name")
	d.configure(fmt.Sprintf("tls: {root_cas_file: %q, server_name: db.example}", own)).mark()
}

// Oracle's later builds of 5.7 have TLS 1.2, but only with RSA key exchange or
// with DHE, which Go lacks.
func TestTLSWithRSAKeyExchange(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, rdsDefaults.start(t, "--tls-version=TLSv1.2", "--ssl-cipher=DHE-RSA-AES128-GCM-SHA256:AES128-GCM-SHA256"), "ALTER USER cdc REQUIRE SSL")
	d.dsn += "?tls=skip-verify"
	d.configure("").mark()
}
