package pipelines_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// generator writes a random config. Whatever it chooses, each sink should get every
// change as it is, but for the poison rows.
type generator struct {
	*rand.Rand
	server   *server
	redisURL string
	// names counts the labels and the sinks made so far.
	names     int
	resources map[string][]string
	sinks     []sink
	// poisonAtSinks has each output fail the poison rows by itself.
	poisonAtSinks bool
	// isRefused is set once it has used something that cannot be made right.
	isRefused bool
}

type sink struct{ kind, name string }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func pickKey[T any](g *generator, choices map[string]T) T {
	return choices[pick(g, slices.Sorted(maps.Keys(choices))...)]
}

func (g *generator) name() string {
	g.names++
	return "n" + strconv.Itoa(g.names)
}

// resource adds a component, which is in braces, and returns its label.
func (g *generator) resource(kind, component string) string {
	label := g.name()
	g.resources[kind] = append(g.resources[kind], "{label: "+label+", "+component[1:])
	return label
}

func (g *generator) resourceSections() (text string) {
	for _, kind := range slices.Sorted(maps.Keys(g.resources)) {
		text += kind + "_resources: " + list(g.resources[kind]...) + "\n"
	}
	return text
}

func list(items ...string) string {
	return "[" + strings.Join(slices.DeleteFunc(slices.Clone(items), func(item string) bool { return item == "" }), ", ") + "]"
}

func mapping(text string) string { return fmt.Sprintf("{mapping: %q}", text) }

func (g *generator) check() string {
	return strconv.Quote(pick(g, `this.op == "delete"`, `this.key.id % 2 == 0`, `table == "users" && op == "insert"`, `this.after.n.or(0) % 3 == 0`, `batch_index() % 2 == 0`))
}

// leaves are one or more processors that together leave a message as it is.
var leaves = map[string]func(*generator) string{
	"benchmark":    is("{benchmark: {interval: 0s}}"),
	"bloblang":     is("{bloblang: root = this}"),
	"bounds_check": is("{bounds_check: {max_parts: 3}}"),
	"command":      is("{command: {name: cat}}"),
	"compress":     is("{compress: {algorithm: snappy}}, {decompress: {algorithm: snappy}}"),
	"crash":        is(`{switch: [{check: 'this.op == "none"', processors: [{crash: never}]}]}`),
	"grok":         is(`{branch: {request_map: root = this.op, processors: [{grok: {expressions: ["%{WORD:op}"]}}]}}`),
	"insert_part":  is("{insert_part: {content: extra}}, " + mapping(`root = if content() == "extra" { deleted() }`)),
	"jmespath":     is(`{jmespath: {query: "@"}}`),
	"jq":           is("{jq: {query: .}}"),
	"json_schema":  is(`{json_schema: {schema: '{"required": ["op"]}'}}`),
	"log":          is("{log: {level: DEBUG, message: seen}}"),
	"mapping":      is("{mapping: root = this}"),
	"metric":       is("{metric: {type: counter, name: seen}}"),
	"mutation":     is("{mutation: root.seen = true}"),
	"noop":         is("{noop: {}}"),
	"parse_log":    is(`{branch: {request_map: 'root = "<42>4 2049-10-11T22:14:15.003Z host app - - - hi"', processors: [{parse_log: {format: syslog_rfc5424}}]}}`),
	"select_parts": is("{select_parts: {parts: [0]}}"),
	"sleep":        is("{sleep: {duration: 1us}}"),
	"subprocess":   is("{subprocess: {name: cat}}"),
	"backwards":    is("{backwards: {}}"),

	"sync_response": is("{sync_response: {}}"),
	"catch":         is("{catch: [" + mapping(`root = throw("again: " + error())`) + "]}"),
	"archive": func(g *generator) string {
		return fmt.Sprintf("{archive: {format: %s}}, {unarchive: {format: %[1]s}}", pick(g, "lines", "json_array"))
	},
	"split": func(g *generator) string { return fmt.Sprintf("{split: {size: %d}}", 1+g.IntN(4)) },
	"group_by_value": func(g *generator) string {
		return fmt.Sprintf("{group_by_value: {value: '${! this.%s }'}}", pick(g, "op", "key.id"))
	},
	"http": func(g *generator) string {
		return fmt.Sprintf("{http: {url: %q, verb: POST, retries: 0, parallel: %v}}", g.server.URL+"/echo", g.oneIn(3))
	},
	"rate_limit": func(g *generator) string {
		return "{rate_limit: {resource: " + g.resource("rate_limit", "{local: {count: 100000}}") + "}}"
	},
	"cache": func(g *generator) string {
		return "{cache: {resource: " + g.resource("cache", "{memory: {}}") + ", operator: set, key: '${! this.key.id }', value: x}}"
	},
}

