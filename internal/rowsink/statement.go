package rowsink

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

// removal is what a statement does to a table's rows without any row event.
type removal uint8

const (
	noRows removal = iota
	// allRows leaves the table empty or gone.
	allRows
	// unknownRows is all else that a sink cannot follow: a partition that goes, a
	// table that changes its name, a database that takes unnamed tables with it.
	unknownRows
)

// sqlToken matches a comment, the start of a version comment (whose content
// counts), quoted text, a word or any other character.
var sqlToken = regexp.MustCompile(`(?s)/\*M?!\d*|/\*.*?\*/|\*/|(?:#|--\s)[^\n]*` +
	"|`(?:[^`]|``)*`" + `|"(?:[^"\\]|\\.|"")*"|'(?:[^'\\]|\\.|'')*'|[\w$\x{80}-\x{10FFFF}]+|\S`)

// words is a statement's tokens. Quoted ones keep their quotes, so that they
// never pass for keywords.
type words []string

func split(sql string) words {
	return slices.DeleteFunc(sqlToken.FindAllString(sql, -1), func(token string) bool {
		return token[0] == '#' || token == "*/" || strings.HasPrefix(token, "/*") || strings.HasPrefix(token, "--")
	})
}

// accept passes the first of the phrases that comes next.
func (w *words) accept(phrases ...string) bool {
	for _, phrase := range phrases {
		rest := *w
		for word := range strings.SplitSeq(phrase, " ") {
			if len(rest) == 0 || !strings.EqualFold(rest[0], word) {
				rest = nil
				break
			}
			rest = rest[1:]
		}
		if rest != nil {
			*w = rest
			return true
		}
	}
	return false
}

func (w *words) next() (word string) {
	if len(*w) > 0 {
		word, *w = (*w)[0], (*w)[1:]
	}
	return word
}

// skipPast passes everything up to and including the phrase.
func (w *words) skipPast(phrase string) {
	for len(*w) > 0 && !w.accept(phrase) {
		w.next()
	}
}

// table reads a name and drops its database.
func (w *words) table() string {
	name := w.next()
	for w.accept(".") {
		name = w.next()
	}
	return strings.Trim(name, "`\"")
}

// removalOf reads just enough of a statement to tell what it does to the rows
// of the event's table. isShadow tells the tables of an online schema change,
// whose swap leaves the same rows under the same name.
func removalOf(e *change.Event, isShadow func(table string) bool) removal {
	if e.Op == change.Truncate {
		// canal reports TRUNCATE PARTITION as a truncate too.
		if w := split(e.SQL); w.accept("ALTER") {
			return unknownRows
		}
		return allRows
	}
	// DTS may name only the database, and then any table in the statement counts.
	renamed := func(from, to string) bool {
		return (e.Table == "" || strings.EqualFold(from, e.Table)) && !isShadow(from) && !isShadow(to)
	}
	w := split(e.SQL)
	for w.accept("SET STATEMENT") {
		w.skipPast("FOR")
	}
	switch {
	case w.accept("DROP DATABASE", "DROP SCHEMA", "CREATE OR REPLACE DATABASE", "CREATE OR REPLACE SCHEMA"):
		return unknownRows
	case w.accept("DROP TABLE", "DROP TABLES", "TRUNCATE", "CREATE OR REPLACE TABLE"):
		if e.Table != "" {
			return allRows
		}
		for w.accept("IF EXISTS"); len(w) > 0; w.skipPast(",") {
			if !isShadow(w.table()) {
				return unknownRows
			}
		}
	case w.accept("RENAME TABLE", "RENAME TABLES"):
		for w.accept("IF EXISTS"); len(w) > 0; w.skipPast(",") {
			from := w.table()
			if w.skipPast("TO"); renamed(from, w.table()) {
				return unknownRows
			}
		}
	case w.accept("ALTER"):
		for w.accept("ONLINE", "OFFLINE", "IGNORE") {
			continue
		}
		if w.accept("TABLE") {
			return alterRemoval(w, renamed)
		}
	}
	return noRows
}

func alterRemoval(w words, renamed func(from, to string) bool) removal {
	w.accept("IF EXISTS", "ONLY")
	for from := w.table(); len(w) > 0; {
		switch {
		case w.accept("DROP PARTITION", "TRUNCATE PARTITION", "EXCHANGE PARTITION", "DISCARD PARTITION", "DETACH PARTITION",
			"DISCARD TABLESPACE", "CONVERT PARTITION", "CONVERT TABLE"):
			return unknownRows
		case w.accept("RENAME COLUMN", "RENAME INDEX", "RENAME KEY", "RENAME CONSTRAINT"):
		case w.accept("RENAME"):
			w.accept("TO", "AS", "=")
			if renamed(from, w.table()) {
				return unknownRows
			}
		default:
			w.next()
		}
	}
	return noRows
}
