package canalserver

import (
	"context"
	"encoding/json"
	"math/big"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/tablefilter"
	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

type row = testcanal.Row

var orders = testcanal.Table{Database: "shop", Name: "orders", Columns: []testcanal.Column{
	{Name: "id", Type: "int", Key: true}, {Name: "note", Type: "varchar(20)"},
}}

func readSettings(tb testing.TB, yaml string) (*settings, error) {
	conf, err := spec().ParseYAML(yaml, nil)
	require.NoError(tb, err)
	return parseSettings(conf)
}

func testSettings(tb testing.TB, extra string) *settings {
	if !strings.Contains(extra, fieldTimeZone) {
		extra += "\ntime_zone: " + testcanal.CaseZone
	}
	s, err := readSettings(tb, "addresses: [canal]\ndestination: example\n"+extra)
	require.NoError(tb, err)
	return s
}

// collector is an XA queue and decoder whose lane delivers at once.
type collector struct {
	xaQueue  *xaQueue
	progress progress
	lastID   int64
	bodies   []string
	// transactions has the id of each change, and " end" after it where that is marked.
	transactions []string
	rejects      []error
	// jsonNulls has those of each change's second image.
	jsonNulls [][]int
}

func newCollector(s *settings) *collector {
	c := &collector{progress: progress{report: &report{}}}
	c.connect(s, newXAMemory())
	return c
}

func (c *collector) connect(s *settings, memory *xaMemory) {
	c.xaQueue = newXAQueue(newDecoder(s, possibleVersions(s.serverVersion, true), c, &c.progress), memory)
}

func (c *collector) Push(ctx context.Context, chunk message.Chunk) error {
	for i := range chunk.Len() {
		msg := chunk.Message(ctx, i)
		body, _ := msg.AsBytes()
		id, _ := msg.MetaGet("transaction")
		if end, _ := msg.MetaGet("transaction_end"); end == "true" {
			id += " end"
		}
		c.bodies, c.transactions = append(c.bodies, string(body)), append(c.transactions, id)
		var jsonNulls []int
		if changes := message.ChangesIn(chunk); changes != nil {
			_, jsonNulls = changes.JSONNulls(i)
		}
		c.jsonNulls = append(c.jsonNulls, jsonNulls)
	}
	chunk.Delivered(chunk.Len())
	return nil
}

func (c *collector) AddRejected(chunk message.Chunk, reason error) {
	c.rejects = append(c.rejects, reason)
	_ = c.Push(context.Background(), chunk)
}

func (c *collector) add(entries ...[]byte) error {
	c.lastID++
	return c.xaQueue.addBatch(context.Background(), c.lastID, entries)
}

// idle is a server with nothing more, for longer than xa_wait.
func (c *collector) idle() error {
	c.xaQueue.wait = 0
	return c.xaQueue.release(context.Background(), true)
}

// pick gives one path of each change.
func (c *collector) pick(path string) (values []string) {
	for _, body := range c.bodies {
		values = append(values, gjson.Get(body, path).Raw)
	}
	return values
}

func decodeAll(t *testing.T, extra string, entries ...[]byte) *collector {
	c := newCollector(testSettings(t, extra))
	require.NoError(t, c.add(entries...))
	require.NoError(t, c.idle())
	return c
}

// exact reads JSON with each number as a fraction.
func exact(t *testing.T, text string) (tokens []any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if number, ok := token.(json.Number); ok {
			value, ok := new(big.Rat).SetString(string(number))
			require.True(t, ok)
			token = json.Number(value.String())
		}
		tokens = append(tokens, token)
	}
	return tokens
}

func TestEntriesOfCanalsConverter(t *testing.T) {
	for _, tc := range testcanal.Cases(t) {
		t.Run(tc.Name, func(t *testing.T) {
			c := decodeAll(t, "", tc.Entries...)
			if tc.Lossy != "" {
				require.Len(t, c.rejects, 1)
				require.Equal(t, failure.Reject, failure.ClassOf(c.rejects[0]))
				require.ErrorContains(t, c.rejects[0], "mysql_binlog")
				return
			}
			require.Empty(t, c.rejects)
			require.Len(t, c.bodies, len(tc.Expect))
			const compared = "[op,database,table,key,old_key,before,after]"
			for i, want := range tc.Expect {
				path := compared
				if gjson.GetBytes(want, "sql").Exists() {
					path = "[op,database,table,sql]"
				}
				require.Equal(t, exact(t, gjson.GetBytes(want, path).Raw), exact(t, gjson.Get(c.bodies[i], path).Raw))
				require.Equal(t, tc.Name == "row_image_minimal", gjson.Get(c.bodies[i], "partial").Bool())
			}
		})
	}
}

