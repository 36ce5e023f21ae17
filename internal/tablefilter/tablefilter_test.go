package tablefilter

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMatch(t *testing.T) {
	for _, c := range []struct{ include, exclude, matches, misses string }{
		{"", "", "shop.orders shop.", "mysql.user SYS.x mysql."},
		{"*.*", "", "shop.orders", "mysql.user"},
		{"mysql.user", "", "mysql.user", "mysql.db shop.user"},
		{"shop.*", "shop.tmp_*", "shop.orders SHOP.Orders shop.", "shop.tmp_1 shop2.orders shopXorders."},
		{"`shop`.`orders`", "", "shop.orders shop.", "shop.orders2 other."},
		{"", "logs.*", "shop.a", "logs.a logs."},
		{`/^shard_\d+\.orders$/`, "", "shard_12.orders", "shard_x.orders shard_1.orders2"},
	} {
		include, err := Compile(strings.Fields(c.include))
		require.NoError(t, err)
		exclude, err := Compile(strings.Fields(c.exclude))
		require.NoError(t, err)
		for names, want := range map[string]bool{c.matches: true, c.misses: false} {
			for name := range strings.FieldsSeq(names) {
				database, table, _ := strings.Cut(name, ".")
				require.Equal(t, want, Filter{include, exclude}.Match(database, table), "%s in %+v", name, c)
			}
		}
	}
}

func TestPatternMayNameTheSchema(t *testing.T) {
	include, err := Compile([]string{"db.public.orders"})
	require.NoError(t, err)
	require.True(t, Filter{Include: include}.MatchInSchema("db", "public", "orders"))
	require.False(t, Filter{Include: include}.MatchInSchema("db", "audit", "orders"))
}

func TestBadPatternsNameTheFix(t *testing.T) {
	for pattern, fix := range map[string]string{
		"orders": "*.orders", `shop\..*`: "between slashes", "a.b,a.c": "its own entry", "/(/": "missing closing",
	} {
		_, err := Compile([]string{pattern})
		require.ErrorContains(t, err, fix)
	}
}
