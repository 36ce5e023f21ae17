package eventfilter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
)

var (
	products = newTable("products", "id", "Status", "price:decimal", "note")
	orders   = newTable("orders", "id", "total:decimal")
)

func filter(rules ...string) string {
	return "{change_filter: {rules: [" + strings.Join(rules, ",") + "]}}"
}

// summary also checks that the message is still a change, with its metadata.
func summary(t *testing.T) func(*service.Message) string {
	return func(msg *service.Message) string {
		e, err := message.ReadChange(msg)
		require.NoError(t, err)
		require.Equal(t, []string{e.Op.String(), e.Key, e.Table}, []string{meta(msg, "op"), meta(msg, "key"), meta(msg, "table")})
		text := fmt.Sprintf("%s %v %s %s>%s", meta(msg, "rule"), e.Op, e.Key, e.Before, e.After)
		return strings.ReplaceAll(text, `"`, "")
	}
}

func brief(msg *service.Message) string {
	return meta(msg, "rule") + ":" + meta(msg, "op")[:1] + strings.Trim(meta(msg, "key"), `{"id:}`)
}

func TestWhereComesFirst(t *testing.T) {
	c := newChanges().
		add(products, change.Snapshot, "", `1 "live" "1.00" null`).
		add(products, change.Insert, "", `2 "draft" "1.00" null`).
		add(products, change.Update, `2 "draft" "1.00" null`, `2 "draft" "2.00" null`).
		add(products, change.Update, `2 "draft" "2.00" null`, `2 "live" "2.00" null`).
		add(products, change.Update, `2 "live" "2.00" null`, `2 "live" "2.00" "x"`).
		add(products, change.Update, `2 "live" "2.00" "x"`, `2 "live" "3.00" "x"`).
		add(products, change.Update, `2 "live" "3.00" "x"`, `2 "gone" "3.00" "x"`).
		add(products, change.Delete, `2 "gone" "3.00" "x"`, "").
		add(orders, change.Insert, "", `1 "5.00"`).
		add(products, change.Update, `1 "live" "1.00" null`, `7 "live" "1.00" null`)
	c.AddStatement(change.Truncate, change.Name{Database: "shop", Table: "products"}, "TRUNCATE products", nil, 0)
	const rule = `{name: r, tables: [SHOP.products], where: this.STATUS == "live", changed: [Price], columns: [PRICE]`
	for _, start := range []func() *run{c.run, c.readBack} {
		r := start().through(t, filter(rule+"}"))
		require.Equal(t, []string{
			"r snapshot {id:1} >{price:1.00}",
			"r insert {id:2} >{price:2.00}",
			"r update {id:2} {price:2.00}>{price:3.00}",
			"r delete {id:2} {price:3.00}>",
			"r delete {id:1} {price:1.00}>",
			"r insert {id:7} >{price:1.00}",
			"r truncate  >",
		}, describe(r.out, summary(t)))
		require.Equal(t, map[string]int64{"r": 7}, r.counted("sluice_rule_matches_total"))
		require.Equal(t, map[string]int64{"unmatched": 5}, r.counted("sluice_skipped_total"))
		require.Equal(t, []string{"r:s1", "r:i2", "r:i7"}, describe(start().through(t, filter(rule+", ops: [INSERT]}")).out, brief))
	}
}

func TestTheRestOfTheEventAndItsShapeSurvive(t *testing.T) {
	c := newChanges().add(products, change.Update, `1 "draft" "1.00" "x"`, `1 "live" "1.00" "x"`)
	rule := filter(`{where: this.status == "live", exclude_columns: [id, note]}`)
	out := c.run().through(t, rule+","+filter(`{where: this.price == "1"}`)).out
	require.Equal(t, []string{
		`{"op":"insert","database":"shop","table":"products","key":{"id":1},"before":null,"after":{"Status":"live","price":"1.00"},"ts_ms":5,"position":"log:4:0"}`,
	}, describe(out, textOf))
	e, err := message.ReadChange(out[0])
	require.NoError(t, err)
	require.Same(t, products, e.Shape)
	require.True(t, e.HasOwnShape())
	require.Equal(t, fmt.Sprint(firstVersion), meta(out[0], "version"))

	out = given(tombstone, `{ "after": {"id":1, "status":"live", "note":1}, "before": {"id":1, "status":null, "note":1}, "mine":[], "op": "update", "database":"d", "table":"t" }`).through(t, rule).out
	require.Equal(t, []string{`{ "after": {"status":"live"}, "before": null, "mine":[], "op": "insert", "database":"d", "table":"t" }`}, describe(out, textOf))
}

