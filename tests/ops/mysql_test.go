package ops_test

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// shop is a database with the one table that sink understands.
type shop struct {
	*testserver.MySQL
	t    *testing.T
	name string
}

func newShop(t *testing.T, server *testserver.MySQL) shop {
	s := shop{MySQL: server, t: t, name: server.NewDatabase(t)}
	s.Exec(t, s.name, "CREATE TABLE counters (id INT PRIMARY KEY, n INT)")
	return s
}

func sharedShop(t *testing.T) shop { return newShop(t, testserver.SharedMySQL(t, testserver.MariaDB)) }

func (s shop) insert(id int) {
	s.Exec(s.t, s.name, fmt.Sprintf("INSERT INTO counters VALUES (%d, 1)", id))
}

func (s shop) input(fields string) string { return s.inputAt(s.DSN(), fields) }

func (s shop) inputAt(dsn, fields string) string {
	return fmt.Sprintf("input: {mysql_binlog: {dsn: %q, tables: [%s.counters], %s}}\n", dsn, s.name, fields)
}

func redisCache(address, fields string) string {
	return fmt.Sprintf("\ncache_resources: [{label: positions, redis_checkpoint: {url: \"redis://%s\", %s}}]\n", address, fields)
}