func decodeValue(t *testing.T, extra, mysqlType, value string) *collector {
	table := testcanal.Table{Database: "shop", Name: "t", Columns: []testcanal.Column{{Name: "v", Type: mysqlType}}}
	return decodeAll(t, extra, testcanal.NewLog().Insert(table, row{value}))
}

func TestTypesAsDDLSpellsThem(t *testing.T) {
	for _, tc := range [][3]string{
		{"INTEGER", "-7", "-7"}, {"BOOL", "1", "1"}, {"SERIAL", "18446744073709551615", "18446744073709551615"},
		{"DOUBLE PRECISION(10,7) unsigned zerofill", "1.0E-4", "0.0001"}, {"FLOAT(4) unsigned", "3.4E38", "3.4e+38"},
		{"FIXED(40,3)", "1.0", `"1.000"`}, {"DECIMAL(8, 0) unsigned", "22", `"22"`}, {"NUMERIC", "5", `"5"`},
		{"DATETIME(2)", "2023-03-24 14:30:05.1", `"2023-03-24T14:30:05.10"`}, {"NCHAR(2)", "大", `"大"`},
		{"ENUM('a ', 'b')", "1", `"a"`}, {"BINARY", "", `"AA=="`}, {"JSON", "", "null"},
		{"JSON", `{"a b": [1, "x\" y"]}`, `{"a b":[1,"x\" y"]}`},
		{"set(" + strings.Repeat("'x',", 63) + "'top')", "-9223372036854775808", `"top"`},
	} {
		c := decodeValue(t, "", tc[0], tc[1])
		require.Empty(t, c.rejects, tc[0])
		require.Equal(t, []string{tc[2]}, c.pick("after.v"), tc[0])
	}
}

func TestJSONsOwnNullIsNoted(t *testing.T) {
	for value, count := range map[string]int{"null": 1, "": 1, `"null"`: 0, "[null]": 0} {
		require.Len(t, decodeValue(t, "", "json", value).jsonNulls[0], count, value)
	}
	require.Empty(t, decodeValue(t, "", "text", "null").jsonNulls[0])
}

func TestDamagedValuesAreRejected(t *testing.T) {
	const stale = "out of date"
	for _, tc := range [][3]string{
		{"int", "abc", stale}, {"int unsigned", "-1", stale}, {"decimal(5,1)", "1.25", stale}, {"double", "NaN", stale},
		{"enum('a')", "2", stale}, {"set('a')", "2", stale}, {"date", "2024-02-29 10:00:00", stale},
		{"datetime", "2024-02-29 10:00:00.5", stale}, {"time", `1"`, stale}, {"blob", "大", "intact"}, {"uuid", "x", "intact"},
		{"text", "caf\uFFFD", fieldAcceptReplacement}, {"json", `"caf` + "\uFFFD" + `"`, fieldAcceptReplacement},
		{"json", "j", "binlog_row_value_options"}, {"", "1", "does not know column 1"},
	} {
		c := decodeValue(t, "", tc[0], tc[1])
		require.Len(t, c.rejects, 1, tc[0])
		require.ErrorContains(t, c.rejects[0], tc[2])
		require.Equal(t, tc[1], gjson.Get(c.bodies[0], "after.v").Str, "the dead letter has canal's string")
	}
	require.Empty(t, decodeValue(t, "accept_replacement_characters: true", "text", "caf\uFFFD").rejects)
}

