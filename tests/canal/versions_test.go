package canal_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

// changesFrom reads entries as a release sends them.
func changesFrom(t *testing.T, v testcanal.Version, fields string, entries ...[]byte) []string {
	server := v.Start(t)
	server.Append(entries...)
	p := reader(t, server.Addr, fields, "").Start()
	p.Await("acks", server.AllAcked)
	return p.Stop().Lines()
}

func tableWith(name string, columns ...testcanal.Column) testcanal.Table {
	return testcanal.Table{Database: "shop", Name: name, Columns: columns}
}

func TestRecordedEntriesReadTheSameFromEachVersion(t *testing.T) {
	t.Parallel()
	var entries [][]byte
	for _, c := range testcanal.Cases(t) {
		if c.Lossy == "" {
			entries = append(entries, c.Entries...)
		}
	}
	want := changesFrom(t, testcanal.Newest, "time_zone: UTC", entries...)
	require.Greater(t, len(want), 10)
	for _, v := range []testcanal.Version{testcanal.V1_0_25, testcanal.V1_1_4} { // the oldest knows no JSON
		require.Equal(t, want, changesFrom(t, v, "time_zone: UTC, server_version: "+v.String(), entries...), v)
	}
}

func TestHighestBitOfAByte(t *testing.T) {
	t.Parallel()
	table := tableWith("flags", testcanal.Column{Name: "b", Type: "bit(8)"}, testcanal.Column{Name: "s", Type: "set('a','b','c','d','e','f','g','h')"})
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		lines := changesFrom(t, v, "", testcanal.NewLog().Insert(table, row{"255", "129"}, row{"128", "128"}, row{"127", "64"}))
		require.Equal(t, []string{`{"b":255,"s":"a,h"}`, `{"b":128,"s":"h"}`, `{"b":127,"s":"g"}`}, pick(lines, "after"))
	})
}

func TestJSONThatOlderVersionsLeaveUnescaped(t *testing.T) {
	t.Parallel()
	table := tableWith("docs", testcanal.Column{Name: "j", Type: "json"})
	const document = `{"a":"line\nbreak\ttab\u0001 \"quoted\" C:\\new","n":[null,"NULL"]}`
	const oddKeys = `{"say \"hi\"\n":1,"C:\\dir":2}`
	for _, v := range []testcanal.Version{testcanal.V1_1_3, testcanal.V1_1_4, testcanal.V1_1_5} {
		lines := changesFrom(t, v, "", testcanal.NewLog().Insert(table, row{document}, row{oddKeys}))
		require.Equal(t, []string{document, oddKeys}, pick(lines, "after.j"), v)
	}
}

func TestBackslashWithTwoReadingsNeedsTheVersion(t *testing.T) {
	t.Parallel()
	const document = `{"C:\\new":1}`
	insert := testcanal.NewLog().Insert(tableWith("docs", testcanal.Column{Name: "j", Type: "json"}), row{testcanal.Newest.JSON(document)})
	for _, v := range []testcanal.Version{testcanal.V1_1_4, testcanal.Newest} {
		server := v.Start(t)
		server.Append(insert)
		reader(t, server.Addr, "", "").Start().FailsWith("column j", "set server_version")
		reader(t, server.Addr, "server_version: 1.0.24", "").Start().FailsWith("the server is 1.1.4 or later")
		require.Equal(t, []string{document}, pick(changesFrom(t, v, "server_version: "+v.String(), insert), "after.j"))
	}
}

func TestMariaDBsJSONIsText(t *testing.T) {
	t.Parallel()
	const sqlBlob, document = 2004, `{"city": "杭州"}`
	oneCharacterPerByte, err := charmap.ISO8859_1.NewDecoder().String(document)
	require.NoError(t, err)
	table := tableWith("docs", testcanal.Column{Name: "j", Type: "json", SQLType: sqlBlob})
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		lines := changesFrom(t, v, "", testcanal.NewLog().Insert(table, row{testcanal.Null}, row{oneCharacterPerByte}))
		require.Equal(t, []string{"null", `"{\"city\": \"杭州\"}"`}, pick(lines, "after.j"))
	})
}

func TestStatementsWhateverCanalCallsThem(t *testing.T) {
	t.Parallel()
	shop, health := testcanal.Table{Database: "shop"}, testcanal.Table{Database: "mysql", Name: "ha_health_check"}
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		log := testcanal.NewLog()
		lines := changesFrom(t, v, "",
			log.RowsQuery("INSERT INTO shop.counters VALUES (1, 1)"), log.Insert(counters, row{"1", "1"}),
			log.RowsQuery("CREATE TABLE shop.copy SELECT * FROM shop.counters"),
			log.Statement(health, pb.EventType_INSERT, "/* rds internal mark */ INSERT INTO mysql.ha_health_check (id, type) VALUES (1, 'm')"),
			log.Statement(shop, pb.EventType_QUERY, "GRANT ALL ON shop.* TO u"),
			log.Statement(shop, pb.EventType_QUERY, "ALTER TABLE counters ADD v INT INVISIBLE"),
			log.Statement(shop, pb.EventType_QUERY, "DROP DATABASE shop"))
		require.Equal(t, []string{`["insert","counters"]`, `["ddl","counters"]`, `["ddl",null]`}, pick(lines, "[op,table]"))

		for sql, event := range map[string]pb.EventType{
			"UPDATE counters SET n = 0":                       pb.EventType_UPDATE,
			"REPLACE counters VALUES (1, 1)":                  pb.EventType_QUERY,
			"CREATE TABLE counters SELECT * FROM other.table": pb.EventType_CREATE,
		} {
			server := v.Start(t)
			server.Append(log.Statement(counters, event, sql))
			reader(t, server.Addr, "", "").Start().FailsWith("logged as a statement", "binlog_format = ROW")
		}
	})
}