func TestDecimalsAndLargeIntegersCompareExactly(t *testing.T) {
	table := newTable("t", "id", "price:decimal", "cost:decimal", "code:varchar")
	c := newChanges().
		add(table, change.Insert, "", `18446744073709551614 "99999999999999999.01" "100" "9"`).
		add(table, change.Insert, "", `18446744073709551615 "99999999999999999.02" null "10"`)
	for where, want := range map[string]string{
		"this.id == 18446744073709551615":   "5",
		"this.price < 99999999999999999.02": "4",
		"this.price > this.cost":            "4",
		"this.cost.or(0) + 5 == 105":        "4",
		`this.code < "5"`:                   "5",
	} {
		out := c.run().through(t, filter(fmt.Sprintf("{where: %q}", where))).out
		require.Equal(t, []string{"0:i1844674407370955161" + want}, describe(out, brief), where)
	}
}

func TestAColumnThatTheTableLacksIsAnError(t *testing.T) {
	c := newChanges().add(products, change.Insert, "", `1 "live" "1.00" null`)
	for field, value := range map[string]string{
		"where": "this.id == 1 || this.prise > 1", "changed": "[prise]", "columns": "[id, prise]", "exclude_columns": "[prise]",
	} {
		stopped := c.run()
		stopped.input = "on_reject: skip"
		for _, r := range []*run{stopped, c.readBack()} {
			require.ErrorContains(t, r.try(t, filter(fmt.Sprintf("{name: r, %s: %s}", field, value))),
				fmt.Sprintf(`rule r names the column "prise" in %s, and shop.products has only id, Status, price, note`, field))
			require.Empty(t, r.out)
		}
	}
	require.ErrorContains(t, given(`{"a":1}`).try(t, filter("{}")), "not a change event")
	require.ErrorContains(t, c.run().try(t, filter("{where: this.note.length() > 1}")), "rule 0, on shop.products: where failed")
}

func TestPartialRows(t *testing.T) {
	minimal := newChanges().add(products, change.Update, `1 - - -`, `- "live" - -`)
	for _, start := range []func() *run{minimal.run, minimal.readBack} {
		require.ErrorContains(t, start().try(t, filter(`{where: this.status == "live"}`)), `"status", which the source left out`)
		require.ErrorContains(t, start().try(t, filter(`{where: this.exists("note")}`)), "as a whole")
		out := start().through(t, filter("{name: a, changed: [price]}", "{name: b, changed: [status], where: this.id == 1, columns: [note, status]}")).out
		require.Equal(t, []string{"b update {id:1} {}>{Status:live}"}, describe(out, summary(t)))
	}
	require.ErrorContains(t, minimal.run().try(t, filter("{changed: [prise]}")), "has only id, Status, price, note")

	enters := newChanges().add(products, change.Update, `1 "draft" "1.00" -`, `- "live" - -`)
	out := enters.run().through(t, filter(`{where: this.status == "live"}`)).out
	require.Equal(t, []string{"0 insert {id:1} >{id:1,Status:live,price:1.00}"}, describe(out, summary(t)))
}

// calls runs r, and returns what each call of a handler got.
func calls(t *testing.T, r *run, rules ...string) (all []string) {
	r.onCall = func(batch service.MessageBatch) error {
		all = append(all, strings.Join(describe(batch, brief), " "))
		return nil
	}
	r.through(t, filter(rules...))
	return all
}

