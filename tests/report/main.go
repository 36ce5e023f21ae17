// Command report turns the output of `make bench` into the figures of the README
// and of docs/performance*. Of several runs of one benchmark it takes the median.
package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// pages have generated blocks.
var pages = []string{"README.md", "docs/performance.md", "docs/performance-tables.md"}

func run() error {
	r, err := load(os.DirFS("bench"))
	if err != nil {
		return err
	}
	files := map[string]string{"docs/performance.svg": r.chart()}
	for _, page := range pages {
		old, err := os.ReadFile(page)
		if err != nil {
			return err
		}
		files[page] = r.fill(string(old))
	}
	r.requireGoals()
	if err := r.lacks(); err != nil {
		return err
	}
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(name, []byte(text), 0o644))
	}
	return err
}

var block = regexp.MustCompile("(?s)(<!-- `make bench` writes (\\S+) -->\n).*?(<!-- end -->)")

var blocks = map[string]func(*report) string{
	"headlines": (*report).headlines, "mappings": (*report).mappings, "distances": (*report).distances, "lanes": (*report).lanes,
	"deliveries": (*report).deliveries, "shortfalls": (*report).shortfalls, "machine": (*report).machine, "tables": (*report).tables,
}

// fill writes each block of a page anew.
func (r *report) fill(page string) string {
	return block.ReplaceAllStringFunc(page, func(old string) string {
		parts := block.FindStringSubmatch(old)
		write, isKnown := blocks[parts[2]]
		if !isKnown {
			r.missing = append(r.missing, "the block "+parts[2])
			return old
		}
		return parts[1] + "\n" + write(r) + "\n" + parts[3]
	})
}
