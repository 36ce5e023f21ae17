package soak_test

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

var gtidFlags = []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}

// decoy is always rolled back.
const decoy = "INSERT INTO orders (id, n, note) VALUES (-1, -1, 'undone');"

type database struct {
	t        *testing.T
	random   *rand.Rand
	server   *testserver.MySQL
	writer   *sql.DB
	restarts int
}

func mysqlSource(flavor testserver.Flavor, flags ...string) sourceStarter {
	return func(t *testing.T, random *rand.Rand) source {
		d := &database{t: t, random: random, server: testserver.StartMySQL(t, flavor, flags...)}
		d.server.Exec(t, "", "CREATE DATABASE shop", "CREATE TABLE shop.orders (id INT PRIMARY KEY, n INT, note VARCHAR(80), pad TEXT)")
		var err error
		d.writer, err = sql.Open("mysql", d.server.AdminDSN("shop")+"&multiStatements=true")
		require.NoError(t, err)
		d.writer.SetMaxOpenConns(1)
		t.Cleanup(func() { _ = d.writer.Close() })
		p := startProxy(t, d.server.Addr)
		return source{
			input: "mysql_binlog", partitions: 1, proxies: []proxy{p}, usesDisk: true,
			fields: fmt.Sprintf("dsn: %q, tables: [shop.orders], timeout: 3s, start_from: %q", testserver.ReaderDSN(p.Addr), d.server.Position(t)),
			write:  d.write, restart: d.restart, rows: d.rows,
		}
	}
}

// withSnapshot reads slowly, so that most faults meet a snapshot under way.
func withSnapshot(start sourceStarter) sourceStarter {
	return func(t *testing.T, random *rand.Rand) source {
		s := start(t, random)
		s.fields, _, _ = strings.Cut(s.fields, "start_from")
		s.fields += "start_from: snapshot, snapshot: {max_chunk_rows: 40, max_rows_per_second: 500}"
		s.snapshots = true
		return s
	}
}

func (d *database) exec(statements string) {
	_, err := d.writer.Exec(statements)
	require.NoError(d.t, err, "%.300s", statements)
}

func (d *database) write(changes []change) {
	if changes[0].sql != "" {
		d.exec(changes[0].sql)
		return
	}
	body := statementsOf(changes)
	switch choice := d.random.IntN(200); {
	case choice == 0:
		d.exec("FLUSH BINARY LOGS")
	case choice < 6:
		d.exec("XA START 'x';" + decoy + "XA END 'x'; XA PREPARE 'x'; XA ROLLBACK 'x'")
	case choice < 10:
		body += "SAVEPOINT s;" + decoy + "ROLLBACK TO s;"
	case choice < 16:
		d.exec("XA START 'x';" + body + "XA END 'x'; XA PREPARE 'x'")
		time.Sleep(time.Duration(d.random.IntN(500)) * time.Millisecond) // for a checkpoint to fall in between
		d.exec("XA COMMIT 'x'")
		return
	}
	d.exec("BEGIN;" + body + "COMMIT")
}

// statementsOf joins neighbouring writes, so that events have several rows.
func statementsOf(changes []change) string {
	padding := 0
	if size := len(changes); size == bulkChanges || size == bulkChanges+1 {
		padding = 6000 // past what a transaction may take in memory
	}
	var text strings.Builder
	for i := 0; i < len(changes); i++ {
		switch c := changes[i]; {
		case c.moves:
			i++
			to := changes[i].after
			fmt.Fprintf(&text, "UPDATE orders SET id = %d, n = %d, note = '%s' WHERE id = %d;", to.ID, to.N, to.Note, c.id())
		case c.after == nil:
			fmt.Fprintf(&text, "DELETE FROM orders WHERE id = %d;", c.id())
		default:
			text.WriteString("INSERT INTO orders (id, n, note, pad) VALUES ")
			for ; ; i++ {
				r := changes[i].after
				fmt.Fprintf(&text, "(%d, %d, '%s', REPEAT('p', %d))", r.ID, r.N, r.Note, padding)
				if i+1 == len(changes) || changes[i+1].after == nil {
					break
				}
				text.WriteString(",")
			}
			text.WriteString(" ON DUPLICATE KEY UPDATE n = VALUES(n), note = VALUES(note), pad = VALUES(pad);")
		}
	}
	return text.String()
}

func (d *database) restart() {
	d.restarts++
	if d.restarts%2 == 1 {
		d.server.Kill()
	} else {
		d.server.Stop()
	}
	d.server.Start(d.t)
}

func (d *database) rows() map[int]*row {
	rows := map[int]*row{}
	for _, values := range d.server.Query(d.t, "SELECT id, n, note FROM shop.orders") {
		id, _ := strconv.Atoi(values[0])
		n, _ := strconv.Atoi(values[1])
		rows[id] = &row{id, n, values[2]}
	}
	return rows
}
