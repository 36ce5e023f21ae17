package testserver

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/point"
)

// InfluxDB3Settings are a server's. Zero gives Core's default.
type InfluxDB3Settings struct {
	Databases, Tables, Columns int
	// FlushInterval is the tick at which writes are answered.
	FlushInterval time.Duration
	// Retention is that of every database. Older points are taken, and not shown.
	Retention time.Duration
}

// InfluxDB3 stands in for InfluxDB 3 Core, after the source of 3.10: its write API, with
// the catalog's rules, limits and words. It stops reading at a line that cannot be parsed.
type InfluxDB3 struct {
	pointStore
	URL string

	settings InfluxDB3Settings
	started  time.Time
	catalog  map[string]tables
	counts   InfluxDB3Counts
}

// tables has the type of each column of each table.
type tables map[string]map[string]string

type lineError struct {
	Message  string `json:"error_message"`
	Number   int    `json:"line_number"`
	Original string `json:"original_line"`
}

// StartInfluxDB3 starts a stand-in, in which the given databases exist.
func StartInfluxDB3(tb testing.TB, settings InfluxDB3Settings, databases ...string) *InfluxDB3 {
	s := &InfluxDB3{started: time.Now(), catalog: map[string]tables{}}
	s.Configure(settings)
	for _, name := range databases {
		s.catalog[name] = tables{}
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /api/v3/write_lp", s.write)
	routes.HandleFunc("GET /api/v3/query_sql", s.listDatabases)
	server := httptest.NewServer(routes)
	tb.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Configure replaces the settings, as a restart would.
func (s *InfluxDB3) Configure(settings InfluxDB3Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = InfluxDB3Settings{
		Databases: cmp.Or(settings.Databases, 5), Tables: cmp.Or(settings.Tables, 2000), Columns: cmp.Or(settings.Columns, 500),
		FlushInterval: cmp.Or(settings.FlushInterval, time.Second), Retention: settings.Retention,
	}
}

// InfluxDB3Counts are of the writes that waited for a flush, and of those with a bad line.
type InfluxDB3Counts struct{ Flushed, Refused int }

// Counts returns them so far.
func (s *InfluxDB3) Counts() InfluxDB3Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts
}

// Databases returns the names of those that exist.
func (s *InfluxDB3) Databases() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.catalog))
}

// listDatabases answers any query as that of system.databases.
func (s *InfluxDB3) listDatabases(w http.ResponseWriter, _ *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows := []map[string]any{{"database_name": "_internal", "retention_period_ns": 7 * 24 * time.Hour}}
	for name := range s.catalog {
		row := map[string]any{"database_name": name}
		if s.settings.Retention > 0 {
			row["retention_period_ns"] = s.settings.Retention
		}
		rows = append(rows, row)
	}
	answerJSON(w, http.StatusOK, rows)
}

var startsWell, spelledWell = regexp.MustCompile(`^[A-Za-z0-9]`), regexp.MustCompile(`^[\w-]+(/[\w-]+)?$`)

func (s *InfluxDB3) write(w http.ResponseWriter, r *http.Request) {
	database, isPartial := r.URL.Query().Get("db"), r.URL.Query().Get("accept_partial") != "false"
	points, isEmpty, unparsed := readLines(r)
	refuse := func(status int, words string) { answerJSON(w, status, map[string]any{"error": words}) }
	switch {
	case !startsWell.MatchString(database):
		refuse(http.StatusBadRequest, "db name did not start with a number or letter")
		return
	case !spelledWell.MatchString(database):
		refuse(http.StatusBadRequest, "invalid character in database or rp name: must be ASCII, containing only letters, numbers, underscores, or hyphens")
		return
	}
	faults, wait, full := s.apply(database, points, unparsed != nil, isPartial)
	time.Sleep(wait)
	switch {
	case full != nil:
		refuse(http.StatusUnprocessableEntity, full.Error())
	case isEmpty:
		http.Error(w, "incoming write was empty", http.StatusBadRequest)
	case len(faults) == 0:
		w.WriteHeader(http.StatusNoContent)
	case !isPartial:
		answerJSON(w, http.StatusBadRequest, map[string]any{"error": "line protocol parsing error", "data": faults[0]})
	default:
		status := http.StatusBadRequest
		if slices.ContainsFunc(faults, func(f lineError) bool { return strings.HasPrefix(f.Message, "Update to schema") }) {
			status = http.StatusUnprocessableEntity
		}
		answerJSON(w, status, map[string]any{"error": "partial write of line protocol occurred", "data": faults})
	}
}

