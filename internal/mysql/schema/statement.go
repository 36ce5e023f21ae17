package schema

import (
	"cmp"

	"github.com/sluice/sluice/internal/change"
)

// Query is a logged statement with the state of the session that ran it.
type Query struct {
	// SQL is in UTF-8.
	SQL string
	// Database is the session's default.
	Database string
	SQLMode  uint64
	// ServerCharset and ServerCollation are the defaults for CREATE DATABASE, or empty if unknown.
	ServerCharset, ServerCollation string
	// UTF8MB4Collation is MySQL's default_collation_for_utf8mb4, or empty if unknown.
	UTF8MB4Collation string
	// RemapsCollations is set if the statement came with MariaDB's character_set_collations.
	RemapsCollations bool
	// MayCopyTemporary is set if a CREATE TABLE may be the server's text for one LIKE a temporary table.
	MayCopyTemporary             bool
	ExplicitDefaultsForTimestamp bool
	// Foreign is nil if the server is known to be MySQL or MariaDB.
	Foreign *Foreign
	// Session is nil if the source tells nothing of it.
	Session *Session
}

// Kind is what a statement means to a reader of row changes.
type Kind int

const (
	// Other changes no table: routines, views, grants, temporary tables...
	Other Kind = iota
	// DDL may change tables or databases.
	DDL
	// Truncate is TRUNCATE TABLE.
	Truncate
	// DML is a row change that was logged as a statement.
	DML
)

// Form is canal's name for a kind of DDL, or is empty if it has none. An ALTER TABLE
// whose first clause renames the table, or adds or drops an index, has that form.
type Form string

// The forms.
const (
	CreateTable Form = "CREATE"
	AlterTable  Form = "ALTER"
	RenameTable Form = "RENAME"
	DropTable   Form = "ERASE"
	CreateIndex Form = "CINDEX"
	DropIndex   Form = "DINDEX"
)

// Statement is a parsed Query.
type Statement struct {
	Kind Kind
	Form Form
	// Targets are the tables or databases that DDL or Truncate may change, or
	// the tables that DML names and may write.
	Targets []Name
	// TargetsUnknown says that Targets may be incomplete.
	TargetsUnknown bool
	// FillsFromSelect marks CREATE TABLE ... SELECT, whose rows are not logged.
	FillsFromSelect bool
	// Effect is that of the statement as a whole. EffectOn narrows it to one target.
	change.Effect
	// Err tells what could not be parsed.
	Err error

	query   Query
	dialect Dialect
	// alters has the clauses of ALTER TABLE, and creates those of a CREATE TABLE that lists its columns.
	alters, creates *tableChange
	// hasSequel is set if the text goes on with another statement.
	hasSequel bool
	// MariaDB can turn a partition into a table, or a table into a partition.
	splitOff, absorbed Name
	// apply does to a catalog what the statement does, and is nil if that is nothing.
	apply func(*edit)
}

// Op is the op of the events of a DDL or Truncate statement.
func (s *Statement) Op() change.Op {
	if s.Kind == Truncate {
		return change.Truncate
	}
	return change.DDL
}

// Parse reads a statement that a server has run. What it cannot understand it
// reports in Err.
func Parse(q Query, d Dialect) *Statement {
	p, s := newParser(q, d), &Statement{query: q, dialect: d}
	s.IsStrict = q.SQLMode&modeStrict != 0
	for p.accept("SET STATEMENT") {
		p.skipTo("FOR")
		p.expect("FOR")
	}
	switch {
	case p.accept("CREATE"):
		p.create(s)
	case p.accept("ALTER"):
		p.alter(s)
	case p.accept("DROP"):
		p.drop(s)
	case p.accept("RENAME TABLE", "RENAME TABLES"):
		p.renameTables(s)
	case p.accept("TRUNCATE TABLE", "TRUNCATE"):
		s.Kind, s.Action = Truncate, change.Empties
		p.targets(s)
	case p.acceptMariaDB("OPTIMIZE TABLE", "OPTIMIZE TABLES"):
		p.optimize(s)
	default:
		p.rowChange(s)
	}
	s.Err = cmp.Or(s.Err, p.err)
	s.hasSequel = p.accept(";") && !p.atEnd()
	s.TargetsUnknown = s.TargetsUnknown || s.Kind != Other && len(s.Targets) == 0
	s.Targets = distinct(s.Targets)
	s.RemovesRows = s.RemovesRows || s.Action.RemovesAllRows()
	return s
}

func distinct(names []Name) (kept []Name) {
	seen := map[Name]bool{}
	for _, name := range names {
		if !seen[name] {
			seen[name], kept = true, append(kept, name)
		}
	}
	return kept
}

// target reads the name of a table that s affects.
func (p *parser) target(s *Statement) Name {
	name := p.tableName()
	if p.err != nil {
		s.TargetsUnknown = true
	} else {
		s.Targets = append(s.Targets, name)
	}
	return name
}

func (p *parser) targets(s *Statement) {
	for more := true; more; more = p.accept(",") {
		p.target(s)
	}
}

// acceptSequence is for MariaDB, where a sequence is a table with rows. Elsewhere it is not.
func (p *parser) acceptSequence() bool { return p.query.Foreign == nil && p.accept("SEQUENCE") }

