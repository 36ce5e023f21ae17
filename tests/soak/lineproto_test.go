package soak_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/internal/point"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// toPoint gives each key one series and time, so that the last write wins.
const toPoint = `let row = this.after.or(this.before)
root = if $row == null { deleted() } else {
  {"measurement": "orders", "tags": {"id": $row.id.string()}, "fields": {"n": $row.n, "note": $row.note, "op": this.op}, "time": 1700000000}
}`

func lineProtocolSink(t *testing.T, c *checker, random *rand.Rand) sink {
	server := testserver.StartInfluxDB(t)
	server.Query(t, "", "CREATE DATABASE soak")
	f := &front{checker: c, behind: passTo(t, server.URL), writePath: "/write", eventsOf: func(request, _ []byte) (events []event) {
		assert.NoError(t, point.EachLine(string(request), point.TimeFormat{Unit: time.Nanosecond}, func(p *point.Point) error {
			values := map[string]string{}
			for _, field := range p.Fields {
				values[field.Key] = field.Text
			}
			events = append(events, pointEvent(p.Tags[0].Value, values["n"], values["note"], values["op"]))
			return nil
		}))
		return events
	}}
	s := f.start(t, random, "line_protocol: {target: influxdb_v1, url: %q, database: soak}")
	s.isOwn, s.mapping, s.rows = true, toPoint, func() map[int]*row {
		rows := map[int]*row{}
		for _, series := range server.Query(t, "soak", "SELECT id, n, note, op FROM orders") {
			for _, v := range series.Values {
				if e := pointEvent(fmt.Sprint(v[1]), fmt.Sprint(v[2]), fmt.Sprint(v[3]), fmt.Sprint(v[4])); e.After != nil {
					rows[e.After.ID] = e.After
				}
			}
		}
		return rows
	}
	return s
}

func pointEvent(id, n, note, op string) event {
	r := &row{Note: note}
	r.ID, _ = strconv.Atoi(id)
	r.N, _ = strconv.Atoi(n)
	if op == "delete" {
		return event{Op: op, Before: r}
	}
	return event{Op: set, After: r}
}