func is(text string) func(*generator) string { return func(*generator) string { return text } }

// wrappers run a list of processors on every message.
var wrappers = map[string]func(g *generator, inner string) string{
	"processors": into("{processors: %s}"),
	"for_each":   into("{for_each: %s}"),
	"try":        into("{try: %s}"),
	"parallel":   into("{parallel: {cap: 2, processors: %s}}"),
	"retry":      into("{retry: {max_retries: 2, backoff: {initial_interval: 1ms}, processors: %s}}"),
	"while":      into("{while: {at_least_once: true, check: 'false', processors: %s}}"),
	"branch":     into("{branch: {processors: %s, result_map: root = this}}"),
	"workflow": func(g *generator, inner string) string { // it skips a name that has succeeded before
		return fmt.Sprintf("{workflow: {branches: {%s: {processors: %s, result_map: root.op = this.op}}}}", g.name(), inner)
	},

	"change_filter": into("{change_filter: {rules: [{processors: %s}]}}"),
	"event_subscription": into("{event_subscription: {event_name_fields: [op], subscriptions: " +
		"[{fields: [op, database, table, key, position], optional_fields: [before, after], processors: %s}]}}"),
	"switch": func(g *generator, inner string) string {
		return fmt.Sprintf("{switch: [{check: %s, processors: %s}, {processors: %[2]s}]}", g.check(), inner)
	},
	"group_by": func(g *generator, inner string) string {
		return fmt.Sprintf("{group_by: [{check: %s, processors: %s}, {check: 'true', processors: %[2]s}]}", g.check(), inner)
	},
	"cached": func(g *generator, inner string) string {
		return fmt.Sprintf("{cached: {cache: %s, key: '${! this.position }', processors: %s}}", g.resource("cache", "{memory: {}}"), inner)
	},
	"resource": func(g *generator, inner string) string {
		return "{resource: " + g.resource("processor", "{processors: "+inner+"}") + "}"
	},
}

func into(format string) func(*generator, string) string {
	return func(_ *generator, inner string) string { return fmt.Sprintf(format, inner) }
}

// steps are up to most random processors, with must among them at any depth.
func (g *generator) steps(most int, must string) []string {
	var steps []string
	for range g.IntN(most + 1) {
		switch {
		case g.oneIn(150):
			g.isRefused = true
			steps = append(steps, "{dedupe: {cache: "+g.resource("cache", "{memory: {}}")+", key: '${! this.position }'}}")
		case g.oneIn(3):
			steps = append(steps, g.wrap(most-1, "{noop: {}}"))
		default:
			steps = append(steps, pickKey(g, leaves)(g))
		}
	}
	if must != "" && most > 0 && g.oneIn(2) {
		must = g.wrap(most-1, must)
	}
	return slices.Insert(steps, g.IntN(len(steps)+1), must)
}

func (g *generator) wrap(most int, must string) string {
	return pickKey(g, wrappers)(g, list(g.steps(most, must)...))
}

