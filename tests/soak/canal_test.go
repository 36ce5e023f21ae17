package soak_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

var canalTable = testcanal.Table{Database: "shop", Name: "orders", Columns: []testcanal.Column{
	{Name: "id", Type: "int", Key: true}, {Name: "n", Type: "int"}, {Name: "note", Type: "varchar(80)"},
}}

var canalStatements = map[string]canalpb.EventType{"ddl": canalpb.EventType_ALTER, "truncate": canalpb.EventType_TRUNCATE}

func canalSource(t *testing.T, random *rand.Rand) source {
	return canalSourceOn(t, testcanal.Versions[random.IntN(len(testcanal.Versions))].Start(t))
}

func canalSourceOn(t *testing.T, server *testcanal.Server) source {
	log, p := testcanal.NewLog(), startProxy(t, server.Addr)
	image := func(r *row) testcanal.Row { return testcanal.Row{strconv.Itoa(r.ID), strconv.Itoa(r.N), r.Note} }
	return source{
		input: "canal_server", partitions: 1, proxies: []proxy{p},
		// Small batches end inside transactions.
		fields: fmt.Sprintf("addresses: [%q], destination: %s, batch_size: 4, network_timeout: 3s", p.Addr, testcanal.Destination),
		write: func(changes []change) {
			if c := changes[0]; c.sql != "" {
				server.Append(log.Statement(canalTable, canalStatements[c.op()], c.sql))
				return
			}
			entries := [][]byte{log.Begin("")}
			for _, c := range asLogged(changes) {
				switch c.op() {
				case "insert":
					entries = append(entries, log.Insert(canalTable, image(c.after)))
				case "update":
					entries = append(entries, log.Update(canalTable, image(c.before), image(c.after)))
				default:
					entries = append(entries, log.Delete(canalTable, image(c.before)))
				}
			}
			server.Append(append(entries, log.End(""))...)
		},
		restart: func() {
			server.Cut()
			server.Restart()
		},
	}
}
