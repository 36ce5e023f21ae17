package schema

import (
	"strings"

	"github.com/sluice/sluice/internal/change"
)

// Foreign says how a statement that may be another database's names its tables. Of
// such a statement only Targets, Form and what EffectOn gives can be trusted.
type Foreign struct {
	// HasSchemas makes a name in two parts schema.table, and not database.table.
	HasSchemas bool
	// Schema is that of a name which has none.
	Schema string
	// FoldBare spells a name that has no quotes. It is nil if that stays as written.
	FoldBare func(string) string
}

// isMySQL is true of any source that names its tables as MySQL does.
func (f *Foreign) isMySQL() bool { return f == nil || !f.HasSchemas && f.FoldBare == nil }

// ParseAnyMode is Parse for a source that tells neither its server nor the session's
// sql_mode. It tries each way of quoting until one lets it read the tables' names.
func ParseAnyMode(q Query) (s *Statement) {
	q.ExplicitDefaultsForTimestamp = true // a column that allows NULL loses nothing
	for _, q.SQLMode = range []uint64{0, modeANSIQuotes, modeStandard} {
		s = Parse(q, Dialect{MariaDB: true, isGuess: true})
		if s.Kind != Other && !s.TargetsUnknown {
			break
		}
	}
	return s
}

// EffectOf is the effect that a statement's source stated. For an event that has come
// as plain JSON, such as through Kafka, it is found from the SQL, in which a name
// with no database is taken to be in the event's.
func EffectOf(e *change.Event) *change.Effect {
	if e.Effect != nil {
		return e.Effect
	}
	q := Query{SQL: e.SQL, Database: e.Database, Foreign: &Foreign{HasSchemas: e.Schema != "", Schema: e.Schema}}
	return ParseAnyMode(q).EffectOn(Name{Database: e.Database, Schema: e.Schema, Table: e.Table})
}

// foreignTableName reads up to three parts, with PostgreSQL's ONLY before and * after.
func (p *parser) foreignTableName() Name {
	if ahead := *p; ahead.accept("ONLY") && (ahead.token.isName() || ahead.token.kind == stringToken) {
		*p = ahead
	}
	p.accept(".")
	var parts []string
	for more := true; more; more = len(parts) < 3 && p.accept(".") {
		parts = append(parts, p.foreignName())
	}
	p.accept("*")
	name := Name{Database: p.query.Database, Schema: p.query.Foreign.Schema, Table: parts[len(parts)-1]}
	switch {
	case len(parts) == 3:
		name.Database, name.Schema = parts[0], parts[1]
	case len(parts) == 2 && p.query.Foreign.HasSchemas:
		name.Schema = parts[0]
	case len(parts) == 2:
		name.Database = parts[0]
	}
	return name
}

func (p *parser) foreignName() string {
	switch fold := p.query.Foreign.FoldBare; {
	case p.token.is("["): // SQL Server's quotes
		name, rest, _ := strings.Cut(p.query.SQL[p.lexer.offset:], "]")
		p.lexer.offset = len(p.query.SQL) - len(rest)
		p.advance()
		return name
	case p.token.kind == wordToken && fold != nil:
		return fold(p.name())
	}
	return p.name()
}
