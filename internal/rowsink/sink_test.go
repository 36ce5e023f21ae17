package rowsink

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// journal is a Store that notes what it is asked to do.
type journal []string

func (j *journal) Apply(_ context.Context, _ plugin.Turn, writes []Write) error {
	for _, w := range writes {
		*j = append(*j, strings.TrimSpace([]string{"put", "delete", "patch"}[w.Action]+" "+w.Location[0]+" "+w.Value))
	}
	return nil
}

func (j *journal) Clear(_ context.Context, pattern string, _ *service.Message) error {
	*j = append(*j, "clear "+pattern)
	return nil
}

func run(t testing.TB, yaml string, events ...string) (journal, error) {
	spec := service.NewConfigSpec().Fields(Fields("")...).
		Fields(service.NewStringField("key").Optional(), service.NewBloblangField("value").Optional(), service.NewBoolField("is_cache").Optional())
	conf, err := spec.ParseYAML(yaml, nil)
	require.NoError(t, err)
	f := fields.Read(conf)
	layout := Layout{Mapping: f.Mapper("value"), Escape: strings.ToUpper}
	if !f.Has("is_cache") {
		layout.Patches = func(message.Item) bool { return true }
	}
	layout.Names[0] = ReadName(f, "key")
	if layout.Names[0] == nil {
		layout.Names[0] = KeyName("key")
	}
	var store journal
	sink := New(f, service.MockResources(), layout, &store)
	if f.Err() != nil {
		return nil, f.Err()
	}
	var batch service.MessageBatch
	for _, event := range events {
		batch = append(batch, service.NewMessage([]byte(event)))
	}
	err = sink.Write(context.Background(), batch)
	return store, err
}

func row(op, key, before, after string) string {
	return fmt.Sprintf(`{"op":%q,"database":"shop","table":"t","key":%s,"before":%s,"after":%s}`, op, key, before, after)
}

func partial(event string) string { return strings.TrimSuffix(event, "}") + `,"partial":true}` }

func ddl(table, sql string) string {
	return fmt.Sprintf(`{"op":"ddl","database":"shop","table":%q,"key":null,"sql":%s}`, table, jsonwrite.AppendString(nil, sql))
}

