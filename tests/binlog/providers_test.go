package binlog_test

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// These are the variables by which each provider's servers are known.
var (
	onAliyun   = map[string]string{"rds_release_date": "20240731"}
	onRDS      = map[string]string{"basedir": "/rdsdbbin/mysql-8.0.36.R2/"}
	onAurora   = map[string]string{"aurora_version": "3.05.2", "basedir": "/rdsdbbin/oscar-8.0.mysql_aurora.3.05.2/"}
	onAzure    = map[string]string{"aad_auth_only": "OFF"}
	onCloudSQL = map[string]string{"version": "8.0.37-google"}
)

func (d *database) runsOn(provider map[string]string) *database {
	d.dsn = testserver.ReaderDSN(d.server.Disguise(d.tb, provider))
	return d.configure("")
}

func TestFixesFitTheProvider(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mysqlOffsets.start(t, "--binlog-row-image=MINIMAL", "--binlog-expire-logs-seconds=0"))
	require.Contains(t, d.doctor(), "SET PERSIST binlog_row_image = 'FULL';")
	require.NotContains(t, d.doctor(), "outage")
	for _, c := range []struct {
		provider         map[string]string
		image, retention string
	}{
		{onRDS, "FULL in the instance's DB parameter group", "by default Amazon keeps none"},
		{onAurora, "FULL in the DB cluster parameter group", "by default Amazon keeps none"},
		{onAliyun, "FULL under Parameters in Aliyun's console", "by default that is 3h"},
		{onAzure, "FULL under Server parameters", "not kept for any time"},
		{onCloudSQL, "database flag binlog_row_image to FULL", ""},
	} {
		report := d.runsOn(c.provider).doctor()
		require.Contains(t, report, c.image)
		require.Contains(t, report, c.retention)
		require.NotRegexp(t, "SET PERSIST|option file", report)
	}
	require.NotContains(t, d.runsOn(onAliyun).configure("binlog_retention: 168h").doctor(), "outage")
	d.runsOn(map[string]string{"log_bin": "OFF", "basedir": onRDS["basedir"]}).stops("the binlog is off", "automated backups")
	d.runsOn(map[string]string{"version": "5.6.51-log"}).stops("needs 5.7 or later")
}

func TestFixesFitMySQL57(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mysql57.start(t, "--binlog-row-image=MINIMAL"))
	report := d.configure("binlog_retention: 1h").doctor()
	require.Contains(t, report, "SET GLOBAL binlog_row_image = 'FULL';")
	require.Contains(t, report, "SET GLOBAL expire_logs_days = 7;")
	follow(t, d.server, "127.0.0.1:1", false)
	d.stops("put log_slave_updates=ON in its option file")
}

func TestRetentionOnRDS(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, rdsDefaults.start(t), "CREATE TABLE mysql.rds_configuration (name VARCHAR(100), value VARCHAR(100))",
		"INSERT INTO mysql.rds_configuration VALUES ('binlog retention hours', NULL), ('source delay', '0')")
	require.Contains(t, d.doctor(), "CALL mysql.rds_set_configuration('binlog retention hours', 168);")

	address := fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	process := d.configure("", "http: {enabled: true, address: "+address+"}").Start().AwaitReady()
	purgesIn := func(want time.Duration) func() bool {
		return func() bool {
			answer, err := http.Get("http://" + address + "/status")
			if err != nil {
				return false
			}
			defer answer.Body.Close()
			status, _ := io.ReadAll(answer.Body)
			left := gjson.GetBytes(status, "@dig:purge_in_seconds|0")
			return left.Exists() && math.Abs(left.Num-want.Seconds()) < testbinary.Patience.Seconds()
		}
	}
	process.Await("no time left", purgesIn(0))
	d.exec("UPDATE mysql.rds_configuration SET value = '48' WHERE value IS NULL", "FLUSH BINARY LOGS")
	process.Await("the new retention", purgesIn(48*time.Hour))
	process.Stop()
	require.NotContains(t, d.doctor(), "outage")
}
