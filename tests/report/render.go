package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

var units = []struct{ unit, heading string }{
	{rate, "Rows a second"}, {"cpu-ns/row", "CPU ns a row"}, {"peak-MB", "Peak MB"}, {"p50-ms", "p50 ms"}, {"p99-ms", "p99 ms"},
	{"start-s", "Start, s"}, {"checkpoint-bytes", "Checkpoint bytes"},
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

func tables(jobs []*job) string {
	var text strings.Builder
	row := func(cells []string) { text.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	for _, j := range jobs {
		headings := []string{"Shape", "By"}
		var columns []func(*result) float64
		add := func(heading string, value func(*result) float64) {
			if slices.ContainsFunc(j.results, func(r *result) bool { return value(r) != 0 }) {
				headings, columns = append(headings, heading), append(columns, value)
			}
		}
		for _, u := range units {
			add(u.heading, func(r *result) float64 { return r.value(u.unit) })
		}
		add("Sluice ÷ this", j.ratio)
		fmt.Fprintf(&text, "\n### %s\n\n", j.name)
		row(headings)
		row(slices.Concat([]string{"---", "---"}, slices.Repeat([]string{"--:"}, len(columns))))
		for _, r := range j.results {
			cells := []string{r.shape, r.by}
			for _, value := range columns {
				cells = append(cells, figure(value(r)))
			}
			row(cells)
		}
	}
	return text.String()
}

// draw shows, for each job and peer, a dot for the ratio on each shape.
func draw(jobs []*job) string {
	const left, perDoubling, rowHeight, top, least, doublings = 330.0, 60.0, 22, 30, -2, 8
	x := func(ratio float64) float64 { return left + perDoubling*min(max(math.Log2(ratio)-least, 0), doublings) }
	var rows strings.Builder
	y := top
	for _, j := range jobs {
		var peers []string
		for _, r := range j.results {
			if j.ratio(r) > 0 && !slices.Contains(peers, r.by) {
				peers = append(peers, r.by)
			}
		}
		for _, peer := range peers {
			y += rowHeight
			fmt.Fprintf(&rows, `<text x="%v" y="%d" text-anchor="end">%s ÷ %s</text>`+"\n", left-12, y+4, j.name, html.EscapeString(peer))
			for _, r := range j.results {
				if ratio := j.ratio(r); r.by == peer && ratio > 0 {
					fmt.Fprintf(&rows, `<circle cx="%.0f" cy="%d" r="5" fill="#1769aa" fill-opacity=".55"><title>%s: %s</title></circle>`+"\n",
						x(ratio), y, html.EscapeString(r.shape), figure(ratio))
				}
			}
		}
	}
	var grid strings.Builder
	for power := least; power <= least+doublings; power++ {
		ratio, color := math.Exp2(float64(power)), "#ddd"
		if power == 0 {
			color = "#444"
		}
		fmt.Fprintf(&grid, `<path d="M%.0f %dV%d" stroke="%s"/><text x="%.0[1]f" y="%[5]d" text-anchor="middle">%[6]v×</text>`+"\n", x(ratio), top+4, y+12, color, top-4, ratio)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%v" height="%d" font-family="sans-serif" font-size="13">`+
		`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s%s</svg>\n", left+doublings*perDoubling+30, y+20, grid.String(), rows.String())
}