func TestRowsBecomeWrites(t *testing.T) {
	const id, a, b = `{"id":7}`, `{"id":7,"mail":"a"}`, `{"id":7,"mail":"b"}`
	for name, c := range map[string]struct{ yaml, event, want string }{
		"insert":                           {"key: p:${! this.key.id }", row("insert", id, "null", a), "put p:7 " + a},
		"snapshot":                         {"key: ${!@database}.${!@table}:${! this.key.id }", row("snapshot", id, "null", a), "put shop.t:7 " + a},
		"delete":                           {"{}", row("delete", id, a, "null"), "delete 7"},
		"delete by column":                 {"key: m:${! this.after.mail }", row("delete", id, a, "null"), "delete m:a"},
		"move":                             {"key: m:${! this.after.mail }", row("update", id, a, b), "delete m:a|put m:b " + b},
		"move by Bloblang":                 {"key: m:${! this.before.mail.uppercase() }", row("update", id, a, b), "delete m:A|put m:B " + b},
		"no move":                          {"key: m:${! this.after.id }", row("update", id, a, b), "put m:7 " + b},
		"from null":                        {"key: m:${! this.after.mail }", row("update", id, `{"id":7,"mail":null}`, b), "put m:b " + b},
		"move by a bare name":              {`key: m:${! after."mail" }`, row("update", id, a, b), "delete m:a|put m:b " + b},
		"keyless table":                    {"key: m:${! this.after.mail }", row("insert", "null", "null", a), "put m:a " + a},
		"the text null":                    {`key: m:${! this.key.id.trim() }`, row("delete", `{"id":"null"}`, a, "null"), "delete m:null"},
		"braces":                           {`key: '{${! if this.key.id > 5 { "}" } else { "x" } }}${{!a}}$'`, row("delete", id, a, "null"), "delete {}}${!a}$"},
		"composite":                        {"{}", row("delete", `{"a":"x:\\","b":18446744073709551615}`, a, "null"), `delete x\:\\:18446744073709551615`},
		"mapped":                           {"value: root = this.mail + @table", row("insert", id, "null", a), "put 7 at"},
		"mapped away":                      {"value: root = deleted()", row("update", id, a, b), "delete 7"},
		"partial":                          {"{}", partial(row("update", id, id, `{"mail":"b"}`)), `patch 7 {"mail":"b"}`},
		"partial, with a word in a string": {`key: m:${! this.key.id.string() + "-after" }`, partial(row("delete", id, id, "null")), "delete m:7-after"},
		"partial, by old row":              {"key: m:${! this.after.id.string() }", partial(row("update", id, id, `{"mail":"b"}`)), `patch m:7 {"mail":"b"}`},
		"partial, cached":                  {"{is_cache: true, value: root = this}", partial(row("update", id, id, id)), "delete 7"},
		"shadow table":                     {"{}", strings.Replace(row("insert", id, "null", a), `"t"`, `"_t_gho"`, 1), ""},
		"no shadow tables":                 {"shadow_tables: ''", strings.Replace(row("delete", id, a, "null"), `"t"`, `"_t_gho"`, 1), "delete 7"},
		"ignored truncate":                 {"on_truncate: ignore", ddl("t", "DROP TABLE t"), ""},
		"cleared truncate":                 {"{on_truncate: Clear, key: 'c:${! @table.trim() }:${! this.key.id.string() }:x'}", `{"op":"truncate","table":"t"}`, "clear C:T:*:X"},
		"ddl removes nothing":              {"{}", ddl("t", "ALTER TABLE t ADD x INT"), ""},
	} {
		store, err := run(t, c.yaml, c.event)
		require.NoError(t, err, name)
		require.Equal(t, c.want, strings.Join(store, "|"), name)
	}
}

func TestWhatHasNoLocationIsRejected(t *testing.T) {
	const id = `{"id":7}`
	for _, c := range []struct{ yaml, event, want string }{
		{"{}", row("insert", "null", "null", id), "give the table a primary key"},
		{"{}", row("insert", `{"a":null,"b":1}`, "null", id), "null or missing"},
		{"key: p:${! this.key.id }", row("insert", "null", "null", id), "key is null"},
		{"key: p:${! this.key.ID }", row("insert", id, "null", id), `the row's key is {"id":7}`},
		{"key: p:${! @key }", row("insert", id, "null", id), "null or missing"},
		{"{}", row("insert", `{"id":""}`, "null", id), "is empty"},
		{"{}", row("update", id, id, "null"), "no `after`"},
		{"value: root = this.id.uppercase()", row("insert", id, "null", id), "mapping the row"},
		{"key: p:${! this.key.id.number() }", row("insert", `{"id":18446744073709551615}`, "null", id), "rounded"},
		{"{}", `{"id":7}`, "not a change event"},
	} {
		store, err := run(t, c.yaml, c.event)
		require.ErrorContains(t, err, c.want)
		require.Equal(t, failure.Reject, failure.ClassOf(err), c.want)
		require.Empty(t, store)
	}
}

