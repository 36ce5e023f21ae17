package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const rate, peak, p99 = "rows/s", "peak-MB", "p99-ms"

// The contenders that are Sluice's begin with one of these.
const binary, goAPI, goFunction, plain = "sluice", "sluice-go", "sluice-go-func", "plain-"

// report is the results of all jobs, or of a part of them.
type report struct {
	jobs  []*job
	isSQL bool
	// missing names what was asked for, and not measured.
	missing []string
}

func (r *report) job(name string) *job {
	if i := slices.IndexFunc(r.jobs, func(j *job) bool { return j.name == name }); i >= 0 {
		return r.jobs[i]
	}
	return &job{name: name}
}

// result notes one that is missing, and gives one with no values in its place.
func (r *report) result(job, shape, by string) *result {
	if found := r.job(job).find(shape, by); found != nil {
		return found
	}
	r.missing = append(r.missing, fmt.Sprintf("%s on %s by %s", job, shape, by))
	return &result{}
}

func (r *report) lacks() error {
	if r.missing == nil {
		return nil
	}
	return fmt.Errorf("no figure is written, since there is no result for %s; fix: run those jobs with make bench, or correct the names in tests/report",
		strings.Join(slices.Compact(slices.Sorted(slices.Values(r.missing))), ", "))
}

// job is one benchmark function, with its results in the order they ran.
type job struct {
	name             string
	results          []*result
	processor, cores string
}

func (j *job) where(matches func(*result) bool) []*result {
	return slices.DeleteFunc(slices.Clone(j.results), func(r *result) bool { return !matches(r) })
}

// find returns nil if the contender did not run on the shape.
func (j *job) find(shape, by string) *result {
	if i := slices.IndexFunc(j.results, func(r *result) bool { return r.shape == shape && r.by == by }); i >= 0 {
		return j.results[i]
	}
	return nil
}

// size is that of a shape. A benchmark with only one has it as large.
type size int

const (
	small size = iota
	large
)

type result struct {
	job, shape, by string
	// samples has each run's value, by size and unit.
	samples [2]map[string][]float64
}

func (r *result) isOurs() bool {
	return strings.HasPrefix(r.by, binary) || strings.HasPrefix(r.by, plain)
}

func (r *result) isBinary() bool {
	return strings.HasPrefix(r.by, binary) && !strings.HasPrefix(r.by, goAPI)
}

// value is 0 where there is none.
func (r *result) value(s size, unit string) float64 {
	if r == nil {
		return 0
	}
	values := slices.Sorted(slices.Values(r.samples[s][unit]))
	if len(values) == 0 {
		return 0
	}
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

var (
	resultLine = regexp.MustCompile(`^Benchmark(\w+)/\w+=([^/]+)(/size=\d+)?/\w+=(\S+?)(?:#\d+)?(?:-(\d+))?\s+\d+\s+(.*)`)
	passLine   = regexp.MustCompile(`(?m)^PASS$`)
	failLine   = regexp.MustCompile(`(?m)^FAIL|--- FAIL`)
)

// load reads the output of each job, from a file of its own.
func load(dir fs.FS) (*report, error) {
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

func parse(output io.Reader) (*report, error) {
	all, lines := &report{}, bufio.NewScanner(output)
	var processor string
	for lines.Scan() {
		if name, found := strings.CutPrefix(lines.Text(), "cpu: "); found {
			processor = strings.TrimSpace(name)
		}
		match := resultLine.FindStringSubmatch(lines.Text())
		if match == nil {
			continue
		}
		j := findOrAdd(&all.jobs, &job{name: match[1]}, func(j *job) bool { return j.name == match[1] })
		j.processor, j.cores = processor, cmp.Or(match[5], "1")
		shape, by, s := match[2], match[4], large
		if match[3] == "/size=1" {
			s = small
		}
		r := findOrAdd(&j.results, &result{j.name, shape, by, [2]map[string][]float64{{}, {}}}, func(r *result) bool { return r.shape == shape && r.by == by })
		for pair := range slices.Chunk(strings.Fields(match[6]), 2) {
			if value, err := strconv.ParseFloat(pair[0], 64); err == nil && len(pair) == 2 {
				r.samples[s][pair[1]] = append(r.samples[s][pair[1]], value)
			}
		}
	}
	if len(all.jobs) == 0 {
		return nil, errors.New("the input has no benchmark result")
	}
	return all, lines.Err()
}

func findOrAdd[T any](list *[]*T, fresh *T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(*list, matches); i >= 0 {
		return (*list)[i]
	}
	*list = append(*list, fresh)
	return fresh
}
