package schema

import (
	"cmp"
	"strings"
)

// constraint reads an index, foreign key, check or period, if one comes next.
func (p *parser) constraint(change *tableChange) bool {
	var x indexSpec
	constraint := p.constraintName()
	switch {
	case p.skipCheck():
		return true
	case p.dialect.MariaDB && p.at("PERIOD FOR", "PERIOD IF NOT EXISTS FOR"):
		p.period(change)
		return true
	case p.accept("FOREIGN KEY"):
		p.indexHead(&x)
		p.indexBody(&x, change)
		p.skipReferences()
		x.Origin, x.Name = ForForeignKey, cmp.Or(constraint, x.Name)
		x.uncertain = p.dialect.IsMySQL57() // which only sometimes drops it for a later index
	case p.accept("PRIMARY KEY"):
		p.indexHead(&x)
		p.indexBody(&x, change)
		x.Name, x.Unique = PrimaryIndex, true
	case p.indexKind(&x):
		x.Name = constraint
		p.indexHead(&x)
		p.indexBody(&x, change)
	default:
		return false
	}
	change.indexes = append(change.indexes, x)
	return true
}

func (p *parser) period(change *tableChange) {
	p.skipTo("FOR")
	p.advance()
	change.period.name = p.name()
	p.expect("(")
	change.period.start = p.name()
	p.expect(",")
	change.period.end = p.name()
	p.expect(")")
	change.notNull = append(change.notNull, change.period.start, change.period.end)
}

func (p *parser) indexKind(x *indexSpec) bool {
	x.Unique = p.accept("UNIQUE")
	special := x.Unique || p.accept("FULLTEXT", "SPATIAL", "VECTOR INDEX", "VECTOR KEY")
	return p.accept("INDEX", "KEY") || special
}

// indexHead reads what may stand between the kind of index and its parts.
func (p *parser) indexHead(x *indexSpec) {
	x.ifNotExists = p.condition()
	if !p.at("(", "USING") {
		x.Name = p.columnName()
	}
	p.indexAlgorithm(x)
}

func (p *parser) indexAlgorithm(x *indexSpec) bool {
	if !p.accept("USING", "TYPE") {
		return false
	}
	x.usingHash = p.setting() == "hash"
	return true
}

func (p *parser) indexBody(x *indexSpec, change *tableChange) {
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		var part Part
		if !p.acceptParentheses() {
			part.Column = p.name()
		}
		if part.Column != "" && p.accept("(") {
			part.Prefix = int(p.number())
			p.expect(")")
		}
		p.accept("ASC", "DESC")
		if strings.EqualFold(part.Column, change.period.name) && p.accept("WITHOUT OVERLAPS") {
			x.Parts = append(x.Parts, Part{Column: change.period.end})
			part.Column = change.period.start
		}
		x.Parts = append(x.Parts, part)
		if len(x.Parts) > maxParts {
			p.fail("fewer columns in an index")
		}
	}
	p.expect(")")
	for {
		switch {
		case p.indexAlgorithm(x), p.accept("VISIBLE", "INVISIBLE", "IGNORED", "NOT IGNORED"):
		case p.accept("COMMENT", "KEY_BLOCK_SIZE", "WITH PARSER", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
			p.setting()
		case !p.skipEngineOption():
			return
		}
	}
}

func (p *parser) createIndex(s *Statement, replace bool) {
	s.Kind, s.Form = DDL, CreateIndex
	var x indexSpec
	p.indexKind(&x)
	p.indexHead(&x)
	p.expect("ON")
	name, change := p.target(s), &tableChange{}
	p.indexBody(&x, change)
	p.skipWait()
	for p.indexAlgorithm(&x) || p.tableOption(change) {
		continue
	}
	p.expectEnd()
	change.indexes, change.mayDoNothing = []indexSpec{x}, p.mayDoNothing
	if replace {
		change.indexEdits = []nameEdit{{old: x.Name, ifExists: true}}
	}
	s.apply = func(e *edit) { e.alterTable(name, name, change, false) }
}

func (p *parser) dropIndex(s *Statement) {
	s.Kind, s.Form = DDL, DropIndex
	change := &tableChange{indexEdits: []nameEdit{p.dropped()}}
	change.mayDoNothing = p.mayDoNothing
	p.expect("ON")
	name := p.target(s)
	s.apply = func(e *edit) { e.alterTable(name, name, change, false) }
}
