package sinks

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// do makes requests that are written as "METHOD /path body", with NAME for the index.
func (i index) do(t *testing.T, requests ...string) {
	t.Helper()
	for _, request := range requests {
		method, rest, _ := strings.Cut(strings.ReplaceAll(request, "NAME", i.name), " ")
		path, body, _ := strings.Cut(rest, " ")
		i.Do(t, method, path, body)
	}
}

// skippingRejects loads a table into the index, and would skip any reject.
func (i index) skippingRejects(s *shop, settings string) *testbinary.Pipeline {
	return testbinary.New(s.t, `
input:
  mysql_binlog: {dsn: %q, tables: [%s], start_from: snapshot, stop_at_end: true, on_reject: skip}
output:
  search_writer: {url: %q, index: %s, %s}
`, s.server.DSN(), s.table(), i.URL(), i.name, strings.ReplaceAll(settings, "NAME", i.name))
}

// setupFault is something that keeps good rows out of an index.
type setupFault struct {
	name, settings string
	cause          []string
	// fix is in the pipeline's log, and diagnosis in the doctor's, if it can tell.
	fix, diagnosis string
	// cure is empty for a fault that stops the pipeline.
	cure string
}

func (f setupFault) test(t *testing.T, i index) {
	s := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 3)
	i.do(t, f.cause...)
	cure := func() { i.do(t, f.cure) }
	if strings.Contains(f.cure, "_cluster") {
		t.Cleanup(cure)
	}
	pipeline := i.skippingRejects(s, f.settings)
	process := pipeline.Start()
	process.AwaitLog(f.fix)
	if f.diagnosis != "" {
		i.skippingRejects(s, f.settings).Command("doctor", testbinary.ConfigFile).FailsWith(f.diagnosis)
	}
	if f.cure == "" {
		process.FailsWith(f.fix)
	} else {
		cure()
		process.Succeeds()
		require.Len(t, i.documents(t), 3)
	}
	require.NotContains(t, process.Log(), "Skipped")
}

func TestAFaultOfAnIndexIsNoReject(t *testing.T) {
	block := func(name string) setupFault {
		set := `PUT /NAME/_settings {"index.blocks.` + name + `":%v}`
		return setupFault{name, "", []string{"PUT /NAME", fmt.Sprintf(set, true)}, "lift the block", "is blocked", fmt.Sprintf(set, false)}
	}
	const pipeline, nope = `PUT /_ingest/pipeline/NAME {"processors":[]}`, `{"type":"text","analyzer":"nope"}`
	faults := []setupFault{
		block("write"), block("read_only"), block("read_only_allow_delete"),
		{"closed", "", []string{"PUT /NAME", "POST /NAME/_close"}, "open the index", "is closed", "POST /NAME/_open"},
		{
			"alias", "", []string{`PUT /NAME-a {"aliases":{"NAME":{}}}`, `PUT /NAME-b {"aliases":{"NAME":{}}}`},
			"set is_write_index", "has no write index", `PUT /NAME-b/_alias/NAME {"is_write_index":true}`,
		},
		{"pipeline", "pipeline: NAME", nil, "create the ingest pipeline", "create the ingest pipeline", pipeline},
		{"default pipeline", "", []string{`PUT /NAME {"settings":{"default_pipeline":"NAME"}}`}, "create the ingest pipeline", "create the ingest pipeline", pipeline},
		{
			"broken pipeline", "pipeline: NAME", []string{`PUT /_ingest/pipeline/NAME {"processors":[{"trim":{"field":"misspelt"}}]}`},
			"its ingest pipeline", "", pipeline,
		},
		{
			"template", "", []string{`PUT /_template/NAME {"index_patterns":["NAME"],"settings":{"sort.field":"nope"}}`},
			"its template", "", "DELETE /_template/NAME",
		},
		{
			"dynamic template", "", []string{`PUT /NAME {"mappings":{"dynamic_templates":[{"t":{"match":"note","mapping":` + nope + `}}]}}`},
			"dynamic template", "", `PUT /NAME/_mapping {"dynamic_templates":[]}`,
		},
		{
			"total fields", "", []string{`PUT /NAME {"settings":{"mapping.total_fields.limit":2}}`},
			"raise index.mapping.total_fields.limit", "", `PUT /NAME/_settings {"mapping.total_fields.limit":20}`,
		},
		{"strict mapping", "", []string{`PUT /NAME {"mappings":{"dynamic":"strict"}}`}, "add the column", "", `PUT /NAME/_mapping {"dynamic":true}`},

		{
			"data stream", "", []string{`PUT /_index_template/NAME {"index_patterns":["NAME"],"data_stream":{}}`},
			"a data stream cannot", "is a data stream", "",
		},
		{"append-only", "", []string{`PUT /NAME {"settings":{"index.append_only.enabled":true}}`}, "forbids updates", "is append-only", ""},
		{"routing", "", []string{`PUT /NAME {"mappings":{"_routing":{"required":true}}}`}, "set routing", "requires routing", ""},
		{"a column _id", "document: root._id = this.id", nil, "rename the column", "", ""},
	}
	onEachCluster(t, func(t *testing.T, i index) {
		for _, fault := range faults {
			t.Run(fault.name, func(t *testing.T) { fault.test(t, index{i.OpenSearch, i.NewIndexName()}) })
		}
	})
}