func TestARowThatLacksWhatIsNeededStopsUnlessIgnored(t *testing.T) {
	const id, mail = `{"id":7}`, `{"mail":"b"}`
	const byMail, withFallback = "key: 'm:${! this.after.mail }'", `key: 'm:${! this.after.mail | "none" }'`
	for _, c := range []struct{ yaml, event, want, ifIgnored string }{
		{"value: root = this", partial(row("update", id, id, mail)), "the mapping needs", ""},
		{"", partial(row("insert", id+`,"old_key":{"id":6}`, "null", id)), "has moved", ""},
		{"", partial(row("insert", id, "null", id)), "it is new", "patch 7 " + id},
		{"", partial(row("insert", "null", "null", mail)), "needs one for ${! this.key }", ""},
		{byMail, partial(row("update", id, id, mail)), "old copy cannot be found", ""},
		{byMail + ", is_cache: true", partial(row("update", id, id, mail)), "old copy cannot be found", "delete m:b"},
		{byMail, row("update", id, "null", mail), "old copy cannot be found", "put m:b " + mail},
		{byMail + ", is_cache: true", partial(row("update", id, id, `{"n":1}`)), "needs one for", ""},
		{byMail, partial(row("delete", id, id, "null")), "needs one for", ""},
		{withFallback, partial(row("delete", id, id, "null")), "needs one for", ""},
		{`key: 'm:${! this.after.get("mail").or("none") }'`, partial(row("delete", id, id, "null")), "needs one for", ""},
	} {
		store, err := run(t, "{"+c.yaml+"}", c.event)
		require.ErrorContains(t, err, c.want, c)
		require.ErrorContains(t, err, "binlog_row_image=FULL")
		require.Equal(t, failure.Stop, failure.ClassOf(err), c)
		require.Empty(t, store)

		store, err = run(t, "{on_partial_row: ignore, "+c.yaml+"}", c.event)
		require.NoError(t, err)
		require.Equal(t, c.ifIgnored, strings.Join(store, "|"), c)
	}
}

func TestRemovalsStopAfterWhatCameBefore(t *testing.T) {
	before, after := row("delete", `{"id":1}`, "null", "null"), row("delete", `{"id":2}`, "null", "null")
	for yaml, sql := range map[string]string{"{}": "DROP TABLE t", "{on_truncate: clear, key: '1${! this.key.x | \"\" }'}": "ALTER TABLE t DROP PARTITION p"} {
		store, err := run(t, yaml, before, ddl("t", sql), after)
		require.ErrorContains(t, err, sql)
		require.ErrorContains(t, err, "on_truncate")
		require.Equal(t, failure.Stop, failure.ClassOf(err))
		require.Equal(t, journal{"delete 1"}, store)
	}
	_, err := run(t, "{on_truncate: clear, key: '${! this.key.id }:x'}")
	require.ErrorContains(t, err, "give it a prefix")
}

func TestStatementsThatRemoveRows(t *testing.T) {
	const clearing = "{on_truncate: clear, key: 'k${! this.key.id }'}"
	for want, statements := range map[removal][]string{
		noRows: {
			"CREATE TABLE t (a INT COMMENT 'DROP TABLE t')", "ALTER TABLE t DROP COLUMN `partition`", "ALTER TABLE t RENAME COLUMN a TO b",
			"ALTER TABLE t COMMENT 'it''s \\' DROP PARTITION'", "ALTER TABLE t /* DROP PARTITION */ ADD PARTITION (PARTITION p VALUES LESS THAN (9))",
			"DROP TEMPORARY TABLE t", "DROP INDEX i ON t", "DROP VIEW t", "ALTER TABLE t RENAME INDEX a TO b", "RENAME TABLE u TO t", "",
			"rename /* gh-ost */ table `shop`.`t` to `shop`.`_t_del`, `shop`.`_t_gho` to `shop`.`t`",
			"RENAME TABLE `shop`.`t` TO `shop`.`_t_20260101120000_del`, `shop`.`_t_gho` TO `shop`.`t`",
			"RENAME TABLE `shop`.`t` TO `shop`.`__t_old`, `shop`.`__t_new` TO `shop`.`t`", "alter /* gh-ost */ table `shop`.`t` rename `_t_del`",
		},
		allRows: {
			"DROP TABLE `t` /* generated by server */", "-- note\n# more\ndrop\r\ntable if exists u, t", "/*!40000 DROP TABLE t*/", "TRUNCATE t",
			"CREATE OR REPLACE TABLE t (a INT)", "SET STATEMENT lock_wait_timeout=1 FOR DROP TABLE t",
		},
		unknownRows: {
			"DROP DATABASE shop", "drop schema shop", "ALTER TABLE t DROP PARTITION p0", "ALTER TABLE shop.t ALGORITHM=INPLACE, TRUNCATE PARTITION ALL",
			"ALTER IGNORE TABLE t /*!50100 EXCHANGE PARTITION p WITH TABLE u */", "RENAME TABLE a TO b, shop.T TO t_old, t_new TO t",
			"ALTER TABLE t ADD x INT, RENAME TO u", "ALTER TABLE t RENAME TO archive.t", "RENAME TABLE t TO archive.t", "ALTER TABLE t DISCARD TABLESPACE",
		},
	} {
		for _, sql := range statements {
			store, err := run(t, clearing, ddl("t", sql))
			require.Equal(t, want == unknownRows, err != nil, sql)
			require.Equal(t, want == allRows, len(store) == 1, sql)
		}
	}
	for sql, stops := range map[string]bool{
		"DROP TABLE IF EXISTS shop._t_ghc, `_t_del`": false, "RENAME TABLE t TO _t_del, _t_gho TO t": false, "DROP TABLE _t_del, t": true, "RENAME TABLE a TO b": true,
	} {
		_, err := run(t, clearing, ddl("", sql))
		require.Equal(t, stops, err != nil, sql)
	}
	for _, table := range []string{"_t_del", "_t_ghc", "_t_old"} {
		_, err := run(t, "{}", ddl(table, "DROP TABLE "+table))
		require.NoError(t, err)
	}
}

