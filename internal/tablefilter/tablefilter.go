// Package tablefilter matches tables against the patterns of `tables` and
// `exclude_tables`.
package tablefilter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var systemDatabases = []string{"mysql", "sys", "information_schema", "performance_schema"}

// Pattern is one entry of a list.
type Pattern struct {
	Text string
	// Regexp matches "database.table".
	Regexp *regexp.Regexp
	// database and wholeDatabase are set for a wildcard pattern only.
	database      *regexp.Regexp
	wholeDatabase bool
}

// Filter selects tables. Matching costs a regular expression, so callers keep
// the answer for each table.
type Filter struct{ Include, Exclude []Pattern }

// Compile parses a list of patterns.
func Compile(texts []string) ([]Pattern, error) {
	patterns := make([]Pattern, len(texts))
	for i, text := range texts {
		pattern, err := compile(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		patterns[i] = pattern
	}
	return patterns, nil
}

func compile(text string) (Pattern, error) {
	if len(text) > 2 && text[0] == '/' && text[len(text)-1] == '/' {
		expression, err := regexp.Compile(text[1 : len(text)-1])
		return Pattern{Text: text, Regexp: expression}, err
	}
	plain := strings.ReplaceAll(text, "`", "")
	database, table, found := strings.Cut(plain, ".")
	switch {
	case strings.ContainsAny(plain, `\|^()[]`) || strings.HasPrefix(plain, ".*"):
		return Pattern{}, fmt.Errorf("%q looks like a regular expression: put it between slashes, as in /%s/", text, text)
	case strings.Contains(plain, ","):
		return Pattern{}, fmt.Errorf("%q holds a comma: make each table its own entry of the list", text)
	case !found || database == "" || table == "":
		return Pattern{}, fmt.Errorf("%q is not database.table: write %[2]s.* for a database, or *.%[2]s for a table in any database",
			text, strings.Trim(plain, "."))
	}
	return Pattern{Text: text, Regexp: wildcard(plain), database: wildcard(database), wholeDatabase: table == "*"}, nil
}

func wildcard(text string) *regexp.Regexp {
	return regexp.MustCompile("(?is)^" + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + "$")
}

// Match reports whether a table is followed. An empty table asks about the
// database itself, as for its DDL.
func (f Filter) Match(database, table string) bool { return f.MatchInSchema(database, "", table) }

// MatchInSchema is Match for a source with schemas, where a pattern may also be
// database.schema.table.
func (f Filter) MatchInSchema(database, schema, table string) bool {
	matches := func(p Pattern) bool {
		return p.Regexp.MatchString(database+"."+table) || schema != "" && p.Regexp.MatchString(database+"."+schema+"."+table)
	}
	includes, excludes := matches, matches
	if table == "" {
		includes = func(p Pattern) bool { return p.database != nil && p.database.MatchString(database) || matches(p) }
		excludes = func(p Pattern) bool { return p.wholeDatabase && p.database.MatchString(database) }
	}
	if slices.Contains(systemDatabases, strings.ToLower(database)) {
		// Only a pattern that names a system schema brings it in.
		return slices.ContainsFunc(f.Include, func(p Pattern) bool {
			return strings.Contains(strings.ToLower(p.Text), strings.ToLower(database)) && includes(p)
		}) && !slices.ContainsFunc(f.Exclude, excludes)
	}
	return (len(f.Include) == 0 || slices.ContainsFunc(f.Include, includes)) && !slices.ContainsFunc(f.Exclude, excludes)
}

// Mentions reports whether the text of an included pattern holds a lower-case word.
// That is how users ask for a table that is otherwise left out.
func (f Filter) Mentions(word string) bool {
	return slices.ContainsFunc(f.Include, func(p Pattern) bool { return strings.Contains(strings.ToLower(p.Text), word) })
}