// It is not parallel, since these faults would hold up the other tests.
func TestAFaultOfTheClusterIsNoReject(t *testing.T) {
	setting := func(name, value, fix, diagnosis string) setupFault {
		set := `PUT /_cluster/settings {"persistent":{"` + name + `":%s}}`
		return setupFault{name, "", []string{"PUT /NAME-other", fmt.Sprintf(set, value)}, fix, diagnosis, fmt.Sprintf(set, "null")}
	}
	for _, kind := range searchClusters() {
		for _, fault := range []setupFault{
			setting("cluster.max_shards_per_node", "1", "raise cluster.max_shards_per_node", "can create no index"),
			setting("action.auto_create_index", `"+logs-*"`, "create the index", "action.auto_create_index is +logs-*"),
			setting("cluster.blocks.read_only", "true", "lift the block", "the cluster is blocked"),
		} {
			t.Run(kind.String()+"/"+fault.name, func(t *testing.T) {
				node := testserver.SharedSearchCluster(t, kind)[kind.Nodes-1]
				fault.test(t, index{node, node.NewIndexName()})
			})
		}
	}
}

func TestADocumentsOwnFaultIsAReject(t *testing.T) {
	const mapping = `PUT /NAME {"settings":{"mapping.nested_objects.limit":1},"mappings":{"properties":{
"long":{"type":"long"},"date":{"type":"date"},"point":{"type":"geo_point"},"object":{"type":"object"},"text":{"type":"text"},
"keyword":{"type":"keyword"},"unindexed":{"type":"keyword","index":false},"completion":{"type":"completion"},
"nested":{"type":"nested"},"strict":{"type":"object","dynamic":"strict"}}}}`
	const pipeline = `PUT /_ingest/pipeline/NAME {"processors":[
{"convert":{"field":"toInt","type":"integer","ignore_missing":true}},
{"convert":{"field":"toBool","type":"boolean","ignore_missing":true}},
{"trim":{"field":"trim","if":"ctx.containsKey('trim')"}},
{"grok":{"field":"grok","patterns":["%{INT:n}"],"ignore_missing":true}},
{"dissect":{"field":"dissect","pattern":"%{a}-%{b}","ignore_missing":true}},
{"date":{"field":"toDate","formats":["ISO8601"],"if":"ctx.containsKey('toDate')"}}]}`
	immense := strings.Repeat("x", 40_000)
	bad := map[string][]string{
		"": {
			`{"long":"x"}`, `{"long":18446744073709551615}`, `{"date":"0000-00-00"}`, `{"point":"zz,1"}`, `{"object":1}`, `{"text":{"a":1}}`, `{"text.a":1}`,
			`{"keyword":"` + immense + `"}`, `{"unindexed":"` + immense + `"}`, `{"completion":"a\u0000b"}`, `{"nested":[{},{},{}]}`, `{"strict":{"a":1}}`,
			`{"mixed":[1,"x"]}`, `{"mixed":[1,{"a":1}]}`, `{"json":{"":1}}`, `{"json":{" ":1}}`, `{"json":{".":1}}`, `{"json":{"a..b":1}}`, `{"json":{"a":1,"a":2}}`,
			strings.Repeat(`{"deep":`, 30) + "1" + strings.Repeat("}", 30), `{"json":` + strings.Repeat("1", 2000) + `}`,
			`{"long":"Limit of total fields"}`,
		},
		"pipeline: NAME": {`{"toInt":"x"}`, `{"toBool":"x"}`, `{"trim":null}`, `{"trim":1}`, `{"grok":"x"}`, `{"dissect":"x"}`, `{"toDate":"x"}`},
	}
	onEachCluster(t, func(t *testing.T, on index) {
		for settings, documents := range bad {
			s, i := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 1), index{on.OpenSearch, on.NewIndexName()}
			i.do(t, mapping, pipeline)
			s.session.Exec(t, "ALTER TABLE items MODIFY note TEXT", `UPDATE items SET note = '{"long":1}'`)
			for n, document := range documents {
				s.session.Exec(t, fmt.Sprintf("INSERT INTO items VALUES (%d, 0, X'%x')", -n, document))
			}
			process := i.skippingRejects(s, "document: root = this.note, "+settings).Start()
			process.Await("the end", process.Exited)
			require.Equal(t, len(documents), strings.Count(process.Succeeds().Log(), "Skipped the message"))
			require.Equal(t, map[string]string{"1": `{"long":1}`}, i.documents(t))
		}
	})
}

func TestDoctorPassesAnAliasThatKeepsBlockedIndexes(t *testing.T) {
	onEachCluster(t, func(t *testing.T, i index) {
		i.do(t, `PUT /NAME-old {"aliases":{"NAME":{}},"settings":{"index.blocks.write":true}}`, `PUT /NAME-new {"aliases":{"NAME":{"is_write_index":true}}}`)
		pipeline := testbinary.New(t, "input: {stdin: {}}\noutput: {search_writer: {url: %q, index: %s}}", i.URL(), i.name)
		pipeline.Command("doctor", testbinary.ConfigFile).Succeeds()
		i.Do(t, http.MethodPut, "/"+i.name+"-new/_settings", `{"index.blocks.write":true}`)
		pipeline.Command("doctor", testbinary.ConfigFile).FailsWith(i.name + "-new is blocked")
	})
}
