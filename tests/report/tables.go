package main

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

var columns = []struct {
	heading, unit string
	size          size
}{
	{"Rows", "rows", large}, {"Rows a second", rate, large}, {"At a tenth the size", rate, small},
	{"CPU ns a row", "cpu-ns/row", large}, {"Server CPU ns a row", "server-cpu-ns/row", large}, {"Peak MB", peak, large},
	{"p50 ms", "p50-ms", large}, {"p99 ms", p99, large}, {"Start, s", "start-s", large}, {"Checkpoint bytes", "checkpoint-bytes", large},
	{"Checkpoint MB written", "written-MB", large}, {"Connections", "connections", large}, {"Flushes", "flushes", large},
	{"ns a change", "ns/op", large}, {"Allocations a change", "allocs/op", large},
}

// figure keeps three digits, which is more than the runs agree on.
func figure(value float64) string {
	if value == 0 {
		return ""
	}
	unit := math.Pow10(int(math.Log10(value)) - 2)
	if value >= 100 {
		return humanize.Comma(int64(math.Round(value/unit) * unit))
	}
	return fmt.Sprintf("%.3g", value)
}

// roughly keeps two digits of a ratio.
func roughly(value float64) string {
	if value >= 10 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.2g", value)
}

func code(name string) string { return "`" + name + "`" }

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// heading starts a table whose first columns are text, and whose others are numbers.
func heading(texts int, names ...string) string {
	return row(names...) + row(slices.Concat(slices.Repeat([]string{"---"}, texts), slices.Repeat([]string{"--:"}, len(names)-texts))...)
}

func (r *report) tables() string {
	var sections []string
	for _, j := range r.jobs {
		sections = append(sections, "### "+j.name+"\n\n"+j.table())
	}
	return strings.Join(sections, "\n")
}

// table leaves out the columns that the job has no figure for.
func (j *job) table() string {
	headings := []string{"Shape", "By"}
	var cells []func(*result) string
	add := func(heading string, cell func(*result) string) {
		if slices.ContainsFunc(j.results, func(r *result) bool { return cell(r) != "" }) {
			headings, cells = append(headings, heading), append(cells, cell)
		}
	}
	for _, c := range columns {
		add(c.heading, func(r *result) string { return marked(r.value(c.size, c.unit), r.exceeds(c.unit), "over") })
	}
	ratio := func(s size) func(*result) string {
		return func(r *result) string { return marked(j.compare(r, s).ratio, j.compare(r, s).fallsShort(), "short") }
	}
	add("Ratio", ratio(large))
	add("At a tenth", ratio(small))
	add("Goal", func(r *result) string {
		if c := j.compare(r, large); c.ratio > 0 {
			return figure(c.goal)
		}
		return ""
	})
	text := heading(2, headings...)
	for _, r := range j.results {
		line := []string{r.shape, r.by}
		for _, cell := range cells {
			line = append(line, cell(r))
		}
		text += row(line...)
	}
	return text
}

func marked(value float64, misses bool, how string) string {
	if misses {
		return "**" + figure(value) + ", " + how + "**"
	}
	return figure(value)
}
