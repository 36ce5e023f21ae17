// Command report turns the output of `make bench` into the figures of the README
// and of docs/performance*. Of several runs of one benchmark it takes the median.
// With the argument `sql` it writes only the figures of sql_writer.
package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// pages have generated blocks.
var pages = []string{"README.md", "docs/performance.md", "docs/performance-tables.md"}

func run(args []string) error {
	isOnlySQL := slices.Equal(args, []string{"sql"})
	if len(args) > 0 && !isOnlySQL {
		return errors.New("usage: report [sql]")
	}
	r, err := load(os.DirFS("bench"))
	if err != nil {
		return err
	}
	files := map[string]string{}
	for _, page := range pages {
		old, err := os.ReadFile(page)
		if err != nil {
			return err
		}
		files[page] = string(old)
	}
	parts := []*report{r.part(true)}
	if !isOnlySQL {
		others := r.part(false)
		parts, files["docs/performance.svg"] = append(parts, others), others.chart()
	}
	for _, part := range parts {
		for _, page := range pages {
			files[page] = part.fill(files[page])
		}
		part.requireGoals()
		r.missing = append(r.missing, part.missing...)
	}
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
	"sql-headlines": (*report).sqlHeadlines, "sql-shortfalls": (*report).shortfalls, "sql-machine": (*report).machine, "sql-tables": (*report).tables,
}

// fill writes anew each block of a page that is this part's.
func (r *report) fill(page string) string {
	return block.ReplaceAllStringFunc(page, func(old string) string {
		parts := block.FindStringSubmatch(old)
		write, isKnown := blocks[parts[2]]
		if !isKnown {
			r.missing = append(r.missing, "the block "+parts[2])
			return old
		}
		if strings.HasPrefix(parts[2], sqlBlocks) != r.isSQL {
			return old
		}
		return parts[1] + "\n" + write(r) + "\n" + parts[3]
	})
}