// poison fails the poison rows, in one of the ways that a processor can.
func (g *generator) poison() string {
	return pick(g,
		mapping(failsOnPoison),
		mapping(failsOnPoison+"\nroot.keep = true")+", "+mapping("root = if this.keep != true { deleted() }"),
		`{jq: {query: 'if .op != "delete" and .after.email == null then error("no email") else . end'}}`,
		"{http: "+g.server.client("/check")+"}",
		fmt.Sprintf("{branch: {processors: [{noop: {}}], result_map: %q}}", failsOnPoison),
		`{group_by: [{check: 'this.after.or({"email": ""}).email.has_prefix("a")', processors: [{noop: {}}]}]}`,
	)
}

// batching is a field of an input or output, or nothing.
func (g *generator) batching(must string) string {
	if must == "" && !g.oneIn(3) {
		return ""
	}
	trigger := pick(g, "count: 7", "count: 100, period: 5ms", "period: 2ms", "byte_size: 100000")
	return fmt.Sprintf("batching: {%s, processors: %s}", trigger, list(g.steps(1, must)...))
}

// withProcessors adds to an input or output, which is in braces.
func withProcessors(component string, steps ...string) string {
	if processors := list(steps...); processors != "[]" {
		return "{processors: " + processors + ", " + component[1:]
	}
	return component
}

func (g *generator) newSink() sink {
	s := sink{pick(g, "http", "http", "http", "http", "file", "cache", "redis", "stdout"), g.name()}
	if s.kind == "stdout" && slices.ContainsFunc(g.sinks, func(other sink) bool { return other.kind == s.kind }) {
		s.kind = "file"
	}
	g.sinks = append(g.sinks, s)
	return s
}

func (g *generator) leaf(s sink) string {
	var poison, output string
	if g.poisonAtSinks {
		poison = g.poison()
	}
	switch url := g.server.URL + "/" + s.name; {
	case s.kind == "file":
		output = "{file: {path: " + s.name + "}}"
	case s.kind == "stdout":
		output = "{stdout: {}}"
	case s.kind == "cache":
		output = "{cache: {target: " + g.resource("cache", "{file: {directory: "+s.name+"}}") + ", key: '${! this.key.id }'}}"
	case s.kind == "redis":
		output = fmt.Sprintf("{redis_writer: {url: %q, mode: set, key: '%s:${! this.key.id }'}}", g.redisURL, s.name)
	case g.oneIn(5):
		output = fmt.Sprintf("{racing_post: {url: %q}}", url)
	case g.oneIn(5):
		return withProcessors("{drop: {}}", poison, "{http: "+g.server.client("/"+s.name)+"}")
	default: // the server refuses poison too
		return fmt.Sprintf("{http_client: {url: %q, retries: 0, %s}}", url, g.batching(pick(g, poison, "")))
	}
	if g.oneIn(10) {
		output = fmt.Sprintf(`{switch: {cases: [{check: 'this.op == "none"', output: {reject: never}}, {output: %s}]}}`, output)
	}
	return withProcessors(output, poison)
}

// refusedOutputs take one output or none.
var refusedOutputs = map[string]string{
	"drop_on":       "{drop_on: {error: true, output: OUTPUT}}",
	"dynamic":       "{dynamic: {outputs: {only: OUTPUT}}}",
	"fallback":      "{fallback: [OUTPUT, {drop: {}}]}",
	"http_server":   "{http_server: {}}",
	"socket":        "{socket: {network: unix, address: sink.sock}}",
	"subprocess":    "{subprocess: {name: cat}}",
	"sync_response": "{sync_response: {}}",
	"websocket":     "{websocket: {url: 'SERVER'}}",
}

