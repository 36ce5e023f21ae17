package sqlcopy_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
)

func TestTheExample(t *testing.T) {
	t.Parallel()
	r := newRig(t, testcopy.Shared(t, testcopy.Postgres))
	r.database = "shop"
	r.source.Exec(t, "", "CREATE DATABASE shop")
	r.exec("CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(9,2))", "CREATE TABLE empty_yet (id INT PRIMARY KEY)", "INSERT INTO orders VALUES (1, 10.5)")
	r.pipeline.Configure("%s", testbinary.Example(t, "sql_copy.yaml"))
	r.pipeline.Env = []string{"MYSQL_DSN=" + r.source.DSN(), "TARGET_DSN=" + r.target.DSN()}
	r.pipeline.Command("doctor", testbinary.ConfigFile).Succeeds()
	process := r.pipeline.Start()
	r.awaitEqual(process)
	r.exec("ALTER TABLE orders ADD status VARCHAR(9) DEFAULT 'new'", "INSERT INTO orders VALUES (2, 1, 'paid')")
	r.awaitEqual(process)
	process.Stop()
}
