package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

// size is that of a shape. A benchmark with only one has it as large.
type size int

const (
	small size = iota
	large
)

type result struct {
	shape, by string
	// samples has each run's value, by size and unit.
	samples [2]map[string][]float64
}

func (r *result) isOurs() bool { return strings.HasPrefix(r.by, "sluice") }

func (r *result) value(s size, unit string) float64 {
	values := slices.Sorted(slices.Values(r.samples[s][unit]))
	if len(values) == 0 {
		return 0
	}
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

// ratio is how many times as fast as a peer the binary is, in its slowest run on
// the shape. It is 0 if r is no peer.
func (j *job) ratio(r *result, s size) (ratio float64) {
	if r.isOurs() || r.value(s, rate) == 0 {
		return 0
	}
	for _, ours := range j.results {
		if ours.shape == r.shape && ours.isOurs() && !strings.HasPrefix(ours.by, "sluice-go") {
			if this := ours.value(s, rate) / r.value(s, rate); this > 0 && (ratio == 0 || this < ratio) {
				ratio = this
			}
		}
	}
	return ratio
}

var (
	resultLine = regexp.MustCompile(`^Benchmark(\w+)/shape=([^/]+)(/size=\d+)?/by=(\S+?)(?:-\d+)?\s+\d+\s+(.*)`)
	passLine   = regexp.MustCompile(`(?m)^PASS$`)
	failLine   = regexp.MustCompile(`(?m)^FAIL|--- FAIL`)
)

// load reads the output of each job, from a file of its own.
func load(dir fs.FS) (jobs []*job, err error) {
	names, _ := fs.Glob(dir, "*.txt") // the pattern is sound
	var outputs []io.Reader
	var failed []string
	for _, name := range names {
		output, err := fs.ReadFile(dir, name)
		if err != nil {
			return nil, err
		}
		if !passLine.Match(output) || failLine.Match(output) {
			failed = append(failed, strings.TrimSuffix(name, ".txt"))
		}
		outputs = append(outputs, bytes.NewReader(output))
	}
	if failed != nil {
		return nil, fmt.Errorf("no figure is written, since not every job has passed; fix: make bench JOBS=%q", strings.Join(failed, " "))
	}
	return parse(io.MultiReader(outputs...))
}

func parse(output io.Reader) (jobs []*job, err error) {
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		match := resultLine.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		j := findOrAdd(&jobs, &job{name: match[1]}, func(j *job) bool { return j.name == match[1] })
		shape, by, s := match[2], match[4], large
		if match[3] == "/size=1" {
			s = small
		}
		r := findOrAdd(&j.results, &result{shape, by, [2]map[string][]float64{{}, {}}}, func(r *result) bool { return r.shape == shape && r.by == by })
		for pair := range slices.Chunk(strings.Fields(match[5]), 2) {
			if value, err := strconv.ParseFloat(pair[0], 64); err == nil && len(pair) == 2 {
				r.samples[s][pair[1]] = append(r.samples[s][pair[1]], value)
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
