package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/delivery"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/secret"
)

// report is the answer of /status.
type report struct {
	Version string `json:"version"`
	Ready   bool   `json:"ready"`
	// Problems say why it is not ready.
	Problems []string          `json:"problems"`
	Streams  []delivery.Status `json:"streams"`
}

// monitor serves the health routes.
type monitor struct {
	// running is nil until the streams are built.
	running atomic.Pointer[service.RunningStreamSummary]
}

func (m *monitor) serve(conf *service.ParsedConfig) error {
	access, err := readAccess(conf)
	if err != nil {
		return err
	}
	res := conf.Resources()
	engine.GuardEndpoints(res, func(path, description string, handler http.HandlerFunc) http.HandlerFunc {
		if path == "/metrics" || path == "/stats" {
			handler = m.afterPruning(handler)
		}
		return access.guard(path, description, handler)
	})
	engine.RegisterEndpoint(res, "/isready", "Returns 503, with the reason, while a stream makes no progress. Takes ?stream=NAME.", m.afterPruning(m.isReady))
	engine.RegisterEndpoint(res, "/isalive", "Returns 503 only when a restart could help.", m.isAlive)
	engine.RegisterEndpoint(res, "/status", "Returns each stream's state as JSON. Takes ?stream=NAME.", m.afterPruning(m.status))
	return nil
}

func (m *monitor) started(summary *service.RunningStreamSummary) error {
	m.running.Store(summary)
	return nil
}

// afterPruning makes up for Benthos telling nobody when a stopped stream is deleted.
func (m *monitor) afterPruning(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if running := m.running.Load(); running != nil {
			delivery.ForgetEnded(func(stream string) bool { return !engine.HasStream(running, stream) })
		}
		handler(w, r)
	}
}

// connectionFailures covers stock inputs and outputs, as far as they tell.
func (m *monitor) connectionFailures() (failures []string) {
	running := m.running.Load()
	if running == nil {
		return []string{"starting"}
	}
	for _, connection := range running.ConnectionStatuses() {
		if err := connection.Err(); err != nil {
			failures = append(failures, secret.Redact(fmt.Sprintf("%s cannot connect: %v", strings.Join(connection.Path(), "."), err)))
		}
	}
	return failures
}

func (m *monitor) report(r *http.Request) report {
	result := report{Problems: []string{}, Streams: delivery.Statuses()}
	result.Version, _ = version()
	if name := r.URL.Query().Get("stream"); name == "" {
		result.Problems = append(result.Problems, m.connectionFailures()...)
	} else {
		result.Streams = slices.DeleteFunc(result.Streams, func(s delivery.Status) bool { return s.Stream != name })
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

func problemOf(s delivery.Status) string {
	return fmt.Sprintf("%s is %s: %s", s.Name(), s.State, s.Reason)
}

func (m *monitor) status(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(m.report(r))
}

func (m *monitor) isReady(w http.ResponseWriter, r *http.Request) { answer(w, m.report(r).Problems) }

func (m *monitor) isAlive(w http.ResponseWriter, _ *http.Request) {
	var problems []string
	for _, s := range delivery.Statuses() {
		// A stock output holds its batch, with no answer, while it cannot connect.
		if s.Hung && len(m.connectionFailures()) == 0 {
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