func TestTimestampsAroundDaylightSaving(t *testing.T) {
	const zone = "time_zone: America/New_York"
	for wall, want := range map[string]string{
		"2024-11-03 00:59:59": `"2024-11-03T04:59:59Z"`, "2024-11-03 02:00:00": `"2024-11-03T07:00:00Z"`,
		"2024-03-10 01:59:59": `"2024-03-10T06:59:59Z"`, "2024-03-10 03:00:00": `"2024-03-10T07:00:00Z"`,
	} {
		require.Equal(t, []string{want}, decodeValue(t, zone, "timestamp", wall).pick("after.v"))
	}
	require.ErrorIs(t, decodeValue(t, zone, "timestamp", "2024-11-03 01:30:00").rejects[0], errRepeatedHour)
	require.ErrorIs(t, decodeValue(t, zone, "timestamp", "2024-03-10 02:30:00").rejects[0], errSkippedHour)
}

func TestRejectKeepsItsPlace(t *testing.T) {
	log := testcanal.NewLog()
	c := decodeAll(t, "", log.Insert(orders, row{"1", "a"}, row{"2", "\uFFFD"}, row{"3", "c"}), []byte{0xff},
		log.Statement(orders, pb.EventType_UPDATE, "UPDATE orders SET note = ''"))
	require.Equal(t, []string{"1", `"2"`, "3", "", ""}, c.pick("after.id"))
	require.Equal(t, `"binlog.000001:4:2"`, c.pick("position")[2])
	require.ErrorContains(t, c.rejects[1], "malformed")
	require.ErrorContains(t, c.rejects[2], "binlog_format = ROW")
}

func TestColumnsFollowTheRows(t *testing.T) {
	log, wider, retyped := testcanal.NewLog(), orders, orders
	wider.Columns = []testcanal.Column{orders.Columns[0], {Name: "n", Type: "int"}, orders.Columns[1]}
	retyped.Columns = []testcanal.Column{orders.Columns[0], {Name: "note", Type: "int"}}
	c := decodeAll(t, "", log.Insert(orders, row{"1", "5"}), log.Delete(orders, row{"1"}),
		log.Insert(wider, row{"2", "5", "5"}), log.Insert(retyped, row{"3", "5"}))
	require.Equal(t, []string{`{"id":1,"note":"5"}`, "null", `{"id":2,"n":5,"note":"5"}`, `{"id":3,"note":5}`}, c.pick("after"))
	require.Equal(t, []string{"", "true", "", ""}, c.pick("partial"))
}

func TestKeysSetTheOrder(t *testing.T) {
	insert := testcanal.NewLog().Insert(orders, row{"1", "a"})
	c := decodeAll(t, "keys: [{tables: [shop.*], columns: [NOTE, id]}]", insert)
	require.Equal(t, []string{`{"note":"a","id":1}`}, c.pick("key"))
	err := newCollector(testSettings(t, "keys: [{tables: [shop.*], columns: [nope]}]")).add(insert)
	require.Equal(t, failure.Stop, failure.ClassOf(err))
}

func TestStatementsOfFollowedTablesOnly(t *testing.T) {
	log := testcanal.NewLog()
	c := decodeAll(t, "tables: [shop.orders]",
		log.Statement(orders, pb.EventType_QUERY, "CREATE USER u IDENTIFIED BY 'secret'"),
		log.Statement(orders, pb.EventType_QUERY, "SAVEPOINT a"),
		log.Statement(testcanal.Table{Database: "shop", Name: "other"}, pb.EventType_ERASE, "DROP TABLE other, orders"),
		log.Insert(testcanal.Table{Database: "shop", Name: "other", Columns: orders.Columns}, row{"1", "a"}))
	require.Equal(t, []string{`["ddl","orders"]`}, c.pick("[op,table]"))
}

func TestSkipBeforeEndsAtTheFirstNewerChange(t *testing.T) {
	log, entries := testcanal.NewLog(), [][]byte{}
	for i, seconds := range []int64{1718000009, 1718000010, 1718000005} {
		log.TimeMS = seconds * 1000
		entries = append(entries, log.Insert(orders, row{string(rune('1' + i)), ""}))
	}
	require.Equal(t, []string{"2", "3"}, decodeAll(t, `skip_before: "1718000010500"`, entries...).pick("key.id"))
}

