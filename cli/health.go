package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/metrics"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/status"
)

// report is the answer of /status.
type report struct {
	Version string `json:"version"`
	Ready   bool   `json:"ready"`
	// Problems say why it is not ready.
	Problems []string        `json:"problems"`
	Streams  []status.Status `json:"streams"`
}

// withheld stands for a cause, which can quote a row or a sink's answer.
const withheld = "the cause is in the log, and is shown to callers that send " + envAdminToken

// monitor serves the health routes, and guards the others.
type monitor struct {
	// deployer is nil under `run` with no --watcher.
	deployer *deployer
	access   access
	// hasOurExporter is set if /metrics is served by metrics.Name.
	hasOurExporter bool
	// running is nil until the streams are built.
	running atomic.Pointer[service.RunningStreamSummary]
}

func (m *monitor) serve(conf *service.ParsedConfig, listening listening) (err error) {
	m.access, err = readAccess(conf)
	if err != nil {
		return err
	}
	res := conf.Resources()
	exporter, _ := conf.FieldAny("metrics")
	m.hasOurExporter = metrics.IsChosenBy(exporter)
	server := engine.GuardEndpoints(res, m.guard)
	engine.RegisterEndpoint(res, "/isready", "Returns 503, with the reason, while a stream makes no progress. Takes ?stream=NAME.", m.afterPruning(m.isReady))
	engine.RegisterEndpoint(res, "/isalive", "Returns 503 only when a restart could help.", m.isAlive)
	engine.RegisterEndpoint(res, "/status", "Returns each stream's state as JSON. Takes ?stream=NAME.", m.afterPruning(m.status))
	return listening.start(server, conf)
}

func (m *monitor) guard(route engine.Route, handler http.HandlerFunc) http.HandlerFunc {
	switch {
	case route.Public && slices.Contains([]string{"/isready", "/isalive", "/status"}, route.Path):
		return handler
	case route.Builtin && (route.Path == "/metrics" || route.Path == "/stats"):
		handler = m.afterPruning(m.withholdingLabels(handler))
	case route.Builtin && strings.HasSuffix(route.Path, "/ready"):
		handler = m.withholdingErrors(handler)
	case route.Builtin && m.deployer != nil:
		handler = m.deployer.takeOver(route.Path, handler)
	}
	return m.access.guard(route, handler)
}

// withholdingLabels keeps what a `metric` processor takes from messages from
// callers with no token. Only Sluice's exporter can leave out those series alone.
func (m *monitor) withholdingLabels(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case m.access.mayReadData(r):
			handler(w, r)
		case m.hasOurExporter:
			handler(w, metrics.WithoutMessageData(r))
		default:
			m.access.askForToken(w)
		}
	}
}

var errorField = regexp.MustCompile(`"error":"(?:[^"\\]|\\.)*"`)

// withholdingErrors is for Benthos's /ready, which says why a component cannot connect.
func (m *monitor) withholdingErrors(handler http.HandlerFunc) http.HandlerFunc {
	withhold := func(text string) string { return errorField.ReplaceAllLiteralString(text, `"error":"`+withheld+`"`) }
	return func(w http.ResponseWriter, r *http.Request) {
		if !m.access.mayReadData(r) {
			w = redactedResponse{w, withhold}
		}
		handler(w, r)
	}
}

// afterPruning makes up for Benthos telling nobody when a stopped stream is deleted.
func (m *monitor) afterPruning(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if m.deployer != nil && m.running.Load() != nil {
			status.ForgetEnded(func(stream string) bool { return stream != "" && !m.deployer.streams.Has(stream) })
		}
		handler(w, r)
	}
}

// connectionFailures covers stock inputs and outputs, as far as they tell.
func (m *monitor) connectionFailures(withCauses bool) (failures []string) {
	running := m.running.Load()
	if running == nil {
		return []string{"starting"}
	}
	for _, connection := range running.ConnectionStatuses() {
		if err := connection.Err(); err != nil {
			cause := withheld
			if withCauses {
				cause = secret.Redact(err.Error())
			}
			failures = append(failures, strings.Join(connection.Path(), ".")+" cannot connect: "+cause)
		}
	}
	return failures
}

func (m *monitor) statuses(r *http.Request) []status.Status {
	statuses := status.All()
	if !m.access.mayReadData(r) {
		for i, s := range statuses {
			statuses[i] = s.WithCausesAs(withheld)
		}
	}
	return statuses
}

func (m *monitor) report(r *http.Request) report {
	result := report{Problems: []string{}, Streams: m.statuses(r)}
	result.Version, _ = version()
	if name := r.URL.Query().Get("stream"); name == "" {
		result.Problems = append(result.Problems, m.connectionFailures(m.access.mayReadData(r))...)
	} else {
		result.Streams = slices.DeleteFunc(result.Streams, func(s status.Status) bool { return s.Stream != name })
		if len(result.Streams) == 0 {
			result.Problems = append(result.Problems, fmt.Sprintf("there is no stream %q with one of Sluice's inputs", name))
		}
	}
	for _, s := range result.Streams {
		if !s.State.Ready() {
			result.Problems = append(result.Problems, problemOf(s))
		}
	}
	result.Ready = len(result.Problems) == 0
	return result
}

func problemOf(s status.Status) string {
	return fmt.Sprintf("%s is %s: %s", s.Name(), s.State, s.Reason)
}

func (m *monitor) status(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(m.report(r))
}

func (m *monitor) isReady(w http.ResponseWriter, r *http.Request) { answer(w, m.report(r).Problems) }

func (m *monitor) isAlive(w http.ResponseWriter, r *http.Request) {
	var problems []string
	for _, s := range m.statuses(r) {
		// A stock output holds its batch, with no answer, while it cannot connect.
		if s.Hung && len(m.connectionFailures(false)) == 0 {
			problems = append(problems, problemOf(s))
		}
	}
	answer(w, problems)
}

func answer(w http.ResponseWriter, problems []string) {
	if len(problems) > 0 {
		http.Error(w, strings.Join(problems, "\n"), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
