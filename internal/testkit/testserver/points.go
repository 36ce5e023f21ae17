package testserver

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/point"
)

// pointStore keeps what a stand-in has stored, by database or category.
type pointStore struct {
	mu     sync.Mutex // guards the stand-in's own state too
	points map[string][]point.Point
}

// Stored returns the points of a database or a category, in the order of their arrival.
func (s *pointStore) Stored(destination string) []point.Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.points[destination])
}

func (s *pointStore) keep(destination string, points []point.Point) {
	if s.points == nil {
		s.points = map[string][]point.Point{}
	}
	s.points[destination] = append(s.points[destination], points...)
}

// readLines returns the points before the first line that cannot be read.
func readLines(r *http.Request) (points []point.Point, isEmpty bool, err error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, false, err
	}
	err = point.EachLine(string(body), point.TimeFormat{Unit: time.Nanosecond}, func(p *point.Point) error {
		points = append(points, point.Point{Measurement: p.Measurement, Tags: slices.Clone(p.Tags), Fields: slices.Clone(p.Fields), Time: p.Time})
		return nil
	})
	return points, len(body) == 0, err
}

func answerJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}
