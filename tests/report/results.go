package main

import (
	"bufio"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const rate = "rows/s"

// job is one benchmark function, with its results in the order they ran.
type job struct {
	name    string
	results []*result
}

type result struct {
	shape, by string
	// samples has each run's value, by unit.
	samples map[string][]float64
}

func (r *result) isOurs() bool { return strings.HasPrefix(r.by, "sluice") }

func (r *result) value(unit string) float64 {
	values := slices.Sorted(slices.Values(r.samples[unit]))
	if len(values) == 0 {
		return 0
	}
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// ours is Sluice's first result on a shape, which peers are compared with.
func (j *job) ours(shape string) *result {
	if i := slices.IndexFunc(j.results, func(r *result) bool { return r.shape == shape && r.isOurs() }); i >= 0 {
		return j.results[i]
	}
	return nil
}

// ratio is how many times as fast as a peer Sluice is, or 0 if r is no peer.
func (j *job) ratio(r *result) float64 {
	if ours := j.ours(r.shape); ours != nil && !r.isOurs() && r.value(rate) > 0 {
		return ours.value(rate) / r.value(rate)
	}
	return 0
}

var resultLine = regexp.MustCompile(`^Benchmark(\w+)/shape=(\S+)/by=(\S+?)(?:-\d+)?\s+\d+\s+(.*)`)

func parse(output io.Reader) (jobs []*job, err error) {
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if strings.HasPrefix(lines.Text(), "FAIL") {
			return nil, errors.New("a benchmark failed, so no figure is written")
		}
		match := resultLine.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		j := findOrAdd(&jobs, &job{name: match[1]}, func(j *job) bool { return j.name == match[1] })
		r := findOrAdd(&j.results, &result{match[2], match[3], map[string][]float64{}}, func(r *result) bool { return r.shape == match[2] && r.by == match[3] })
		for pair := range slices.Chunk(strings.Fields(match[4]), 2) {
			if value, err := strconv.ParseFloat(pair[0], 64); err == nil && len(pair) == 2 {
				r.samples[pair[1]] = append(r.samples[pair[1]], value)
			}
		}
	}
	if len(jobs) == 0 {
		return nil, errors.New("the input has no benchmark result")
	}
	return jobs, lines.Err()
}

func findOrAdd[T any](list *[]*T, fresh *T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(*list, matches); i >= 0 {
		return (*list)[i]
	}
	*list = append(*list, fresh)
	return fresh
}
