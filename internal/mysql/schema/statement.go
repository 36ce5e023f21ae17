package schema

// Query is a logged statement with the state of the session that ran it.
type Query struct {
	// SQL is in UTF-8.
	SQL string
	// Database is the session's default.
	Database string
	SQLMode  uint64
	// ServerCharset is the default for CREATE DATABASE, or empty if unknown.
	ServerCharset                string
	ExplicitDefaultsForTimestamp bool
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

// Statement is a parsed Query.
type Statement struct {
	Kind Kind
	// Targets are the tables or databases that DDL or Truncate may change, or
	// the tables that DML names and may write.
	Targets []Name
	// TargetsUnknown says that Targets may be incomplete.
	TargetsUnknown bool
	// FillsFromSelect marks CREATE TABLE ... SELECT, whose rows are not logged.
	FillsFromSelect bool
	// RemovesRows says that rows may vanish with no row event.
	RemovesRows   bool
	DropsDatabase bool
	// Err tells what could not be parsed.
	Err error

	// effect is what the statement does to a catalog, if anything.
	effect func(*edit)
}

// Parse reads a statement that a server has run. What it cannot understand it
// reports in Err.
func Parse(q Query, d Dialect) *Statement {
	p, s := newParser(q, d), &Statement{}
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
		s.Kind, s.RemovesRows = Truncate, true
		p.target(s)
	case p.acceptMariaDB("OPTIMIZE TABLE", "OPTIMIZE TABLES"):
		p.optimize(s)
	default:
		p.rowChange(s)
	}
	if s.Err == nil {
		s.Err = p.err
	}
	s.TargetsUnknown = s.TargetsUnknown || s.Kind != Other && len(s.Targets) == 0
	s.Targets = distinct(s.Targets)
	return s
}

func distinct(names []Name) []Name {
	seen := map[Name]bool{}
	var kept []Name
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

func (p *parser) create(s *Statement) {
	replace := p.accept("OR REPLACE")
	p.accept("ONLINE", "OFFLINE")
	switch {
	case p.accept("TABLE", "EXTERNAL TABLE"):
		s.RemovesRows = replace
		p.createTable(s)
	case p.accept("SEQUENCE"):
		s.RemovesRows = replace
		p.createSequence(s)
	case p.accept("DATABASE", "SCHEMA"):
		s.RemovesRows, s.DropsDatabase = replace, replace
		p.createDatabase(s)
	case p.at("INDEX", "UNIQUE", "FULLTEXT", "SPATIAL INDEX", "VECTOR INDEX"):
		p.createIndex(s, replace)
	}
}

func (p *parser) alter(s *Statement) {
	for p.accept("ONLINE", "OFFLINE", "IGNORE") {
		continue
	}
	switch {
	case p.accept("TABLE"):
		p.alterTable(s)
	case p.accept("SEQUENCE"):
		s.Kind = DDL
		p.condition()
		p.target(s)
	case p.accept("DATABASE", "SCHEMA"):
		p.alterDatabase(s)
	}
}

func (p *parser) drop(s *Statement) {
	switch {
	case p.accept("TABLE", "TABLES", "SEQUENCE"):
		s.Kind, s.RemovesRows = DDL, true
		p.condition()
		for more := true; more; more = p.accept(",") {
			p.target(s)
		}
		p.skipWait()
		p.accept("RESTRICT", "CASCADE")
		p.expectEnd()
		s.TargetsUnknown = p.err != nil
		s.effect = func(e *edit) {
			for _, name := range s.Targets {
				e.dropTable(name)
			}
		}
	case p.accept("DATABASE", "SCHEMA"):
		s.RemovesRows, s.DropsDatabase = true, true
		p.condition()
		name := p.targetDatabase(s, p.name())
		s.effect = func(e *edit) { e.dropDatabase(name) }
	case p.accept("INDEX"):
		p.dropIndex(s)
	}
}

func (p *parser) renameTables(s *Statement) {
	s.Kind = DDL
	ifExists := p.condition()
	var pairs [][2]Name
	for more := true; more; more = p.accept(",") {
		from := p.target(s)
		p.skipWait()
		p.expect("TO")
		pairs = append(pairs, [2]Name{from, p.target(s)})
	}
	p.expectEnd()
	s.TargetsUnknown = p.err != nil
	s.effect = func(e *edit) {
		for _, pair := range pairs {
			e.alterTable(pair[0], pair[1], nil, ifExists)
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
	s.effect = func(e *edit) {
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
	charset, _ := p.databaseCharset()
	s.effect = func(e *edit) { e.createDatabase(name, charset, ifNotExists) }
}

func (p *parser) alterDatabase(s *Statement) {
	database := p.query.Database
	// The name is optional, and may look like an option.
	withoutName := *p
	if withoutName.databaseCharset(); withoutName.err != nil {
		database = p.name()
	}
	name := p.targetDatabase(s, database)
	if charset, given := p.databaseCharset(); given {
		s.effect = func(e *edit) { e.alterDatabase(name, charset) }
	}
}

// databaseCharset reads a database's options. The charset is the server's if
// none is given.
func (p *parser) databaseCharset() (charset string, given bool) {
	for !p.atEnd() {
		switch {
		case p.accept("DEFAULT", "UPGRADE DATA DIRECTORY NAME"), p.charsetClause(&charset):
		case p.accept("COMMENT", "ENCRYPTION", "READ ONLY"):
			p.setting()
		default:
			p.fail("a database option")
		}
	}
	if charset == "" || charset == inherited {
		return p.query.ServerCharset, charset != ""
	}
	return charset, true
}