// output writes all that it gets to s, and perhaps to further sinks if it may fan out.
// It has no processors of its own unless it is a leaf.
func (g *generator) output(depth int, s sink, mayFanOut bool) string {
	if depth == 0 || g.oneIn(4) {
		return g.leaf(s)
	}
	child := func(s sink, mayFanOut bool, first string) string {
		return withProcessors("{reject_errored: "+g.output(depth-1, s, mayFanOut)+"}", append([]string{first}, g.steps(1, "")...)...)
	}
	broker := func(pattern string, outputs ...string) string {
		return fmt.Sprintf("{broker: {pattern: %s, outputs: %s, %s}}", pattern, list(outputs...), g.batching(""))
	}
	fanOut := pick(g, "fan_out", "fan_out_fail_fast", "fan_out_sequential", "fan_out_sequential_fail_fast")
	switch choice := g.IntN(7); {
	case g.oneIn(40):
		g.isRefused = true
		return strings.NewReplacer("OUTPUT", g.leaf(s), "SERVER", "ws"+g.server.URL[len("http"):]).Replace(pickKey(g, refusedOutputs))
	case choice == 0 && mayFanOut:
		return broker(fanOut, child(s, true, ""), child(g.newSink(), true, ""))
	case choice <= 1:
		only := `root = if (this.op == "delete") != %v { deleted() }`
		return broker(fanOut, child(s, false, mapping(fmt.Sprintf(only, true))), child(s, false, mapping(fmt.Sprintf(only, false))))
	case choice == 2:
		return broker(pick(g, "round_robin", "greedy"), g.output(depth-1, s, false), child(s, false, ""))
	case choice == 3:
		return "{retry: {output: " + g.output(depth-1, s, mayFanOut) + "}}"
	case choice == 4:
		return "{resource: " + g.resource("output", child(s, mayFanOut, "")) + "}"
	default:
		return fmt.Sprintf("{switch: {retry_until_success: %v, cases: [{check: %s, output: %s}, {output: %s}]}}",
			g.oneIn(2), g.check(), g.output(depth-1, s, false), child(s, false, ""))
	}
}

// input wraps the source, and runs must somewhere on the way.
func (g *generator) input(source, must string) string {
	switch g.IntN(8) {
	case 0:
		return "{resource: " + g.resource("input", withProcessors(source, g.steps(2, must)...)) + "}"
	case 1:
		return fmt.Sprintf("{broker: {inputs: [%s], %s}}", withProcessors(source, g.steps(1, "")...), g.batching(must))
	case 2:
		return fmt.Sprintf("{batched: {child: %s, policy: {count: 9, processors: %s}}}", source, list(g.steps(1, must)...))
	case 3:
		return withProcessors("{sequence: {inputs: ["+source+"]}}", g.steps(1, must)...)
	case 4:
		return withProcessors("{read_until: {check: 'false', input: "+source+"}}", g.steps(1, must)...)
	}
	return withProcessors(source, g.steps(1, must)...)
}

// streams returns one config, or two that inproc joins.
func (g *generator) streams(source string, hasTwo bool) []string {
	var poison [4]string
	place := g.IntN(len(poison))
	poison[place], g.poisonAtSinks = g.poison(), place == 3

	input := g.input(source, poison[0])
	rest := fmt.Sprintf("pipeline: {threads: %d, processors: %s}\n", pick(g, 1, 4), list(g.steps(3, poison[1])...))
	output := g.output(2, g.newSink(), true)
	if steps := g.steps(1, poison[2]); strings.HasPrefix(output, "{processors:") {
		output = withProcessors("{reject_errored: "+output+"}", steps...)
	} else {
		output = withProcessors(output, steps...)
	}
	rest += "output: " + output + "\n"
	if g.oneIn(60) {
		g.isRefused, rest = true, rest+"buffer: {memory: {}}\n"
	}
	if !hasTwo {
		return []string{"input: " + input + "\n" + rest}
	}
	return []string{"input: " + input + "\noutput: {inproc: pipe}\n", "input: " + withProcessors("{inproc: pipe}", g.steps(1, "")...) + "\n" + rest}
}
