// Package sinks tests redis_writer and search_writer through the binary, against
// real servers.
package sinks

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testfeed"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testbench.Peers{}.Serve()
	testfeed.Install()
	code := m.Run()
	testserver.StopShared()
	testserver.StopSharedOpenSearch()
	os.Exit(code)
}

// index is a name on the shared node.
type index struct {
	*testserver.OpenSearch
	name string
}

func newIndex(t *testing.T) index {
	server := testserver.SharedOpenSearch(t)
	return index{server, server.NewIndexName()}
}

// searchClusters has each release, on one node or on two. The long tests have all four.
func searchClusters() []testserver.SearchCluster {
	clusters := []testserver.SearchCluster{{Release: testserver.OpenSearch2, Nodes: 1}, {Release: testserver.OpenSearch3, Nodes: 2}}
	if os.Getenv("SLUICE_LONG") != "" {
		clusters = append(clusters, testserver.SearchCluster{Release: testserver.OpenSearch2, Nodes: 2}, testserver.SearchCluster{Release: testserver.OpenSearch3, Nodes: 1})
	}
	return clusters
}

// onEachCluster gives the test a name on the last node. Where there are two, the
// cluster manager's answers cross the transport to reach it.
func onEachCluster(t *testing.T, test func(*testing.T, index)) {
	t.Parallel()
	for _, kind := range searchClusters() {
		t.Run(kind.String(), func(t *testing.T) {
			t.Parallel()
			node := testserver.SharedSearchCluster(t, kind)[kind.Nodes-1]
			test(t, index{node, node.NewIndexName()})
		})
	}
}

func (i index) documents(t *testing.T) map[string]string { return i.Documents(t, i.name) }

// rows maps a row's id to its values, in column order and joined by tabs. It is
// what a table and its copies are compared as.
type rows map[string]string

// join drops a last NULL, since adding a column changes no row that is copied already.
func join(values []string) string { return strings.TrimSuffix(strings.Join(values, "\t"), "\tNULL") }

func tableRows(t *testing.T, server *testserver.MySQL, table string) rows {
	found := rows{}
	for _, row := range server.Query(t, "SELECT * FROM "+table) {
		found[row[0]] = join(row)
	}
	return found
}

func jsonRows(documents map[string]string) rows {
	found := rows{}
	for id, document := range documents {
		var values []string
		gjson.Parse(document).ForEach(func(_, value gjson.Result) bool {
			values = append(values, value.String())
			if value.Type == gjson.Null {
				values[len(values)-1] = "NULL"
			}
			return true
		})
		found[id] = join(values)
	}
	return found
}

// cached returns the strings whose keys start with prefix, by the rest of the key.
func cached(tb testing.TB, server *testserver.Redis, prefix string) map[string]string {
	found := map[string]string{}
	keys, err := server.Client.Keys(tb.Context(), prefix+"*").Result()
	require.NoError(tb, err)
	for batch := range slices.Chunk(keys, 1000) {
		values, err := server.Client.MGet(tb.Context(), batch...).Result()
		require.NoError(tb, err)
		for i, value := range values {
			if text, ok := value.(string); ok {
				found[strings.TrimPrefix(batch[i], prefix)] = text
			}
		}
	}
	return found
}

// versioned gives a change the metadata `version`, in fromEvents.
func versioned(version int64, event string) string {
	return fmt.Sprintf(`{"version":%d,%s`, version, event[1:])
}

// fromEvents runs search_writer on changes that no database made, as one batch.
func fromEvents(t *testing.T, url, settings string, events ...string) *testbinary.Pipeline {
	list, err := json.Marshal(events)
	require.NoError(t, err)
	mapping, err := json.Marshal("root = " + string(list))
	require.NoError(t, err)
	return testbinary.New(t, `
input:
  generate: {count: 1, interval: "", mapping: %s}
  processors:
    - unarchive: {format: json_array}
    - mapping: |
        root = this
        meta version = this.parse_json(use_number: true).version | deleted()
output:
  search_writer: {url: %q, %s}
`, mapping, url, settings)
}
