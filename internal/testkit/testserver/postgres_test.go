package testserver

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPostgresKeepsWhatIsCommittedThroughAStopAndACrash(t *testing.T) {
	for _, version := range PostgresVersions {
		t.Run(string(version), func(t *testing.T) {
			server := StartPostgresOf(t, version, "work_mem=5MB")
			db := server.NewDatabase(t)
			require.Equal(t, [][]string{{"UTF8", "5MB", "NULL", "", `\x00`, "2020-01-02 00:00:00+00"}}, server.Query(t, db,
				`SELECT current_setting('server_encoding'), current_setting('work_mem'), NULL, '', '\x00'::bytea, '2020-01-02'::timestamptz`))
			server.Exec(t, db, "CREATE TABLE t (id int)", "INSERT INTO t VALUES (1)")

			for _, end := range []func(){server.Stop, server.Kill} {
				open, err := server.Open(t, db).Begin()
				require.NoError(t, err)
				_, err = open.Exec("INSERT INTO t VALUES (2)")
				require.NoError(t, err)
				end()
				require.Error(t, open.Commit())
				server.Start(t)
				require.Equal(t, [][]string{{"1"}}, server.Query(t, db, "SELECT id FROM t"))
			}
		})
	}
}
