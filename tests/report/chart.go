package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

var colors = map[bool]string{false: "#1769aa", true: "#d9480f"}

// chart shows, for each job and peer that has a goal, a dot for the ratio on each large shape.
func (r *report) chart() string {
	const left, perDoubling, rowHeight, top, least, doublings = 330.0, 60.0, 22, 30, -2, 7
	x := func(ratio float64) float64 { return left + perDoubling*min(max(math.Log2(ratio)-least, 0), doublings) }
	var rows strings.Builder
	y := top
	for _, j := range r.jobs {
		var peers []string
		for _, r := range j.results {
			if goals[j.name+" "+r.by] > 0 && !r.isOurs() && !slices.Contains(peers, r.by) {
				peers = append(peers, r.by)
			}
		}
		for _, peer := range peers {
			y += rowHeight
			fmt.Fprintf(&rows, `<text x="%v" y="%d" text-anchor="end">%s ÷ %s</text>`+"\n", left-12, y+4, j.name, html.EscapeString(peer))
			for _, r := range j.results {
				if c := j.compare(r, large); r.by == peer && c.ratio > 0 {
					fmt.Fprintf(&rows, `<circle cx="%.0f" cy="%d" r="5" fill=%q fill-opacity=".55"><title>%s: %s</title></circle>`+"\n",
						x(c.ratio), y, colors[c.fallsShort()], html.EscapeString(r.shape), figure(c.ratio))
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