func TestAliyunsOwnColumnAndTables(t *testing.T) {
	t.Parallel()
	keyless := tableWith("visits", testcanal.Column{Name: "n", Type: "int"}, testcanal.Column{Name: testcanal.RowID, Type: "bigint", Key: true})
	health := testcanal.Table{Database: "mysql", Name: "ha_health_check", Columns: []testcanal.Column{{Name: "id", Type: "bigint(20)"}, {Name: "type", Type: "char(1)", Key: true}}}
	heartbeat := testcanal.Table{Database: "test", Name: "heartbeat", Columns: []testcanal.Column{{Name: "id", Type: "smallint(6)", Key: true}, {Name: "ts", Type: "int(11)"}}}
	usersOwn := testcanal.Table{Database: "test", Name: "heartbeat", Columns: counters.Columns}
	log := testcanal.NewLog()
	entries := [][]byte{
		log.Update(health, row{"1", "m"}, row{"2", "m"}), log.Update(heartbeat, row{"1", "5"}, row{"1", "6"}),
		log.Update(keyless, row{"1", "77"}, row{"2", "77"}), log.Insert(usersOwn, row{"3", "4"}),
	}
	for _, v := range []testcanal.Version{testcanal.V1_1_4, testcanal.Newest} {
		require.Equal(t, []string{`[null,{"n":1},{"n":2}]`, `[{"id":3},null,{"id":3,"n":4}]`}, pick(changesFrom(t, v, "", entries...), "[key,before,after]"))
	}
	asked := "tables: [shop.*, test.heartbeat], keys: [{tables: [shop.visits], columns: ['" + testcanal.RowID + "']}]"
	require.Equal(t, []string{`{"id":1}`, `{"` + testcanal.RowID + `":77}`, `{"id":3}`}, pick(changesFrom(t, testcanal.Newest, asked, entries...), "key"))
}

func TestOperatorsFilterIsReplacedOnlyByTables(t *testing.T) {
	t.Parallel()
	secrets := testcanal.Table{Database: "hr", Name: "salaries", Columns: counters.Columns}
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		for _, fields := range []string{"", "exclude_tables: [shop.other]", `tables: ['/^(?i)SHOP\.[a-z]{1,9}$/']`} {
			server, log := v.Start(t), testcanal.NewLog()
			require.NoError(t, server.SetFilter(`shop\..*`))
			p := reader(t, server.Addr, fields, "").Start().AwaitReady()
			server.Append(log.Insert(secrets, row{"1", "1"}), log.Insert(counters, row{"2", "2"}))
			p.Await("acks", server.AllAcked)
			require.Equal(t, []string{`"counters"`}, pick(p.Stop().Lines(), "table"), fields)
			require.Equal(t, 1, server.State().Entries, "canal reads no more tables with %s", fields)
		}
	})
}

func TestLoginOfEachVersion(t *testing.T) {
	t.Parallel()
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		server := v.Start(t)
		server.RequireLogin("canal", "right")
		pipeline := reader(t, server.Addr, "user: canal, password: right", "")
		doctor := pipeline.Command("doctor", "config.yaml").Succeeds()
		if v < testcanal.V1_1_4 {
			require.Contains(t, doctor.Log(), "lets anyone in")
		}
		server.LoseSeeds(2)
		pipeline.Start().AwaitReady().Stop()
	})
}

func TestReaderUnderAnotherClientIDIsAStop(t *testing.T) {
	t.Parallel()
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		server := v.Start(t)
		appendCounts(server, testcanal.NewLog(), 0, 1)
		require.NoError(t, server.Subscribe("1001", ""))
		pipeline := reader(t, server.Addr, "client_id: 1002, tables: [other.*]", "")
		pipeline.Command("doctor", "config.yaml").FailsWith("client id 1001 is subscribed")
		pipeline.Start().FailsWith("client id 1001 is subscribed", "client_id: 1001")
		require.Equal(t, testcanal.State{Entries: 3, Subscribers: 1}, server.State(), "the other reader is not disturbed")
	})
	t.Run("that comes later", func(t *testing.T) {
		t.Parallel()
		server := testcanal.Start(t)
		p := reader(t, server.Addr, "", "").Start().AwaitReady()
		require.NoError(t, server.Subscribe("1003", ""))
		p.FailsWith("client id 1003 is subscribed")
	})
}

func TestEachFormatHasItsOwnGTID(t *testing.T) {
	t.Parallel()
	log := testcanal.NewLog()
	log.GTIDSet, log.GTID = "3e11fa47:1-41", "3e11fa47:41"
	insert := log.Insert(counters, row{"1", "1"})
	require.Equal(t, []string{`"3e11fa47:41"`}, pick(formatted(t, "{format: debezium}", insert), "source.gtid"))
	require.Equal(t, []string{`"3e11fa47:1-41"`}, pick(formatted(t, "{format: canal}", insert), "gtid"))
}

func TestCanalFormatGivesARenamesNewName(t *testing.T) {
	t.Parallel()
	rename := testcanal.NewLog().Statement(counters, pb.EventType_RENAME, "RENAME TABLE counters TO archive.old")
	require.Equal(t, []string{`["archive","old","RENAME"]`}, pick(formatted(t, "{format: canal}", rename), "[database,table,type]"))
}