// apply is one transaction of the catalog, which a refusal of the whole request undoes.
func (s *InfluxDB3) apply(database string, points []point.Point, hasUnparsed, isPartial bool) (faults []lineError, wait time.Duration, full error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.catalog[database] == nil && len(s.catalog) >= s.settings.Databases {
		return nil, 0, fmt.Errorf("Adding a new database would exceed limit of %d databases", s.settings.Databases) //nolint:staticcheck // the server's words
	}
	changed, otherTables := tables{}, 0
	for name, columns := range s.catalog[database] {
		changed[name] = maps.Clone(columns)
	}
	for name, other := range s.catalog {
		if name != database {
			otherTables += len(other)
		}
	}
	var good []point.Point
	for i, p := range points {
		if fault := s.admit(changed, otherTables, p); fault != "" {
			faults = append(faults, lineError{fault, i + 1, p.Measurement[:min(len(p.Measurement), 20)]})
		} else {
			good = append(good, p)
		}
	}
	if hasUnparsed {
		faults = append(faults, lineError{Message: "Expected at least one space character, got end of input", Number: len(points) + 1})
	}
	if len(faults) > 0 {
		s.counts.Refused++
	}
	if len(faults) > 0 && !isPartial {
		return faults, 0, nil
	}
	s.catalog[database] = changed
	if len(good) == 0 {
		return faults, 0, nil
	}
	s.counts.Flushed++
	s.keep(database, slices.DeleteFunc(good, func(p point.Point) bool {
		return s.settings.Retention > 0 && time.Since(time.Unix(0, p.Time)) > s.settings.Retention
	}))
	return faults, s.settings.FlushInterval - time.Since(s.started)%s.settings.FlushInterval, nil
}

var fieldTypes = map[point.Kind]string{point.Number: "float", point.Integer: "integer", point.Unsigned: "uinteger", point.Bool: "boolean", point.String: "string"}

func (s *InfluxDB3) admit(changed tables, otherTables int, p point.Point) (fault string) {
	if slices.ContainsFunc(p.Fields, func(f point.Field) bool { return len(f.Text) > 1<<20 }) {
		return "String is greater than 1MB"
	}
	if count := otherTables + len(changed); changed[p.Measurement] == nil && count >= s.settings.Tables {
		return fmt.Sprintf("Update to schema would exceed number of tables limit: attempted to create table but already have %d table(s) (limit: %d)", count, s.settings.Tables)
	}
	if changed[p.Measurement] == nil {
		changed[p.Measurement] = map[string]string{"time": "timestamp"}
	}
	columns := changed[p.Measurement]
	column := func(name, kind string) string {
		switch stored := columns[name]; {
		case stored == "" && len(columns) >= s.settings.Columns:
			return fmt.Sprintf("Update to schema would exceed number of columns per table limit of %d columns", s.settings.Columns)
		case stored != "" && stored != kind:
			return fmt.Sprintf("invalid column type for column '%s', expected iox::column_type::%s, got iox::column_type::%s", name, stored, kind)
		}
		columns[name] = kind
		return ""
	}
	for _, tag := range p.Tags {
		fault = column(tag.Key, "tag")
		if fault != "" {
			return fault
		}
	}
	for i, field := range p.Fields {
		fault = column(field.Key, "field::"+fieldTypes[field.Kind])
		if fault != "" {
			return fault
		}
		if slices.ContainsFunc(p.Fields[:i], func(f point.Field) bool { return f.Key == field.Key }) {
			return fmt.Sprintf("invalid line protocol - multiple instances of '%s' field found", field.Key)
		}
	}
	return ""
}