func TestAMovingRowsDeleteGoesFirst(t *testing.T) {
	r := newChanges().add(products, change.Update, `1 "b" "1" null`, `1 "a" "1" null`).run()
	require.Equal(t, []string{"b:d1", "a:i1"}, calls(t, r,
		`{name: a, where: this.status == "a", processors: [{call: {}}]}`, `{name: b, where: this.status == "b", processors: [{call: {}}]}`))
	require.Equal(t, []string{"b:d1", "a:i1"}, describe(r.out, brief))
	require.Equal(t, []string{"999", "1000"}, describe(r.out, func(msg *service.Message) string { return meta(msg, "version") }))
}

func TestHandlerLevels(t *testing.T) {
	c := newChanges().
		add(products, change.Insert, "", `1 "a" "1" null`).
		add(newTable("visits", "id"), change.Insert, "", `9`).
		add(products, change.Insert, "", `2 "a" "1" null`).
		add(products, change.Delete, `1 "a" "1" null`, "").
		add(orders, change.Delete, `3 "1"`, "").
		add(products, change.Delete, `2 "a" "1" null`, "")
	for level, want := range map[string][]string{
		"batch":     {"r:i1 r:i2 r:d1 r:d3 r:d2"},
		"table":     {"r:i1 r:i2 r:d1", "r:d3", "r:d2"},
		"operation": {"r:i1 r:i2", "r:d1", "r:d3", "r:d2"},
	} {
		require.Equal(t, want, calls(t, c.run(), "{name: r, exclude_tables: [shop.visits], level: "+level+", processors: [{call: {}}]}"))
	}

	r := c.run()
	require.Equal(t, []string{"p:i1 p:i2 p:d1 p:d2", "o:d3"}, calls(t, r,
		"{name: o, tables: [shop.orders], processors: [{call: {}}]}",
		"{name: p, tables: [shop.products], processors: [{call: {}}, {mapping: 'root = if this.key.id == 1 && @op == \"delete\" { deleted() }'}]}",
		"{name: v, tables: [shop.visits]}"))
	require.Equal(t, []string{"p:i1", "v:i9", "p:i2", "o:d3", "p:d2"}, describe(r.out, brief))
}

func TestAHandlersErrorStopsByDefault(t *testing.T) {
	c := newChanges().add(orders, change.Insert, "", `1 "1"`).add(orders, change.Insert, "", `2 "1"`).add(orders, change.Insert, "", `3 "1"`)
	throwing := func(text string) string {
		return filter(fmt.Sprintf(`{name: r, processors: [{mapping: 'root = if this.key.id == 2 { throw(%q) }'}]}`, text))
	}
	r := c.run()
	require.ErrorContains(t, r.try(t, throwing("broken")), "log:4:1 was rejected: rule r")
	require.Equal(t, []string{"r:i1"}, describe(r.out, brief))
	require.Equal(t, []string{"r:i1", "r:i3"}, describe(c.run().through(t, throwing("skip: broken")).out, brief))
}

func TestBadRulesAreRefused(t *testing.T) {
	for rules, cause := range map[string]string{
		"":                                     "list at least one",
		"{ops: [upsert]}":                      "not one of insert, update",
		"{level: row}":                         "not one of batch, table",
		"{tables: [orders]}":                   "not database.table",
		"{columns: [a], exclude_columns: [b]}": "what to keep or what to drop",
		"{where: \"this.a == 'x'\"}":           "double quotes",
	} {
		require.ErrorContains(t, given().try(t, filter(rules)), cause)
	}
}

func TestEachRuleHasItsOwnCopy(t *testing.T) {
	marking := func(name string) string {
		return fmt.Sprintf("{name: %s, processors: [{mutation: \"root.after.%[1]s = 1\\nmeta %[1]s = 1\"}]}", name)
	}
	for _, earlier := range []string{"", "{mutation: root.n = 1},"} {
		r := newChanges().add(orders, change.Insert, "", `1 "1"`).run().through(t, earlier+filter("{name: a}", marking("b"))+", {mapping: root = this.after}")
		require.Equal(t, []string{`{"id":1,"total":"1"}`, `{"b":1,"id":1,"total":"1"}1`},
			describe(r.out, func(msg *service.Message) string { return textOf(msg) + meta(msg, "b") }))
	}
}