func TestShortcutsAgreeWithBloblang(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("ab\"\\\n:é杭😀 ")
	values := []string{"0", "-9223372036854775808", "18446744073709551615", "1.5", "1e+21", "true"}
	for range 100 {
		text := make([]rune, random.IntN(6))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		values = append(values, string(jsonwrite.AppendString(nil, string(text))))
	}
	for _, value := range values {
		object := `{"id":` + value + `}`
		event := row("insert", object, "null", object)
		fast, err := run(t, "key: k${! this.key.id }/${! this.after.id }/${! @table }", event)
		require.NoError(t, err)
		slow, err := run(t, `key: k${! (this.key.id) }/${! this.get("after.id") }/${! metadata("table") }`, event)
		require.NoError(t, err)
		require.Equal(t, slow, fast)
	}
}

func FuzzStatement(f *testing.F) {
	f.Add("RENAME TABLE `t` TO /*!1 u */, 'x")
	f.Add("SET STATEMENT a=1 FOR ALTER TABLE t RENAME")
	f.Fuzz(func(t *testing.T, sql string) {
		if _, err := run(t, "{}", ddl("t", strings.ToValidUTF8(sql, "?"))); err != nil {
			require.Equal(t, failure.Stop, failure.ClassOf(err))
		}
	})
}

func FuzzName(f *testing.F) {
	f.Add(`a${! {"a":1}.a }${{!b}}${! this.key.id`)
	f.Fuzz(func(t *testing.T, text string) {
		name, err := parseName("key", text)
		if literal, static := name.Static(); err == nil && !strings.Contains(text, "${") {
			require.True(t, static)
			require.Equal(t, text, literal)
		}
	})
}

func TestMappedValuesOfABatchStayApart(t *testing.T) {
	var events []string
	var want journal
	for id := range 300 {
		note := strings.Repeat("n", id)
		events = append(events, row("insert", fmt.Sprintf(`{"id":%d}`, id), "null", fmt.Sprintf(`{"note":%q,"id":%d,"ref":1}`, note, id)))
		want = append(want, fmt.Sprintf(`put t:%d:%d {"id":%[2]d,"note":%q,"thrice":%q}`, id+1, id, note, note+note+note))
	}
	store, err := run(t, `
key: ${! this.table.trim() }:${! this.before.id + 1 }:${! this.key.id.string() }
value: |
  root = this.without("ref")
  root.thrice = this.note + this.note + this.note`, events...)
	require.NoError(t, err)
	require.Equal(t, want, store)
}
