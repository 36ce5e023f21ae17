package soak_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// front takes a sink's HTTP requests. It makes their writes one at a time, so
// that their order is known.
type front struct {
	server  *httptest.Server
	temper  *temper
	checker *checker
	// behind answers a request, and eventsOf tells what a write that it accepted has done.
	behind   http.Handler
	eventsOf func(request, reply []byte) []event
	// writePath ends the path of a write.
	writePath string

	mu sync.Mutex // guards writer, and is held during a write
	// writer numbers the one process whose writes count. A killed one's request
	// could otherwise land after its successor's.
	writer int
}

// start returns a sink whose output is format, with the address for each process in it.
func (f *front) start(t *testing.T, random *rand.Rand, format string) sink {
	f.server, f.temper = httptest.NewServer(f), &temper{random: random}
	t.Cleanup(f.server.Close)
	return sink{temper: f.temper, hangUp: f.server.CloseClientConnections, output: func() string {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.writer++
		return fmt.Sprintf(format, f.server.URL+"/"+strconv.Itoa(f.writer))
	}}
}

func (f *front) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	writer, path, _ := strings.Cut(request.URL.Path[1:], "/")
	request.URL.Path = "/" + path
	if !strings.HasSuffix(request.URL.Path, f.writePath) {
		f.behind.ServeHTTP(w, request)
		return
	}
	body, err := io.ReadAll(request.Body)
	fate := f.temper.nextFate()
	if err != nil || fate.refused {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	time.Sleep(fate.delay)
	// A write goes on when its client hangs up, or nobody would know whether it was made.
	write := httptest.NewRequest(request.Method, request.URL.String(), bytes.NewReader(body))
	write.Header = request.Header.Clone()
	write.Header.Del("Accept-Encoding")
	reply, isCurrent := f.write(writer, write, body)
	time.Sleep(distance / 2)
	if fate.unanswered || !isCurrent {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Bytes())
}

func (f *front) write(writer string, request *http.Request, body []byte) (reply *httptest.ResponseRecorder, isCurrent bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if writer != strconv.Itoa(f.writer) {
		return nil, false
	}
	reply = httptest.NewRecorder()
	f.behind.ServeHTTP(reply, request)
	if reply.Code/100 == 2 {
		f.checker.receive(f.eventsOf(body, reply.Body.Bytes()))
	}
	return reply, true
}

func passTo(t *testing.T, address string) http.Handler {
	target, err := url.Parse(address)
	require.NoError(t, err)
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
}

// The processors of `http_client`, which decide what a request holds.
const (
	wholeBatches = "{archive: {format: lines}}"
	singleEvents = "{noop: {}}"
)

// stockSink seldom gets single events, which are slow to catch up.
func stockSink(t *testing.T, c *checker, random *rand.Rand) sink {
	f := &front{checker: c, behind: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), eventsOf: func(request, _ []byte) (events []event) {
		for line := range bytes.Lines(request) {
			events = append(events, parseEvent(line))
		}
		return events
	}}
	s, starts := f.start(t, random, "http_client: {url: %q, retries: 0, timeout: 2m}"), 0
	client := s.output
	s.output = func() string {
		starts++
		if starts%8 == 0 {
			return client() + ", processors: [" + singleEvents + "]"
		}
		return client() + ", processors: [" + wholeBatches + "]"
	}
	return s
}

// parseEvent makes of bad text an event that the checker will not know.
func parseEvent(text []byte) (e event) {
	if json.Unmarshal(text, &e) != nil {
		return event{Op: string(text)}
	}
	return e
}

func parseRow(text string) *row {
	r := &row{}
	if json.Unmarshal([]byte(text), r) != nil {
		return &row{Note: text}
	}
	return r
}
