package binlog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestStartFromAndCheckpointCommands(t *testing.T) {
	onSetups(t, allSetups, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "FLUSH BINARY LOGS", "INSERT INTO t VALUES (2)")
		moment := time.Now().Truncate(time.Second).Add(time.Second)
		time.Sleep(time.Until(moment) + 50*time.Millisecond)
		position := d.server.Position(t)
		starts := []string{position, moment.UTC().Format(time.DateTime), moment.In(time.FixedZone("", 8*3600)).Format(time.RFC3339), fmt.Sprint(moment.UnixMilli())}
		third := []string{"INSERT INTO t VALUES (3)"}
		if s.flavor == testserver.MariaDB {
			starts = append(starts, d.server.Query(t, "SELECT @@gtid_binlog_pos")[0][0])
			third = append([]string{"SET gtid_domain_id = 7"}, third...)
		} else if s.flags != nil {
			starts = append(starts, strings.ToUpper(d.server.Query(t, "SELECT @@gtid_executed")[0][0]))
			third = append([]string{"SET gtid_next = 'AUTOMATIC:tagged'"}, third...)
		}
		d.exec(third...)
		d.exec("FLUSH BINARY LOGS", "INSERT INTO t VALUES (4)")
		from := func(start string) *database {
			require.NoError(t, os.RemoveAll(filepath.Dir(d.positionFile())))
			return d.configure(fmt.Sprintf("start_from: %q", start))
		}
		require.Len(t, from("Earliest").changes(), 6)
		require.Contains(t, from(starts[1]).catchUp().Succeeds().Log(), "read as UTC")
		starts = append(starts, parse(t, from(position).catchUp().Succeeds().Lines())[0].Position)
		for _, start := range starts {
			require.Equal(t, []string{`insert {"id":3}`, `insert {"id":4}`}, from(start).changes(), start)
		}

		again := d.Start().AwaitReady()
		again.AwaitLog("start_from is not used")
		shown := d.checkpoint("show", "--json").Succeeds().Stdout()
		require.Contains(t, gjson.Get(shown, "position").Str, "binlog.0")
		if s.name != mysqlOffsets.name {
			require.Regexp(t, `:tagged:1$|,7-\d+-1$`, gjson.Get(shown, "details.gtids").Str)
		}
		d.checkpoint("set", "earliest").FailsWith("in use by a running pipeline")
		require.Empty(t, again.Stop().Lines())

		before := d.stored()
		require.Regexp(t, `This repeats (2 transactions|[\d.]+ k?B of binlog)`, d.checkpoint("set", position, "--dry-run").Succeeds().Stdout())
		d.checkpoint("set", "binlog.000099:4").FailsWith("has no position")
		require.Equal(t, before, d.stored())
		require.True(t, gjson.Get(d.checkpoint("set", position, "--json").Succeeds().Stdout(), "applied").Bool())
		require.Len(t, d.changes(), 2)
		d.exec("INSERT INTO t VALUES (5)")
		require.Regexp(t, `This skips (1 transactions|\d+ B of binlog)`, d.checkpoint("set", "latest").Succeeds().Stdout())
		require.Empty(t, d.changes())

		purge(t, d.server)
		from(position).stops("was purged")
		from(starts[1]).stops("was purged")
	})
}
