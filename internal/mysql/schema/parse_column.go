package schema

// indexSpec is an index as a statement declares it.
type indexSpec struct {
	Index
	ifNotExists bool
	usingHash   bool
	// uncertain marks an index that only some versions of the server make.
	uncertain bool
}

func (c *columnSpec) makeSerial() { c.NotNull, c.AutoIncrement, c.unique = true, true, true }

// addKeys adds the indexes that the column's attributes ask for.
func (change *tableChange) addKeys(c *columnSpec, d Dialect) {
	add := func(x indexSpec) {
		x.Parts, x.ifNotExists = []Part{{Column: c.Name}}, c.conditional
		change.indexes = append(change.indexes, x)
	}
	if c.primary {
		add(indexSpec{Index: Index{Name: PrimaryIndex, Unique: true}})
	}
	if c.unique && (!c.primary || !d.MariaDB) {
		add(indexSpec{Index: Index{Unique: true}})
	}
	if c.references { // which MySQL before 9 ignores
		add(indexSpec{Index: Index{Name: c.constraint, Origin: ForForeignKey}, uncertain: !d.MariaDB})
	}
}

// columnName allows the old form table.column.
func (p *parser) columnName() string {
	name := p.name()
	for p.accept(".") {
		name = p.name()
	}
	return name
}

// column reads a definition, from the type on, into the change.
func (p *parser) column(change *tableChange, c columnSpec) {
	p.columnType(&c)
	isBinary := false
	// By an old rule, TIMESTAMP is NOT NULL unless it says otherwise.
	notNullByDefault := c.Type == "timestamp" && !p.query.ExplicitDefaultsForTimestamp
	for !p.atEnd() && !p.at(",", ")", "PARTITION BY", "REMOVE PARTITIONING") {
		switch {
		case p.accept("NULL"):
			c.NotNull, notNullByDefault, c.saysNull = false, false, true
		case p.accept("NOT NULL ENABLE", "NOT NULL"):
			c.NotNull = true
		case p.accept("AUTO_INCREMENT"):
			c.NotNull, c.AutoIncrement = true, true
		case p.at("VISIBLE", "INVISIBLE"):
			c.Invisible = p.advance().is("INVISIBLE")
		case p.accept("GENERATED ALWAYS AS", "AS"):
			notNullByDefault = notNullByDefault && !p.dialect.MariaDB
			p.generated(&c)
		case p.accept("STORED", "PERSISTENT"):
			c.Virtual = false
		case p.accept("COMPRESSED"):
			c.Compressed = true
			if p.at("=") {
				p.setting()
			}
		case p.accept("WITH SYSTEM VERSIONING"):
			change.addsVersioning = true
		case p.accept("FIRST"):
			c.first = true
		case p.accept("AFTER"):
			c.after = p.name()
		case p.accept("BINARY"):
			isBinary = true
		case p.accept("BYTE"):
			c.Charset = binaryCharset
		case p.accept("ASCII"):
			c.Charset = "latin1"
		case p.accept("UNICODE"):
			c.Charset = "ucs2"
		case p.charsetClause(&c.Charset, &c.collation), p.columnKey(&c):
		case p.accept("VIRTUAL", "NOT SECONDARY", "ENFORCED", "NOT ENFORCED", "WITHOUT SYSTEM VERSIONING"):
		case p.accept("DEFAULT"):
			c.initial = p.defaultValue()
		case p.accept("ON UPDATE"):
			c.updatesItself = true
			p.skipValue()
		case p.accept("COMMENT", "COLUMN_FORMAT", "STORAGE", "SRID", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
			p.setting()
		case !p.skipEngineOption():
			p.fail("a column attribute")
		}
	}
	c.NotNull = c.NotNull || notNullByDefault
	if isBinary {
		c.collation.name("bin")
	} else if c.Charset != "" && !c.collation.isGiven { // as with NCHAR or ASCII
		c.collation.imply(p.defaultCollation(c.Charset))
	}
	change.columns = append(change.columns, c)
	change.addKeys(&c, p.dialect)
}

func (p *parser) generated(c *columnSpec) {
	c.isGenerated = true
	switch {
	case p.accept("ROW START"):
		c.NotNull = true
	case p.accept("ROW END"):
		c.NotNull, c.RowEnd = true, true
	default:
		c.Virtual = true
		p.skipParentheses()
	}
}

func (p *parser) columnKey(c *columnSpec) bool {
	constraint := p.constraintName()
	switch {
	case p.accept("PRIMARY KEY", "KEY"):
		c.primary, c.NotNull = true, true
	case p.accept("UNIQUE KEY", "UNIQUE"):
		c.unique = true
	case p.accept("SERIAL DEFAULT VALUE"):
		c.makeSerial()
	case p.at("REFERENCES"):
		p.skipReferences()
		c.references, c.constraint = true, constraint
	default:
		return p.skipCheck()
	}
	return true
}

// skipEngineOption passes name=value, which MariaDB leaves to the engine.
func (p *parser) skipEngineOption() bool {
	if !p.dialect.MariaDB || !p.token.isName() || !p.secondIs("=") {
		return false
	}
	p.advance()
	p.setting()
	return true
}

// skipValue passes a literal, a call, a variable or a parenthesised expression.
func (p *parser) skipValue() {
	p.skipAll("-", "+", "@", "NEXT VALUE FOR", "PREVIOUS VALUE FOR")
	switch {
	case p.acceptParentheses():
		return
	case p.token.isName():
		p.columnName()
		p.acceptParentheses()
	case p.token.kind == numberToken:
		p.advance()
	case p.token.kind != stringToken:
		p.fail("a value")
	}
	for p.token.kind == stringToken {
		p.advance()
	}
}

func (p *parser) constraintName() string {
	if !p.accept("CONSTRAINT IF NOT EXISTS", "CONSTRAINT") || p.at("PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "REFERENCES") {
		return ""
	}
	return p.name()
}

func (p *parser) skipCheck() bool {
	if !p.accept("CHECK") {
		return false
	}
	p.skipParentheses()
	p.accept("ENFORCED", "NOT ENFORCED")
	return true
}

func (p *parser) skipReferences() {
	p.expect("REFERENCES")
	p.columnName()
	p.acceptParentheses()
	p.accept("MATCH FULL", "MATCH PARTIAL", "MATCH SIMPLE")
	for p.accept("ON DELETE", "ON UPDATE") {
		p.expect("RESTRICT", "CASCADE", "SET NULL", "NO ACTION", "SET DEFAULT")
	}
}
