package safety_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/safety"
)

func TestWhichSinksMayGetSeveralLanes(t *testing.T) {
	const rewrite = "{mapping: root = this.after}"
	redis := func(key string) string { return fmt.Sprintf("{redis_writer: {mode: set, key: 'k:%s'}}", key) }
	id, both := []string{"id"}, []string{"shop", "id"}
	for _, c := range []struct {
		processors, output string
		key                []string
		fits               bool
	}{
		{"", "{stdout: {}}", nil, true},
		{rewrite, "{http_client: {url: 'http://a/${! @table }'}}", id, true},
		{"", "{http_client: {url: 'http://a/${! this.after.id.or(this.before.id).string() }'}}", id, true},
		{"", "{http_client: {url: 'http://a/${! this.after.id.or(this.before.n) }'}}", id, false},
		{"", "{http_client: {url: 'http://a/${! this.after.email }'}}", id, false},
		{"{http: {url: 'http://a/${! this.after.email }', verb: GET}}", "{drop: {}}", id, true},
		{"", redis("${! this.key.id }"), id, true},
		{"", redis(`${! json("key.id") | "" }`), id, true},
		{"", redis("${! this.key.id % 10 }"), id, false},
		{"", redis("${! this.key.id }"), both, false},
		{"", redis("${! this.key.id }"), nil, false},
		{"", redis("${! this.key.shop }:${! this.key.id }"), both, true},
		{"", redis("${! this.key.shop }${! this.key.id }"), both, false},
		{rewrite, redis("${! this.key.id }"), id, false},
		{rewrite, redis("${! this.id }"), id, true},
		{rewrite, redis("${! @key.parse_json().id }"), id, true},
		{"{switch: [{check: this.a, processors: [" + rewrite + "]}]}", redis("${! this.id }"), id, false},
		{"{switch: [{check: this.a, processors: [{mapping: meta a = 1}]}]}", redis("${! this.key.id }"), id, true},
		{"{mapping: meta id = this.key.id}, {jq: {query: .after}}", redis("${! @id }"), id, true},
		{"{mapping: meta id = this.key.id}, {branch: {result_map: meta id = 1}}", redis("${! @id }"), id, false},
		{rewrite, redis("${! @key }"), both, true},
		{"{mapping: meta key = this.after.email}", "{kafka_producer: {topic: t}}", id, false},
		{"", "{kafka_producer: {topic: t}}", both, true},
		{"", "{kafka_producer: {topic: t, key: '${! this.after.customer }'}}", id, false},
		{"", "{search_writer: {index: i}}", both, true},
		{"", "{search_writer: {index: i, id: '${! this.after.sku }'}}", id, false},
		{"", "{redis_writer: {key: 'user:${! this.after.user }'}}", id, true},
		{"", "{broker: {outputs: [{drop: {}}, {resource: by_email}]}}", id, false},
		{"{change_filter: {rules: [{processors: [{cache: {resource: c, operator: set, key: last}}]}]}}", "{drop: {}}", id, false},
		{"", "{line_protocol: {}}", id, false},
		{"", "{inproc: elsewhere}", id, false},
	} {
		config := fmt.Sprintf(`input: {mysql_binlog: {lanes: 8}}
pipeline: {processors: [%s]}
output: %s
output_resources: [{label: by_email, cache: {target: c, key: '${! this.after.email }'}}]`, c.processors, c.output)
		keys := gate.PlanOf(engine.ComponentsOf([]byte(config))).Keys
		isMisfit := func(key safety.StoreKey) bool { return !key.FitsRows(c.key) }
		require.Equal(t, c.fits, !slices.ContainsFunc(keys, isMisfit), config)
	}
}
