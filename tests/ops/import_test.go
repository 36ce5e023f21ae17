package ops_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

//nolint:misspell // canal's own spelling
func TestImportGoesOnWhereTheOtherProductStopped(t *testing.T) {
	t.Parallel()
	db := newShop(t, testserver.StartMySQL(t, testserver.MySQL84, "--gtid-mode=ON", "--enforce-gtid-consistency=ON"))
	db.insert(1)
	file, offset, _ := strings.Cut(db.Position(t), ":")
	server := db.Query(t, "SELECT @@server_id, @@gtid_executed")[0]
	db.insert(2)
	metaDat := func(serverID string, at time.Time) string {
		return fmt.Sprintf(`{"clientDatas":[{"cursor":{"postion":{"included":false,"journalName":%q,"position":%s,"serverId":%s,"timestamp":%d}}}]}`,
			file, offset, serverID, at.UnixMilli())
	}
	withOffset := fmt.Sprintf(`{"ts_sec":%d,"file":%q,"pos":%s}`, time.Now().Unix(), file, offset)
	withGTIDs := fmt.Sprintf(`{"file":"another-servers.000001","pos":4,"gtids":%q}`, server[1])
	fromPowerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(withOffset + "\r\n")
	require.NoError(t, err)

	fresh := func() *testbinary.Pipeline {
		return testbinary.New(t, "%soutput: {stdout: {}}", db.input("stop_at_end: true"))
	}
	importInto := func(p *testbinary.Pipeline, content string, flags ...string) *testbinary.Process {
		p.WriteFile("foreign", content)
		return p.Command(append([]string{"checkpoint", "import", testbinary.ConfigFile, "foreign"}, flags...)...)
	}
	requireDelivers := func(p *testbinary.Pipeline, ids string) {
		t.Helper()
		require.Equal(t, ids, gjson.Get(p.Start().Succeeds().Stdout(), "..#.key.id").Raw)
	}

	var p *testbinary.Pipeline
	for _, content := range []string{"\ufeff" + metaDat(server[0], time.Now()), fromPowerShell, withGTIDs} {
		p = fresh()
		importInto(p, content).Succeeds()
		requireDelivers(p, "[2]")
	}

	wayBack := p.Command("checkpoint", "show", testbinary.ConfigFile, "--as", "Canal").Succeeds().Stdout()
	cursor := gjson.Get(wayBack, "clientDatas.0.cursor")
	require.Equal(t, db.Position(t), cursor.Get("postion.journalName").String()+":"+cursor.Get("postion.position").String())
	require.Equal(t, db.Addr, cursor.Get("identity.sourceAddress.address").String()+":"+cursor.Get("identity.sourceAddress.port").String())
	db.insert(3)
	p = fresh()
	importInto(p, wayBack).Succeeds()
	requireDelivers(p, "[3]")

	p = fresh()
	importInto(p, metaDat("999", time.Now())).FailsWith("another server's", "server id 999")
	importInto(p, metaDat(server[0], time.Now().Add(-time.Hour))).FailsWith("another server's")
	require.Contains(t, importInto(p, withOffset, "--dry-run").Succeeds().Stdout(), "nothing was changed")
	db.Exec(t, "", "FLUSH BINARY LOGS")
	newest, _, _ := strings.Cut(db.Position(t), ":")
	require.Eventually(t, func() bool { // a file stays while a dump thread has it open
		db.Exec(t, "", "PURGE BINARY LOGS TO '"+newest+"'")
		return len(db.Query(t, "SHOW BINARY LOGS")) == 1
	}, testbinary.Patience, 50*time.Millisecond)
	for _, content := range []string{withOffset, withGTIDs} {
		importInto(p, content).FailsWith("was purged, so changes are missing")
	}
	require.Contains(t, p.Command("checkpoint", "show", testbinary.ConfigFile).Succeeds().Stdout(), "nothing stored")
}
