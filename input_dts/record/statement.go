package record

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
)

const (
	sqlSpace = `(?:\s|/\*.*?\*/|(?:--|#)[^\n]*\n)*`
	sqlName  = "(?:`(?:[^`]|``)+`" + `|"(?:[^"]|"")+"|\[[^\]]+\]|[\w$\x{80}-\x{10FFFF}]+)`
	sqlTable = sqlName + `(?:\s*\.\s*` + sqlName + `){0,2}`
)

var (
	truncatePattern = regexp.MustCompile(`(?is)^` + sqlSpace + `truncate\b` + sqlSpace + `(?:table\b` + sqlSpace + `)?`)
	// targetPattern is one table of a list, which PostgreSQL allows.
	targetPattern = regexp.MustCompile(`(?is)^(?:only\s+)?(` + sqlTable + `)[\s*]*(,` + sqlSpace + `)?`)
	// wholeTablePattern finds what may empty, drop or rename a table.
	wholeTablePattern = regexp.MustCompile(`(?is)\b(?:truncate|rename|drop` + sqlSpace + `tables?|or` + sqlSpace + `replace)\b`)
	namePattern       = regexp.MustCompile(sqlName)
)

func (d *Decoder) appendStatement(batch *change.Batch, offset int64) error {
	r := &d.reader
	var s subject
	s.read(r)
	skipFields(r)
	switch r.choice(formCount) {
	case formString:
		r.bytes()
	case formArray:
		if r.block() != 0 {
			return errors.New("it is a statement with a row image")
		}
	}
	if r.choice(formCount) != formString {
		return errors.New("it is a statement with no text")
	}
	sql := string(r.bytes())
	if r.err != nil {
		return r.err
	}
	object, err := s.physicalName()
	if err != nil {
		return err
	}
	op, targets := change.Truncate, truncatedTables(sql, object, d.header.source)
	if len(targets) == 0 {
		op, targets = change.DDL, []change.Shape{object}
	}
	for i, target := range targets {
		n := d.catalog.nameOf(target, s.shardTags(), true)
		if !n.selected {
			continue
		}
		if !utf8.ValidString(sql) {
			return errors.New("its statement is not valid UTF-8")
		}
		d.setOrigin(batch, &s, offset)
		if n.isMerged && wholeTablePattern.MatchString(sql) {
			// The other shards keep their rows, so no sink may empty the logical table.
			// Under its database's name, the statement stops those that keep a copy.
			batch.AddStatement(change.DDL, change.Name{Database: n.Database}, sql, nil, i)
		} else {
			batch.AddStatement(op, change.Name{Database: n.Database, Schema: n.Schema, Table: n.Name}, sql, nil, i)
		}
	}
	if !d.inTransaction {
		batch.EndTransaction()
	}
	return nil
}

func skipFields(r *reader) {
	switch r.choice(formCount) {
	case formString:
		r.bytes()
	case formArray:
		for range r.items {
			r.bytes()
			r.long()
		}
	}
}

// truncatedTables returns what sql empties. DTS sends a TRUNCATE as any other
// DDL, and may name only its database.
func truncatedTables(sql string, object change.Shape, source sourceType) (tables []change.Shape) {
	start := truncatePattern.FindString(sql)
	if start == "" {
		return nil
	}
	for rest, more := sql[len(start):], true; more; {
		match := targetPattern.FindStringSubmatch(rest)
		if match == nil {
			break
		}
		tables = append(tables, resolve(namePattern.FindAllString(match[1], -1), object, source))
		rest, more = rest[len(match[0]):], match[2] != ""
	}
	if len(tables) == 1 && object.Name != "" {
		return []change.Shape{object}
	}
	return tables
}

// resolve completes a name from the record's own.
func resolve(parts []string, table change.Shape, source sourceType) change.Shape {
	for i, part := range parts {
		parts[i] = unquote(part, source)
	}
	table.Name = parts[len(parts)-1]
	switch {
	case len(parts) == 3:
		table.Database, table.Schema = parts[0], parts[1]
	case len(parts) == 2 && (source.isMySQL() || source == sourceOracle):
		table.Database = parts[0]
	case len(parts) == 2:
		table.Schema = parts[0]
	}
	return table
}

func unquote(name string, source sourceType) string {
	switch quote := name[:1]; {
	case quote == "`" || quote == `"` || quote == "[":
		closing := name[len(name)-1:]
		return strings.ReplaceAll(name[1:len(name)-1], closing+closing, closing)
	case source.isPostgreSQL():
		return strings.ToLower(name)
	case source == sourceOracle:
		return strings.ToUpper(name)
	}
	return name
}
