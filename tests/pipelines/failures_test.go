package pipelines_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

func subscriber(rules, processors string) string {
	return fmt.Sprintf("{event_subscription: {event_name_fields: [op], subscriptions: [{fields: [op, key], optional_fields: [before, after], %s processors: [%s]}]}}", rules, processors)
}

func TestAnOutageIsNeverAReject(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 30, 0)
	const rethrows = `{catch: [{mapping: 'root = throw("billing failed: " + error())'}]}`
	for name, step := range map[string]string{
		"processor":  "{http: CLIENT}",
		"subscriber": subscriber("", "{http: CLIENT}"),
		"rethrown":   subscriber("", "{http: CLIENT}, "+rethrows),
		"branch":     "{branch: {processors: [{http: CLIENT}]}}",
		"workflow":   "{workflow: {branches: {call: {processors: [{http: CLIENT}]}}}}",
		"retry":      "{retry: {max_retries: 1, processors: [{http: CLIENT}]}}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requests := 0
			sink := startServer(t, func(string, string) (int, bool) {
				statuses := []int{401, 403, 408, 429, 500, 503}
				requests++
				if requests%5 == 0 && requests/5 <= len(statuses) || requests == 11 {
					return statuses[requests/5-1], false
				}
				return http.StatusOK, true
			})
			p := pipeline(t, "%spipeline: {processors: [%s]}\noutput: {drop: {}}", h.input(deadLetters), strings.ReplaceAll(step, "CLIENT", sink.client("/rows")))
			p.Start().Succeeds()
			requireDelivered(t, h.changes, parseChanges(sink.lines("/rows")))
			require.Empty(t, lettered(p))
		})
	}
}

func TestASubscriberThatIsUnreachableHoldsItsEvents(t *testing.T) {
	t.Parallel()
	h, gone := newHistory(t).write(t, 1, 30, 0), startServer(t, takeAll)
	gone.Close()
	for _, step := range []string{"{http: " + gone.client("/rows") + "}", "{command: {name: 'false'}}"} {
		process := pipeline(t, "%spipeline: {processors: [%s]}\noutput: {stdout: {}}", h.input("on_reject: skip"), subscriber("events: [update],", step)).Start()
		process.Await("three retries", func() bool { return strings.Count(process.Log(), "will be retried") >= 3 })
		require.NotContains(t, process.Log(), "Skipped")
	}
}

