package schema

var modifiers = []string{"LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE"}

// rowChange finds the tables that a statement writes, and reads no further.
func (p *parser) rowChange(s *Statement) {
	if p.accept("ANALYZE") && p.accept("FORMAT") { // MariaDB runs the statement that follows
		p.setting()
	}
	if p.accept("WITH") {
		s.Kind = DML
		p.skipTo("UPDATE", "DELETE", "SELECT")
	}
	switch {
	case p.accept("INSERT", "REPLACE"):
		s.Kind = DML
		p.skipAll(modifiers...)
		p.accept("INTO")
		p.target(s)
	case p.accept("LOAD DATA", "LOAD XML"):
		s.Kind = DML
		p.skipTo("INTO TABLE")
		p.expect("INTO TABLE")
		p.target(s)
	case p.accept("UPDATE", "DELETE"):
		s.Kind = DML
		p.skipAll(modifiers...)
		p.accept("HISTORY FROM", "FROM")
		p.joinedTables(s)
	case p.accept("SELECT", "DO", "CALL", "("):
		s.Kind = DML // logged only if a routine wrote, and that could be anywhere
	}
}

// joinedTables takes every table before SET or WHERE as a target, even one
// that is only read. So it does with an alias in DELETE's first list.
func (p *parser) joinedTables(s *Statement) {
	wantTable, joined := true, false
	for !p.atEnd() && !p.at("SET", "WHERE", "ORDER", "LIMIT", "RETURNING") {
		switch {
		case wantTable && p.at("( SELECT", "( WITH", "( VALUES", "( TABLE", "LATERAL", "JSON_TABLE ("):
			wantTable = false
			p.skip()
		case wantTable && p.accept("(", "{ OJ"):
		case wantTable:
			wantTable = false
			// A name in DELETE's first list that cannot be read as a table is an alias. The table itself follows later.
			if p.secondIs(". *") || p.query.Database == "" && !p.secondIs(".") {
				p.advance()
			} else {
				p.target(s)
			}
		case p.accept("FOR JOIN", "FOR ORDER"): // in an index hint
		case p.accept("JOIN", "STRAIGHT_JOIN"):
			wantTable, joined = true, true
		case p.accept(",", "FROM"), !joined && p.accept("USING"): // after a join, USING lists columns
			wantTable = true
		default:
			p.skip()
		}
	}
	s.TargetsUnknown = p.err != nil
}
