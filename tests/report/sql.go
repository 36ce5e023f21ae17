package main

import (
	"slices"
	"strings"
)

// The jobs of sql_writer have blocks of their own, so their figures can be written without the
// other jobs' results. A part is written whole or not at all.
const sqlJobs, sqlBlocks = "SQL", "sql-" // how the names begin

// part returns the results of those jobs alone, or of all others.
func (r *report) part(isSQL bool) *report {
	part := &report{isSQL: isSQL}
	part.jobs = slices.DeleteFunc(slices.Clone(r.jobs), func(j *job) bool { return !part.covers(j.name) })
	return part
}

func (r *report) covers(job string) bool { return strings.HasPrefix(job, sqlJobs) == r.isSQL }

func (r *report) sqlHeadlines() string {
	const replica = "mysql-replica"
	text := heading(1, "Work", "Rows a second", "Beside MySQL's replica", "Into PostgreSQL", "20 ms away, beside loopback")
	add := func(work, shape, long, away string) {
		text += row(work, r.rate("SQLCopy", long, binary), r.times("SQLCopy", shape, replica), r.rate("SQLCopy", long+"-to-postgres", binary), away)
	}
	away := func(shape string) string { return r.times("SQLCopy", shape+distant, binary) }
	add("Transactions of one row", "single-row", "single-row-long", away("single-row-long"))
	add("1,000 inserts, updates and deletes, of the same rows", "mixed-same-rows", "mixed-same-rows", away("mixed-same-rows"))
	add("The same, of rows all over the table", "mixed-scattered", "mixed-scattered", away("mixed-scattered"))
	add("1,000 inserts", "inserts", "inserts", "")
	const loaded = "inserts-local-infile"
	text += row("The same, with `local_infile` on", r.rate("SQLCopy", loaded, binary), r.times("SQLCopy", loaded, replica), "", "")

	text += "\n" + heading(1, "First load into PostgreSQL", "Rows a second", "Beside `pgloader`", "20 ms away, beside loopback")
	for _, shape := range []string{"7-columns", "61-columns", "100-tables"} {
		text += row(code(shape), r.rate("SQLLoad", shape, binary), r.times("SQLLoad", shape, "pgloader"), r.timesIfRun("SQLLoad", shape+distant, binary))
	}
	memory := func(shape string) string { return figure(r.result("SQLCopy", shape, binary).value(large, peak)) }
	return text + "\nA transaction of a million rows takes " + memory("one-transaction") + " MB into MySQL, and " +
		memory("one-transaction-to-postgres") + " MB into PostgreSQL.\n"
}