func (p *parser) create(s *Statement) {
	replace := p.accept("OR REPLACE")
	action := change.Creates
	if replace {
		action = change.Replaces
	}
	p.accept("ONLINE", "OFFLINE")
	switch {
	case p.accept("TABLE", "EXTERNAL TABLE"):
		s.Kind, s.Form, s.Action = DDL, CreateTable, action
		p.createTable(s)
	case p.acceptSequence():
		s.Kind, s.Action = DDL, action
		p.createSequence(s)
	case p.accept("DATABASE", "SCHEMA"):
		s.Action, s.DropsDatabase = action, replace
		p.createDatabase(s)
	case p.at("INDEX", "UNIQUE", "FULLTEXT", "SPATIAL INDEX", "VECTOR INDEX"):
		p.createIndex(s, replace)
	}
}

func (p *parser) alter(s *Statement) {
	for p.at("ONLINE", "OFFLINE", "IGNORE") {
		if p.advance().is("IGNORE") {
			s.IsStrict = false
		}
	}
	switch {
	case p.accept("TABLE"):
		p.alterTable(s)
	case p.acceptSequence():
		s.Kind = DDL
		p.condition()
		p.target(s)
	case p.accept("DATABASE", "SCHEMA"):
		p.alterDatabase(s)
	}
}

func (p *parser) drop(s *Statement) {
	switch {
	case p.accept("TABLE", "TABLES"):
		s.Form = DropTable
		fallthrough
	case p.acceptSequence():
		s.Kind, s.Action = DDL, change.Drops
		p.condition()
		p.targets(s)
		p.skipWait()
		p.accept("RESTRICT", "CASCADE")
		p.expectEnd()
		s.TargetsUnknown = p.err != nil
		s.apply = func(e *edit) {
			for _, name := range s.Targets {
				e.dropTable(name)
			}
		}
	case p.accept("DATABASE", "SCHEMA"):
		s.Action, s.DropsDatabase = change.Drops, true
		p.condition()
		name := p.targetDatabase(s, p.name())
		s.apply = func(e *edit) { e.catalog = e.catalog.replaceDatabase(entry{name: name, state: absent}) }
	case p.accept("INDEX"):
		p.dropIndex(s)
	}
}

func (p *parser) renameTables(s *Statement) {
	s.Kind, s.Form, s.Action = DDL, RenameTable, change.Renames
	ifExists := p.condition()
	for more := true; more; more = p.accept(",") {
		from := p.target(s)
		p.skipWait()
		p.expect("TO")
		s.Renames = append(s.Renames, change.Rename{From: from, To: p.target(s)})
	}
	p.expectEnd()
	s.TargetsUnknown = p.err != nil
	s.apply = func(e *edit) {
		for _, step := range s.Renames {
			e.alterTable(step.From, step.To, nil, ifExists)
		}
	}
}

// optimize is no DDL, but on MariaDB it rebuilds InnoDB tables, and so drops the
// hidden column of an index that was hashed only on request.
func (p *parser) optimize(s *Statement) {
	var names []Name
	for more := true; more; more = p.accept(",") {
		names = append(names, p.tableName())
	}
	s.apply = func(e *edit) {
		for _, name := range names {
			if t := e.catalog.Table(name); t != nil && t.Engine == "innodb" {
				e.alterTable(name, name, &tableChange{}, false)
			}
		}
	}
}

func (p *parser) targetDatabase(s *Statement, database string) Name {
	s.Kind = DDL
	name := p.dialect.Fold(Name{Database: database})
	if database != "" {
		s.Targets = append(s.Targets, name)
	}
	return name
}

func (p *parser) createDatabase(s *Statement) {
	ifNotExists := p.condition()
	name := p.targetDatabase(s, p.name())
	charset, spec := p.databaseCharset()
	if charset == "" || charset == inherited {
		charset = p.query.ServerCharset
	}
	collation := spec.in(charset, collationOf(p.query.ServerCollation))
	s.apply = func(e *edit) { e.createDatabase(name, charset, collation, ifNotExists) }
}

func (p *parser) alterDatabase(s *Statement) {
	database := p.query.Database
	// The name is optional, and may look like an option.
	withoutName := *p
	withoutName.databaseCharset()
	if withoutName.err != nil {
		database = p.name()
	}
	name := p.targetDatabase(s, database)
	charset, spec := p.databaseCharset()
	if !spec.isGiven {
		return
	}
	s.apply = func(e *edit) {
		now := charset
		switch now {
		case "":
			now = e.catalog.lookup(name).charset
		case inherited:
			now = s.query.ServerCharset
		}
		e.alterDatabase(name, now, spec.in(now, ""))
	}
}

// databaseCharset reads a database's options.
func (p *parser) databaseCharset() (charset string, collation collationSpec) {
	for !p.atEnd() {
		switch {
		case p.accept("DEFAULT", "UPGRADE DATA DIRECTORY NAME"), p.charsetClause(&charset, &collation):
		case p.accept("COMMENT", "ENCRYPTION", "READ ONLY"):
			p.setting()
		default:
			p.fail("a database option")
		}
	}
	return charset, collation
}
