package schema

import "strings"

const sequenceColumns = `(next_not_cached_value bigint(21) NOT NULL, minimum_value bigint(21) NOT NULL,
	maximum_value bigint(21) NOT NULL, start_value bigint(21) NOT NULL, increment bigint(21) NOT NULL,
	cache_size bigint(21) unsigned NOT NULL, cycle_option tinyint(1) unsigned NOT NULL,
	cycle_count bigint(21) NOT NULL) SEQUENCE=1`

// queryStarts are the ways in which the SELECT of a CREATE TABLE can begin.
var queryStarts = []string{
	"AS", "IGNORE", "REPLACE", "SELECT", "TABLE", "VALUES", "WITH",
	"( SELECT", "( TABLE", "( VALUES", "( WITH", "( (",
}

func (p *parser) createTable(s *Statement) {
	ifNotExists := p.condition()
	name := p.target(s)
	if p.accept("LIKE", "( LIKE") {
		source := p.tableName()
		p.accept(")")
		p.expectEnd()
		// The server writes the copy's definition anew.
		s.apply = func(e *edit) {
			e.createTable(name, ifNotExists, e.changed(e.catalog.Table(source), &tableChange{reorders: true}))
		}
		return
	}
	rest := p.query.SQL[p.token.offset:]
	p.serverWritten = strings.HasPrefix(rest, "(\n  `") || strings.HasPrefix(rest, "(\n  \"")

	if ahead := *p; ahead.findQuery() {
		s.FillsFromSelect, s.AddsRows = true, true
		p.fail("columns that do not come from a SELECT")
	}
	change := p.tableDefinition()
	change.hidesCharset = p.serverWritten && p.query.SQLMode&modesWithoutOptions != 0 && change.charset == ""
	if p.serverWritten && p.query.MayCopyTemporary {
		change.collation.isGiven = true // the table has the temporary one's, even if the text leaves it out
	}
	s.creates = change
	s.apply = func(e *edit) { e.createTable(name, ifNotExists, e.changed(emptyTable(name), change)) }
}

func emptyTable(name Name) *Table { return &Table{Name: name, Charset: inherited} }

// findQuery looks for a SELECT without needing to understand what is before it.
func (p *parser) findQuery() bool {
	for !p.atEnd() {
		if !p.accept("WITH SYSTEM") && p.at(queryStarts...) {
			return true
		}
		if p.accept("HASH", "RANGE", "LIST") && !p.at("(") { // an expression, which may start with "(("
			continue
		}
		p.skip()
	}
	return false
}

func (p *parser) createSequence(s *Statement) {
	ifNotExists := p.condition()
	name := p.target(s)
	change := newParser(Query{SQL: sequenceColumns}, p.dialect).tableDefinition()
	for !p.atEnd() {
		if p.at("AS") {
			p.fail("a sequence of the default type")
		} else if !p.tableOption(change) {
			p.advance()
		}
	}
	s.apply = func(e *edit) { e.createTable(name, ifNotExists, e.changed(emptyTable(name), change)) }
}

func (p *parser) tableDefinition() *tableChange {
	change := &tableChange{}
	p.expect("(")
	p.definitions(change, false)
	for p.tableOption(change) || p.accept(",", "START TRANSACTION") {
		continue
	}
	if !p.at("PARTITION BY") {
		p.expectEnd()
	}
	return change
}

// definitions reads columns and constraints up to and with the closing ")".
func (p *parser) definitions(change *tableChange, ifNotExists bool) {
	for more := true; more; more = p.accept(",") {
		if !p.constraint(change) {
			p.column(change, columnSpec{Column: Column{Name: p.columnName()}, conditional: ifNotExists})
		}
		p.limitSize(change)
	}
	p.expect(")")
}

func (p *parser) limitSize(change *tableChange) {
	if len(change.columns)+len(change.indexes)+len(change.columnEdits)+len(change.indexEdits)+len(change.notNull) > maxItems {
		p.fail("fewer columns and indexes")
	}
}

// plainOptions take a value and change no column.
var plainOptions = []string{
	"ALGORITHM", "AUTOEXTEND_SIZE", "AUTO_INCREMENT", "AVG_ROW_LENGTH", "CHECKSUM", "COMMENT", "COMPRESSION",
	"CONNECTION", "DATA DIRECTORY", "DELAY_KEY_WRITE", "ENCRYPTION", "ENGINE_ATTRIBUTE", "INDEX DIRECTORY",
	"INSERT_METHOD", "KEY_BLOCK_SIZE", "LOCK", "MAX_ROWS", "MIN_ROWS", "PACK_KEYS", "PAGE_CHECKSUM", "PASSWORD",
	"ROW_FORMAT", "SECONDARY_ENGINE", "SECONDARY_ENGINE_ATTRIBUTE", "STATS_AUTO_RECALC", "STATS_PERSISTENT",
	"STATS_SAMPLE_PAGES", "STORAGE", "TABLESPACE", "TABLE_CHECKSUM", "TRANSACTIONAL",
}

func (p *parser) tableOption(change *tableChange) bool {
	p.accept("DEFAULT")
	switch {
	case p.charsetClause(&change.charset, &change.collation):
	case p.accept("ENGINE", "STORAGE ENGINE"):
		change.engine = p.setting()
	case p.accept("WITH SYSTEM VERSIONING"):
		change.addsVersioning = true
	case p.accept("SEQUENCE"):
		change.sequence = p.setting()
	case p.accept("UNION =", "UNION"):
		p.skipParentheses()
	case p.accept(plainOptions...):
		p.setting()
	default:
		return p.skipEngineOption()
	}
	return true
}