func TestAFailedMessageGoesNoFurther(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 60, 5)
	masks := mapping(`root = this.without("after.password", "before.password")` + "\n" + `root.email = if @op != "delete" { this.after.email.lowercase() }`)
	const toSink = "output: {http_client: {url: 'URL'}}"
	for name, config := range map[string]string{
		"batching":       "input: {SOURCE}\noutput: {http_client: {url: 'URL', batching: {period: 1ms, processors: [MASKS]}}}",
		"input resource": "input: {resource: db}\ninput_resources: [{label: db, SOURCE, processors: [MASKS]}]\n" + toSink,
		"rethrown":       `input: {SOURCE}` + "\n" + `pipeline: {processors: [MASKS, {catch: [{mapping: 'root = throw(error())'}]}]}` + "\n" + toSink,
		"dropped next":   `input: {SOURCE}` + "\n" + `pipeline: {processors: [MASKS, {mapping: 'root = if @op != "delete" && this.email == null { deleted() }'}]}` + "\n" + toSink,
		"called next":    "input: {SOURCE}\npipeline: {processors: [MASKS, {http: {url: 'URL', verb: POST}}, {catch: [{mapping: 'root = throw(error())'}]}]}\noutput: {drop: {}}",
		"cleared next":   "input: {SOURCE}\npipeline: {processors: [MASKS, {retry: {processors: [{noop: {}}]}}, {backwards: {}}]}\n" + toSink,
		"cached":         "input: {SOURCE}\npipeline: {processors: [{cached: {cache: c, key: '${! this.position }', processors: [MASKS]}}]}\ncache_resources: [{label: c, memory: {}}]\n" + toSink,
		"alias":          "input: {SOURCE}\nprocessor_resources: [{label: unused, processors: &masks [MASKS]}]\noutput: {http_client: {url: 'URL'}, processors: *masks}",
		"aliased output": "input: {SOURCE}\noutput: {broker: {pattern: round_robin, outputs: [&out {http_client: {url: 'URL'}, processors: [MASKS]}, *out]}}",
		"failed check": `input: {SOURCE}` + "\n" + `output: {switch: {cases: [{check: '@op == "delete" || this.after.email.has_prefix("a")', ` +
			`output: {http_client: {url: 'URL'}, processors: [MASKS]}}, {output: {drop: {}}}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sink := startServer(t, takeAll)
			p := pipeline(t, "%s", strings.NewReplacer("SOURCE", h.source("stop_at_end: true, "+deadLetters), "MASKS", masks, "URL", sink.URL+"/rows").Replace(config))
			p.Start().Succeeds()
			require.NotContains(t, strings.Join(sink.lines("/rows"), ""), "hunter2")
			requireDelivered(t, h.good(), parseChanges(sink.lines("/rows")))
			require.Equal(t, h.poison, lettered(p))
		})
	}
}

func TestACatchFurtherOnHandlesAFailedMessage(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 60, 5)
	const notes = `{catch: [{mutation: 'root.failed_in = error_source_label()'}]}`
	for _, handler := range []string{notes, "{resource: notes}", "{switch: [{check: errored(), processors: [" + notes + "]}]}"} {
		lines := pipeline(t, "%spipeline: {processors: [{label: emails, mapping: %q}, {mutation: root.seen = true}, %s]}\n"+
			"processor_resources: [{label: notes, %s]\noutput: {stdout: {}}", h.input(""), failsOnPoison, handler, notes[1:]).Start().Succeeds().Lines()
		require.Equal(t, h.changes, parseChanges(lines))
		for _, line := range lines {
			require.Equal(t, h.poison[parseChange(line)], strings.Contains(line, `"failed_in":"emails"`), line)
			require.NotEqual(t, h.poison[parseChange(line)], strings.Contains(line, `"seen"`), line)
		}
	}
}

func TestWhatOneMessageEarnsFromHTTPClientIsAReject(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 60, 5)
	for _, status := range []int{400, 413, 422} {
		for _, processors := range []string{"[{noop: {}}]", "[{archive: {format: lines}}]"} {
			sink := startServer(t, refusePoison(status))
			p := pipeline(t, "%soutput: {http_client: %s, processors: %s}", h.input(deadLetters), sink.client("/rows"), processors)
			p.Start().Succeeds()
			requireDelivered(t, h.good(), parseChanges(sink.lines("/rows")))
			require.Equal(t, h.poison, lettered(p))
		}
	}
}

func TestAnOutputWhoseAcknowledgementMeansNothingIsRefused(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 10, 0)
	const output = "subprocess: {name: tee, args: [written]}"
	for _, config := range []string{"output: {" + output + "}", "output: {resource: out}\noutput_resources: [{label: out, " + output + "}]"} {
		p := pipeline(t, "%s%s", h.input(""), config)
		for _, command := range []string{"lint", "doctor", "run"} {
			p.Command(command, testbinary.ConfigFile).FailsWith("(subprocess): it acknowledges", "command processor")
		}
		require.NoFileExists(t, filepath.Join(p.Dir, "written"))
	}
	pipeline(t, "%soutput: {resource: out}\noutput_resources: [{label: out, file: {path: x, codec: none}}]", h.input("")).Start().FailsWith(`"out"`, "codec")
}

func TestABufferIsRefusedAcrossInproc(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 10, 0)
	p := pipeline(t, "")
	p.WriteFile("streams/first.yaml", h.input("")+"output: {inproc: pipe}")
	p.WriteFile("streams/second.yaml", "input: {inproc: pipe}\nbuffer: {memory: {}}\noutput: {stdout: {}}")
	p.Command("lint", "streams/...").FailsWith("second.yaml", "remove the buffer")
	process, _ := startStreams(t, p)
	require.Empty(t, process.FailsWith("remove the buffer").Lines())
}

func TestAHandlerIsNotCalledAgainForWhatItFinished(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 1000, 0)
	failsOnce := func(failing string, at change) func(path, body string) (int, bool) {
		return func(path, body string) (int, bool) {
			if path == failing && parseChange(body) == at {
				failing = ""
				return http.StatusServiceUnavailable, false
			}
			return http.StatusOK, true
		}
	}
	const two = "{change_filter: {rules: [{processors: [{http: FIRST}]}, {processors: [{http: SECOND}]}]}}"
	for name, c := range map[string]struct{ step, failing, output string }{
		"itself":          {subscriber("", "{http: FIRST}, {mapping: root = this}"), "/first", "{drop: {}}"},
		"another handler": {two, "/second", "{drop: {}}"},
		"a later step":    {subscriber("", "{http: FIRST}") + ", " + mapping(`root = if this.after.n == 1000 && counter() < 3 { throw("retry: busy") }`), "", "{drop: {}}"},
		"the output":      {subscriber("", "{http: FIRST}"), "/second", "{http_client: SECOND}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sink := startServer(t, failsOnce(c.failing, h.changes[989]))
			config := strings.NewReplacer("FIRST", sink.client("/first"), "SECOND", sink.client("/second")).
				Replace("pipeline: {processors: [" + c.step + "]}\noutput: " + c.output)
			require.Contains(t, pipeline(t, "%s%s", h.input(""), config).Start().Succeeds().Log(), "will be retried")
			require.Equal(t, h.changes, parseChanges(sink.lines("/first")))
		})
	}
}

func TestAFunctionFinishesEachChangeOnceThroughOutages(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 300, 0)
	for _, step := range []string{
		"{change_filter: {rules: [{processors: [{print_batch: {}}]}]}}",
		"{change_filter: {rules: [{processors: [{noop: {}}, {print_batch: {}}]}]}}",
		subscriber("", "{print_event: {}}"),
		subscriber("", "{print_event: {}}, {noop: {}}"),
	} {
		requests := 0
		sink := startServer(t, func(string, string) (int, bool) {
			requests++
			if requests%70 == 0 {
				return http.StatusBadGateway, false
			}
			return http.StatusOK, true
		})
		printed := pipeline(t, "%spipeline: {processors: [%s]}\noutput: {http_client: %s}",
			h.input("on_reject: skip"), step, sink.client("/rows")).Start().Succeeds().Lines()
		requireDelivered(t, h.changes, parseChanges(sink.lines("/rows")))
		require.Len(t, printed, len(h.changes), step)
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(printed))), len(h.changes), step)
	}
}

func TestRejectsInARowAreCountedForEachComponent(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 200, 0)
	refuses := startServer(t, func(string, string) (int, bool) { return http.StatusBadRequest, false })
	for _, step := range []string{
		subscriber("events: [delete],", "{http: "+refuses.client("/")+"}"),
		mapping(`root = if @op == "delete" { throw("broken") } else { deleted() }`),
		mapping(`root = if @op == "delete" { "ef000028".decode("hex") }`) + fmt.Sprintf(", {http_handle: {url: %q, header_check: true}}", refuses.URL),
	} {
		p := pipeline(t, "%spipeline: {processors: [%s]}\noutput: {drop: {}}", h.input("max_rejects_in_a_row: 5, "+deadLetters), step)
		p.Start().AwaitLog("5 messages in a row were rejected")
		require.Len(t, lettered(p), 5)
	}

	// A case that is there only to fail is no broken component.
	p := pipeline(t, `%spipeline: {processors: [{switch: [{check: '@op == "delete"', processors: [{mapping: 'root = throw("no")'}]}]}]}`+"\noutput: {drop: {}}",
		h.input("max_rejects_in_a_row: 5, "+deadLetters))
	p.Start().Succeeds()
	require.Len(t, lettered(p), len(slices.DeleteFunc(slices.Clone(h.changes), func(c change) bool { return !c.isDelete })))
}

func TestRowsThatTheSourceCannotDecodeAreNoOutage(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	h.Exec(t, h.database, "CREATE TABLE notes (id INT PRIMARY KEY, text VARCHAR(9) CHARSET cp1251)",
		"INSERT INTO notes WITH RECURSIVE ids (id) AS (SELECT 1 UNION SELECT id + 1 FROM ids WHERE id < 300) SELECT id, x'98' FROM ids")
	p := pipeline(t, "%soutput: {drop: {}}", h.input(deadLetters))
	p.Start().Succeeds()
	require.Len(t, linesOf(p, lettersFile), 300)
}

func TestADeadLetterHoldsNoSecretAndOnlyItsOwnerCanReadIt(t *testing.T) {
	t.Parallel()
	h, sink := newHistory(t).write(t, 1, 30, 5), startServer(t, refusePoison(http.StatusUnprocessableEntity))
	url := strings.Replace(sink.URL, "://", "://app:pa55-word@", 1) + "/?token=t0ken-value"
	p := pipeline(t, "%spipeline: {processors: [{http: {url: %q, verb: POST, retries: 0}}]}\noutput: {drop: {}}", h.input(deadLetters), url)
	log := p.Start().Succeeds().Log()
	letters := strings.Join(linesOf(p, lettersFile), "\n")
	require.Contains(t, letters, strconv.Itoa(http.StatusUnprocessableEntity))
	require.NotRegexp(t, "pa55|t0ken", letters+log)
	info, err := os.Stat(filepath.Join(p.Dir, lettersFile))
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode().Perm())
}

func TestADeadLetterThatItsProcessorFailsIsNotWritten(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 30, 5)
	p := pipeline(t, "%spipeline: {processors: [%s]}\noutput: {drop: {}}",
		h.input("dead_letter: {file: {path: "+lettersFile+"}, processors: [{mapping: root = this.nothing.lowercase()}]}"), mapping(failsOnPoison))
	p.Start().FailsWith("dead_letter refused")
	require.Empty(t, linesOf(p, lettersFile))
}

func TestARedirectIsNoAcknowledgement(t *testing.T) {
	t.Parallel()
	h, login := newHistory(t).write(t, 1, 5, 0), startServer(t, takeAll)
	moved := httptest.NewServer(http.RedirectHandler(login.URL, http.StatusFound))
	defer moved.Close()
	for _, rest := range []string{"output: {http_client: {url: %q}}", "pipeline: {processors: [{http: {url: %q}}]}\noutput: {drop: {}}"} {
		pipeline(t, "%s"+rest, h.input("on_reject: skip"), moved.URL).Start().AwaitLog("set url to the final address")
	}
	require.Zero(t, login.count())
}

func TestACacheThatFailsDoesNotSayNo(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 20, 0)
	p := pipeline(t, `%spipeline: {processors: [{cache: {resource: c, operator: exists, key: '${! this.key.id }'}}]}
output: {stdout: {}}
cache_resources: [{label: c, file: {directory: keys}}]`, h.input("on_reject: skip"))
	p.WriteFile("keys/1", "x")
	p.WriteFile("keys/99/unreadable", "")
	process := p.Start()
	process.AwaitLog("will be retried")
	var want []string
	for _, c := range h.changes[:19] {
		want = append(want, strconv.FormatBool(c.id == 1))
	}
	require.Equal(t, want, process.AwaitLines(19))
}
