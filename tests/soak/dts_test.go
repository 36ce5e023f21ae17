package soak_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testdts"
)

var (
	dtsFields     = []testdts.Field{{Name: "id", Type: 3}, {Name: "n", Type: 3}, {Name: "note", Type: 253}}
	dtsOperations = map[string]testdts.Operation{"insert": testdts.Insert, "update": testdts.Update, "delete": testdts.Delete}
)

func dtsImage(r *row) []testdts.Value {
	if r == nil {
		return nil
	}
	return []testdts.Value{testdts.Int(r.ID), testdts.Int(r.N), testdts.Text(r.Note)}
}

// dtsSecond is a clock by which many transactions share a second, and some span several.
func dtsSecond(n int) int64 { return 1718000000 + int64(n/100) }

func dtsRecords(changes []change) []testdts.Record {
	if c := changes[0]; c.sql != "" {
		return []testdts.Record{{Op: testdts.DDL, Seconds: dtsSecond(c.n), Object: "shop.orders", SQL: c.sql}}
	}
	records := []testdts.Record{{Op: testdts.Begin, Seconds: dtsSecond(changes[0].n)}}
	for _, c := range asLogged(changes) {
		records = append(records, testdts.Record{
			Op: dtsOperations[c.op()], Seconds: dtsSecond(c.n), Object: "shop.orders", Key: []string{"id"},
			Fields: dtsFields, Before: dtsImage(c.before), After: dtsImage(c.after),
		})
	}
	return append(records, testdts.Record{Op: testdts.Commit, Seconds: records[len(records)-1].Seconds})
}

func dtsSource(t *testing.T, random *rand.Rand) source {
	server := testdts.Start(t)
	p := startProxy(t, server.Addr)
	server.Switch(server.NewDStoreAt(p.address(t)))
	var written [][]change
	fill := func(store *testdts.DStore, transactions ...[]change) {
		var records []testdts.Record
		for _, changes := range transactions {
			records = append(records, dtsRecords(changes)...)
			// Each store has heartbeats of its own, and so other offsets.
			heartbeat := testdts.Record{Op: testdts.Heartbeat, Seconds: records[len(records)-1].Seconds}
			records = append(records, slices.Repeat([]testdts.Record{heartbeat}, random.IntN(3))...)
		}
		store.Append(records...)
	}
	restarts := 0
	return source{
		input: "aliyun_dts", partitions: 1, proxies: []proxy{p}, usesDisk: true,
		fields: fmt.Sprintf("%s, checkpoint_period: 200ms", strings.Replace(server.Fields(), server.Addr, p.Addr, 1)),
		write: func(changes []change) {
			written = append(written, changes)
			fill(server.DStore, changes)
		},
		restart: func() {
			restarts++
			if restarts%2 == 1 {
				next := server.NewDStoreAt(p.address(t))
				fill(next, written...)
				server.Switch(next)
			}
		},
	}
}