func TestServerFilterPassesWhatIsFollowed(t *testing.T) {
	for tables, want := range map[string]string{
		`[]`:                         "",
		"[shop.*, '`a$b`.t']":        `shop\..*,a\$b\.t`,
		`['/^shard_\d+\.orders$/']`:  `.*(^shard_\d+\.orders$).*`,
		`[shop.a, '/^s\d{1,2}\.t/']`: `shop\.a,.*(^s(\d)+\.t).*`,
		`['/(?i)shop/']`:             `.*(shop).*`,
	} {
		filter := testSettings(t, "tables: "+tables).filter
		require.Equal(t, want, filter)
		require.NotPanics(t, func() { regexp.MustCompile(filter) })
	}
	require.Empty(t, testSettings(t, "tables: [shop.*]\nkeep_server_filter: true").filter)
}

func FuzzServerFilterPassesWhatIsFollowed(f *testing.F) {
	for _, seed := range [][2]string{
		{`^s\d{1,2}\.t$`, "s12.t"}, {`(?i)^SHOP\.(a|b,c)`, "Shop.b,c"}, {`^[^a-z]+\.x`, "AB.x"}, {`\bab\B{0,2}[[:alpha:]]?`, "ab.c"}, {`\pL\z`, "a.é"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, expression, name string) {
		patterns, err := tablefilter.Compile([]string{"/" + expression + "/"})
		if err != nil || expression == "" || !notPortable.MatchString(expression) || strings.ContainsAny(name, "\nİ") || !patterns[0].Regexp.MatchString(name) {
			return
		}
		filter := serverFilter(patterns)
		require.NotContains(t, filter, ",")
		require.Regexp(t, "(?i)^"+filter+"$", strings.ToLower(name))
	})
}

func TestSettings(t *testing.T) {
	s, err := readSettings(t, "{addresses: ['A, b:2'], destination: d}")
	require.NoError(t, err)
	require.Equal(t, []string{"a:11111", "b:2"}, s.addresses)
	require.Less(t, s.timeout+s.fetchInterval, 50*time.Millisecond)
	s, err = readSettings(t, "{zookeeper: ['a;B:2', 'c/Prod/'], destination: d, server_version: v1.1.6-hotfix-1}")
	require.NoError(t, err)
	require.Equal(t, ensemble{[]string{"a:2181", "b:2", "c:2181"}, "/Prod/otter/canal/destinations", 30 * time.Second}, s.ensemble)
	require.EqualValues(t, 10106, s.serverVersion)
	for yaml, want := range map[string]string{
		"addresses: [], destination: d":                          "addresses: is empty",
		"addresses: ['tcp://a:1'], destination: d":               "not host:port",
		"zookeeper: ['a:1/x,b:1/x'], destination: d":             "once at its end",
		"zookeeper: ['zk://a:1'], destination: d":                "once at its end",
		"zookeeper: ['a:b'], destination: d":                     "not host:port",
		"zookeeper: [a], destination: /otter/d":                  "holds a slash",
		"zookeeper: [a], addresses: [a], destination: d":         "addresses: remove it",
		"addresses: [a], destination: d, server_version: '1.1'":  "write it as 1.1.4",
		"addresses: [a], destination: d, server_version: 1.0.19": "older than 1.0.21",
		"addresses: [a], destination: ''":                        "destination: is empty",
		"addresses: [a], destination: d, timeout: 0s":            "without pause",
		"addresses: [a], destination: d, time_zone: CST":         "not a time zone",
		"addresses: [a], destination: d, skip_before: 1/2/2024":  "one meaning",
		"addresses: [a], destination: d, batch_size: 2000000000": "at most",
	} {
		_, err := readSettings(t, "{"+yaml+"}")
		require.ErrorContains(t, err, want)
	}
}

func requireWellFormed(t *testing.T, s *settings, entries ...[]byte) {
	c := newCollector(s)
	require.NoError(t, c.add(entries...))
	require.NoError(t, c.idle())
	for _, body := range c.bodies {
		require.True(t, json.Valid([]byte(body)) && utf8.ValidString(body), body)
	}
}

func FuzzEntry(f *testing.F) {
	for _, tc := range testcanal.Cases(f) {
		for i := range tc.Entries {
			f.Add(tc.Entries[i], tc.Entries[(i+1)%len(tc.Entries)])
		}
	}
	s := testSettings(f, "")
	f.Fuzz(func(t *testing.T, first, second []byte) { requireWellFormed(t, s, first, second) })
}
