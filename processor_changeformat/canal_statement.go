package changeformat

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// statement is a message that waits for the other tables of its SQL. A statement
// comes once for each table that it names, and canal sends it once.
type statement struct {
	msg *service.Message
	change.Event
	kind string
	// isNamed is set once a rename's database is known. Its SQL may leave that to the session.
	isNamed bool
}

func (c *canal) addStatement(out *output, msg *service.Message, e *change.Event) {
	if s := c.statement; s != nil && e.Origin != nil && e.Origin == s.Origin && e.Op == s.Op && e.SQL == s.SQL {
		if s.kind == "RENAME" && !s.isNamed && strings.EqualFold(e.Table, s.Table) {
			s.Database, s.Table, s.isNamed = e.Database, e.Table, true
		}
		return
	}
	c.end(out)
	s := &statement{msg: msg, Event: *e, kind: statementType(e)}
	if s.kind == "RENAME" { // canal gives the first new name
		database, table := renamedTo(e.SQL)
		s.Database, s.Table = cmp.Or(database, e.Database), cmp.Or(table, e.Table)
		s.isNamed = database != ""
	}
	c.statement = s
}

func (c *canal) endStatement(out *output) {
	s := c.statement
	body := c.appendHead(append(emptied(c.body), `{"data":null`...), &s.Event)
	body = jsonwrite.AppendString(append(body, `,"isDdl":true,"mysqlType":null,"old":null,"pkNames":null,"sql":`...), s.SQL)
	c.body, c.statement = c.appendTail(append(body, `,"sqlType":null`...), &s.Event, s.kind), nil
	if result := out.add(s.msg, c.body); result != nil && s.kind == "RENAME" {
		result.MetaSetMut(change.MetaDatabase, s.Database)
		result.MetaSetMut(change.MetaTable, s.Table)
	}
}

// sqlNoise is a quoted name or a comment. A version comment holds real SQL.
var sqlNoise = regexp.MustCompile("(?s)`(?:[^`]|``)*`" + `|"(?:[^"]|"")*"|/\*M?!\d*|/\*.*?\*/|\*/|(?:--\s|#)[^\n]*`)

const alterTable = `^ALTER (?:ONLINE |IGNORE )*TABLE (?:IF EXISTS )?[^ .]+(?: ?\. ?[^ .]+)? `

// statementTypes are canal's names for DDL. The first match wins, and an ALTER
// TABLE is named for its first clause.
var statementTypes = []struct {
	name string
	form *regexp.Regexp
}{
	{"CINDEX", regexp.MustCompile(`^CREATE (?:\w+ ){0,3}?(?:INDEX|(TABLE|DATABASE|SCHEMA)) |` + alterTable + `ADD (?:CONSTRAINT (?:\S+ )?)?(?:INDEX|KEY|UNIQUE|PRIMARY|FULLTEXT|SPATIAL)\b`)},
	{"DINDEX", regexp.MustCompile(`^DROP INDEX |` + alterTable + `DROP (?:INDEX|KEY)\b`)},
	{"RENAME", regexp.MustCompile(`^RENAME TABLES? |` + alterTable + `RENAME (?:(COLUMN|INDEX|KEY) )?`)},
	{"CREATE", regexp.MustCompile(`^CREATE (?:OR REPLACE )?TABLE `)},
	{"ALTER", regexp.MustCompile(`^ALTER (?:ONLINE |IGNORE )*TABLE `)},
	{"ERASE", regexp.MustCompile(`^DROP TABLES? `)},
}

func statementType(e *change.Event) string {
	if e.Op == change.Truncate {
		return "TRUNCATE"
	}
	words := sqlNoise.ReplaceAllStringFunc(e.SQL, func(noise string) string {
		if noise[0] == '`' || noise[0] == '"' {
			return " name "
		}
		return " "
	})
	words = strings.ToUpper(strings.Join(strings.Fields(words), " "))
	for _, kind := range statementTypes {
		// A form's group catches the words that rule it out.
		if match := kind.form.FindStringSubmatch(words); match != nil && (len(match) == 1 || match[1] == "") {
			return kind.name
		}
	}
	return "QUERY"
}

var sqlToken = regexp.MustCompile(sqlNoise.String() + `|[\w$\x{80}-\x{FFFF}]+|\.`)

// renamedTo reads the first new name of a RENAME TABLE, or an ALTER TABLE that starts with a rename.
func renamedTo(sql string) (database, table string) {
	tokens := slices.DeleteFunc(sqlToken.FindAllString(sql, -1), func(token string) bool { return strings.ContainsAny(token[:1], "/*-#") })
	is := func(i int, word string) bool {
		return i < len(tokens) && strings.EqualFold(tokens[i], word) && (i == 0 || tokens[i-1] != ".")
	}
	keyword, at := "RENAME", 0
	if is(0, "RENAME") {
		keyword = "TO"
	}
	for at < len(tokens) && !is(at, keyword) {
		at++
	}
	if at++; is(at, "TO") || is(at, "AS") {
		at++
	}
	switch name := tokens[min(at, len(tokens)):]; {
	case len(name) >= 3 && name[1] == ".":
		return unquoted(name[0]), unquoted(name[2])
	case len(name) > 0:
		return "", unquoted(name[0])
	}
	return "", ""
}

func unquoted(name string) string {
	if quote := name[:1]; quote == "`" || quote == `"` {
		return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
	}
	return name
}
