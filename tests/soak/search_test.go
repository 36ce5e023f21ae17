package soak_test

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func searchSink(t *testing.T, c *checker, random *rand.Rand) sink {
	server := testserver.SharedOpenSearch(t)
	index := server.NewIndexName()
	server.Do(t, http.MethodPut, "/"+index,
		`{"settings":{"number_of_replicas":0,"refresh_interval":-1,"translog.durability":"async"},"mappings":{"dynamic":false}}`)
	f := &front{checker: c, behind: passTo(t, server.URL()), writePath: "/_bulk", eventsOf: bulkEvents}
	s := f.start(t, random, "search_writer: {url: %q, index: "+index+"}")
	s.isOwn, s.rows = true, func() map[int]*row {
		rows := map[int]*row{}
		for id, document := range server.Documents(t, index) {
			number, _ := strconv.Atoi(id)
			rows[number] = parseRow(document)
		}
		return rows
	}
	return s
}

// bulkEvents leaves out the actions that the server refused, as it does an old version.
func bulkEvents(request, reply []byte) (events []event) {
	lines, items := strings.Split(strings.TrimSpace(string(request)), "\n"), gjson.GetBytes(reply, "items").Array()
	for i := 0; len(lines) > 0; i++ {
		e := event{Op: unset, Before: &row{ID: int(gjson.Get(lines[0], "delete._id").Int())}}
		if !gjson.Get(lines[0], "delete").Exists() {
			e, lines = event{Op: set, After: parseRow(lines[1])}, lines[1:]
		}
		lines = lines[1:]
		if i >= len(items) || !items[i].Get("*.error").Exists() {
			events = append(events, e)
		}
	}
	return events
}
