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
	{"CPU ns a row", "cpu-ns/row", large}, {"Server CPU ns a row", "server-cpu-ns/row", large}, {"Peak MB", "peak-MB", large},
	{"p50 ms", "p50-ms", large}, {"p99 ms", "p99-ms", large}, {"Start, s", "start-s", large}, {"Checkpoint bytes", "checkpoint-bytes", large},
	{"Checkpoint MB written", "written-MB", large}, {"Connections", "connections", large},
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

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func tables(jobs []*job) (text string) {
	for _, j := range jobs {
		text += "\n### " + j.name + "\n\n" + j.table()
	}
	return text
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
		add(c.heading, func(r *result) string { return figure(r.value(c.size, c.unit)) })
	}
	add("Sluice ÷ this", func(r *result) string { return j.ratioText(r, large) })
	add("At a tenth", func(r *result) string { return j.ratioText(r, small) })
	add("Goal", func(r *result) string { return figure(j.goal(r)) })
	text := row(headings...) + row(slices.Concat([]string{"---", "---"}, slices.Repeat([]string{"--:"}, len(cells)))...)
	for _, r := range j.results {
		line := []string{r.shape, r.by}
		for _, cell := range cells {
			line = append(line, cell(r))
		}
		text += row(line...)
	}
	return text
}

func (j *job) ratioText(r *result, s size) string {
	if j.fallsShort(r, s) {
		return "**" + figure(j.ratio(r, s)) + ", short**"
	}
	return figure(j.ratio(r, s))
}
