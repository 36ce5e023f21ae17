package soak_test

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"
	"time"
)

type mood int

const (
	healthy mood = iota
	refusing
	// erratic refuses some writes, and makes others but hangs up without an answer.
	erratic
	slow
)

// sink passes what it accepts over HTTP to a checker.
type sink struct {
	url     string
	checker *checker

	mu     sync.Mutex // guards all below
	random *rand.Rand
	mood   mood
	// mishaps counts the requests that met another mood than healthy.
	mishaps int
	// writer numbers the one process whose writes count. A killed one's request
	// could otherwise land after its successor's.
	writer int
}

func startSink(t *testing.T, c *checker, random *rand.Rand) *sink {
	s := &sink{checker: c, random: random}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// nextURL is the address for a new process, and ends the writes of the last.
func (s *sink) nextURL() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer++
	return s.url + "/" + strconv.Itoa(s.writer)
}

func (s *sink) setMood(m mood) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mood, s.mishaps = m, 0
}

func (s *sink) hadMishap() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.mishaps > 0
}

// fate is what becomes of one request.
type fate struct {
	delay               time.Duration
	refused, unanswered bool
}

func (s *sink) nextFate() (f fate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch choice := s.random.IntN(6); {
	case s.mood == refusing || s.mood == erratic && choice == 0:
		f.refused = true
	case s.mood == erratic && choice == 1:
		f.unanswered = true
	case s.mood == slow:
		f.delay = time.Duration(s.random.IntN(400)) * time.Millisecond
	default:
		return f
	}
	s.mishaps++
	return f
}

func (s *sink) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	f := s.nextFate()
	if err != nil || f.refused {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	var events []event
	for line := range bytes.Lines(body) {
		var e event
		if json.Unmarshal(line, &e) != nil {
			e = event{Op: string(line)} // which the checker will not know
		}
		events = append(events, e)
	}
	time.Sleep(f.delay)
	s.mu.Lock()
	defer s.mu.Unlock()
	if request.URL.Path == "/"+strconv.Itoa(s.writer) {
		s.checker.receive(events)
	}
	if f.unanswered {
		panic(http.ErrAbortHandler)
	}
}
