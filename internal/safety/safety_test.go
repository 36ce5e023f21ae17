package safety_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	_ "github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
)

type speed int

const (
	full speed = iota
	inRuns
	oneAtATime
)

func TestWhatGetsFullBatches(t *testing.T) {
	const (
		call     = "{http: {url: 'http://a'}}"
		callOnce = "{archive: {format: lines}}, " + call
		byTable  = `{switch: {cases: [{check: '@table == "a"', output: %s}, {output: %s}]}}`
		fanOut   = "{broker: {outputs: [%s, %s]}}"
	)
	rules := func(first, second string) string {
		return fmt.Sprintf("{change_filter: {rules: [{processors: [%s]}, {processors: [%s]}]}}", first, second)
	}
	redis := func(key string) string { return fmt.Sprintf("{redis_writer: {key: '%s${! this.key.id }'}}", key) }
	for _, c := range []struct {
		processors, output string
		want               speed
	}{
		{"{mapping: root = this}, {http_handle: {}}", "{line_protocol: {}}", full},
		{rules(call+", "+call, callOnce), "{stdout: {}}", full},
		{rules(callOnce+", "+call, call), "{stdout: {}}", oneAtATime},
		{call, "{kafka_producer: {}}", full},
		{callOnce, "{http_client: {url: 'http://b/${! @table }'}}", full},
		{call, "{search_writer: {url: 'https://A:443'}}", oneAtATime},
		{call, "{http_client: {url: 'http://${! @host }/'}}", oneAtATime},
		{"{http: {url: 'http://localhost:81'}}", "{http_client: {url: 'http://127.0.0.1:81/x'}}", oneAtATime},
		{"", fmt.Sprintf(byTable, "{http_client: {url: 'http://a'}}", "{http_client: {url: 'http://b'}}"), inRuns},
		{"{command: {name: x}}", "{file: {path: x}}", oneAtATime},
		{"{cache: {resource: a, operator: get, key: k}}, {cache: {resource: a, operator: get, key: k}}", "{drop: {}}", full},
		{"{cache: {resource: a, operator: get, key: k}}", "{cache: {target: b, key: k}}", oneAtATime},
		{"{switch: [{processors: [{archive: {format: lines}}]}]}", "{drop: {}}", oneAtATime},
		{"{select_parts: {parts: [0]}}", "{drop: {}}", oneAtATime},
		{"{for_each: [{select_parts: {parts: [0]}}]}", "{drop: {}}", full},
		{"", fmt.Sprintf(byTable, redis("a:"), redis("b:")), full},
		{"", fmt.Sprintf(byTable, redis("a:"), redis("")), inRuns},
		{"", fmt.Sprintf(byTable, "{kafka_producer: {topic: a}}", "{kafka_producer: {topic: ab}}"), full},
		{"", fmt.Sprintf(byTable, "{file: {path: a}}", "{file: {path: ./a}}"), inRuns},
		{"", fmt.Sprintf(fanOut, redis(""), redis("")), full},
		{"", fmt.Sprintf(fanOut, redis(""), "{resource: filtered}"), oneAtATime},
		{"", fmt.Sprintf(fanOut, "{inproc: a}", "{inproc: b}"), oneAtATime},
		{"", "{switch: {cases: [{check: 'counter() % 2 == 0', output: {stdout: {}}}, {output: {stdout: {}}}]}}", oneAtATime},
		{"{resource: loop}", "{drop: {}}", full},
	} {
		config := fmt.Sprintf(`input: {mysql_binlog: {}}
pipeline: {processors: [%s]}
output: %s
processor_resources: [{label: loop, switch: [{check: this.more, processors: [{resource: loop}]}]}]
output_resources: [{label: filtered, redis_writer: {key: a}, processors: [{mapping: root = deleted()}]}]`, c.processors, c.output)
		plan := gate.PlanOf(engine.ComponentsOf([]byte(config)))
		require.True(t, plan.IsStrict(), config)
		require.NoError(t, plan.Err(), config)
		require.Equal(t, c.want == oneAtATime, plan.OneAtATime, config)
		require.Equal(t, c.want == full, len(plan.Slowdowns) == 0, config)
	}
}
