package schema

import (
	"cmp"

	"github.com/sluice/sluice/internal/change"
)

// alteration is the clauses of an ALTER TABLE.
type alteration struct {
	tableChange
	// redefines is set if the server writes the definition anew.
	redefines bool
	// newName is set even if it looks like the old one, since a source may give the wrong default database.
	newName *Name
}

func (p *parser) alterTable(s *Statement) {
	s.Kind = DDL
	ifExists := p.condition()
	name := p.target(s)
	a := &alteration{}
	p.skipWait()
	s.Form = p.formOfClause()
	for !p.atEnd() {
		start := *p
		p.alterClause(s, a)
		p.limitSize(&a.tableChange)
		if p.err != nil {
			// A later clause may still rename the table.
			s.Err = cmp.Or(s.Err, p.err)
			*p, a.tableChange = start, tableChange{}
			p.skipTo(",")
			s.TargetsUnknown = s.TargetsUnknown || p.err != nil
		}
		p.accept(",")
	}
	s.TargetsUnknown = s.TargetsUnknown || p.err != nil
	s.ChangesRows = s.Err != nil || len(a.columns) > 0 || len(a.columnEdits) > 0 || a.convertTo != "" || a.addsVersioning || a.dropsVersioning
	newName := name
	if a.newName != nil {
		newName = *a.newName
		s.Action, s.Renames = change.Renames, []change.Rename{{From: name, To: newName}}
	}
	a.mayDoNothing, s.alters = p.mayDoNothing, &a.tableChange
	s.apply = func(e *edit) {
		change := &a.tableChange
		if !a.redefines {
			change = nil
		}
		e.alterTable(name, newName, change, ifExists)
		if s.splitOff.Table != "" {
			e.putTable(s.splitOff, e.catalog.Table(name))
		}
		if s.absorbed.Table != "" {
			e.dropTable(s.absorbed)
		}
	}
}

// formOfClause only looks ahead.
func (p *parser) formOfClause() Form {
	switch ahead := *p; {
	case ahead.accept("ADD"):
		ahead.constraintName()
		if ahead.at("INDEX", "KEY", "UNIQUE", "PRIMARY", "FULLTEXT", "SPATIAL") {
			return CreateIndex
		}
	case ahead.at("DROP INDEX", "DROP KEY"):
		return DropIndex
	case ahead.accept("RENAME") && !ahead.at("COLUMN", "INDEX", "KEY", "CONSTRAINT"):
		return RenameTable
	}
	return AlterTable
}

func (p *parser) alterClause(s *Statement, a *alteration) {
	change := &a.tableChange
	switch {
	case p.partitionClause(s, a):
		return
	case p.acceptMariaDB("ADD SYSTEM VERSIONING"):
		change.addsVersioning = true
	case p.acceptMariaDB("DROP SYSTEM VERSIONING"):
		change.dropsVersioning = true
	case p.accept("ADD"):
		p.addClause(change)
	case p.accept("DROP"):
		p.dropClause(change)
	case p.at("CHANGE", "MODIFY"):
		renames := p.advance().is("CHANGE")
		p.accept("COLUMN")
		c := columnSpec{conditional: p.condition(), replaces: p.columnName()}
		c.Name = c.replaces
		if renames {
			c.Name = p.columnName()
		}
		p.column(change, c)
	case p.accept("RENAME COLUMN"):
		change.columnEdits = append(change.columnEdits, p.renamed())
	case p.accept("RENAME INDEX", "RENAME KEY"):
		change.indexEdits = append(change.indexEdits, p.renamed())
	case !p.secondIs("CONSTRAINT") && p.accept("RENAME"):
		p.accept("TO", "AS", "=")
		a.newName = new(p.target(s))
		return
	case p.accept("CONVERT TO"):
		if p.dialect.IsMySQL57() {
			change.charset = "" // the later clause sets the table's default
		}
		for p.charsetClause(&change.convertTo, &change.convertCollation) {
			continue
		}
	case p.accept("ALTER"):
		p.alterAttribute(change)
	case p.accept("ORDER BY"):
		p.skipTo()
	case p.accept("ALGORITHM = COPY", "ALGORITHM COPY"):
		p.mayDoNothing = true
	case p.accept("ALGORITHM", "LOCK"):
		p.setting()
		return
	case p.accept("ENABLE KEYS", "DISABLE KEYS"):
		return
	case p.accept("FORCE", "WITH VALIDATION", "WITHOUT VALIDATION", "SECONDARY_LOAD", "SECONDARY_UNLOAD"):
	case !p.tableOption(change):
		p.fail("a known clause of ALTER TABLE")
	}
	a.redefines = true
}

// partitionClause reads a clause that moves rows and changes no column. Such a
// clause is always the last.
func (p *parser) partitionClause(s *Statement, a *alteration) bool {
	switch {
	case p.accept("PARTITION BY"):
		a.redefines, a.partitions = true, true
	case p.accept("REMOVE PARTITIONING", "ADD PARTITION", "COALESCE PARTITION", "REORGANIZE PARTITION", "REBUILD PARTITION"):
		a.redefines = true
	case p.accept("DROP PARTITION"):
		a.redefines, s.RemovesRows = true, true
	case p.accept("TRUNCATE PARTITION", "DETACH PARTITION", "DISCARD PARTITION", "DISCARD TABLESPACE"):
		s.RemovesRows = true
	case p.accept("EXCHANGE PARTITION"):
		s.RemovesRows, s.AddsRows = true, true
		p.name()
		p.expect("WITH TABLE")
		p.target(s)
	case p.accept("CONVERT PARTITION"):
		s.RemovesRows, s.AddsRows = true, true
		p.name()
		p.expect("TO TABLE")
		s.splitOff = p.target(s)
	case p.accept("CONVERT TABLE"):
		s.RemovesRows, s.AddsRows = true, true
		s.absorbed = p.target(s)
	case p.accept("IMPORT PARTITION", "IMPORT TABLESPACE"):
		s.AddsRows = true
	case !p.accept("ANALYZE PARTITION", "CHECK PARTITION", "OPTIMIZE PARTITION", "REPAIR PARTITION", "UPGRADE PARTITIONING"):
		return false
	}
	p.skipTo()
	return true
}

func (p *parser) addClause(change *tableChange) {
	if p.constraint(change) {
		return
	}
	p.accept("COLUMN")
	ifNotExists := p.condition()
	if p.accept("(") {
		p.definitions(change, ifNotExists)
	} else {
		p.column(change, columnSpec{Column: Column{Name: p.columnName()}, conditional: ifNotExists})
	}
}

func (p *parser) dropClause(change *tableChange) {
	switch {
	case p.accept("PRIMARY KEY"):
		change.indexEdits = append(change.indexEdits, nameEdit{old: PrimaryIndex})
	case p.accept("INDEX", "KEY"):
		change.indexEdits = append(change.indexEdits, p.dropped())
	case p.accept("CONSTRAINT"):
		change.indexEdits = append(change.indexEdits, nameEdit{old: p.dropped().old, ifExists: true, onlyUnique: true})
	case p.accept("FOREIGN KEY", "CHECK"), p.acceptMariaDB("PERIOD FOR", "PERIOD IF EXISTS FOR"):
		p.dropped()
	default:
		p.accept("COLUMN")
		change.columnEdits = append(change.columnEdits, p.dropped())
		p.accept("RESTRICT", "CASCADE")
	}
}

func (p *parser) dropped() nameEdit {
	return nameEdit{ifExists: p.condition(), old: p.columnName()}
}

func (p *parser) renamed() nameEdit {
	edit := p.dropped()
	p.expect("TO")
	edit.new = p.name()
	return edit
}

// alterAttribute reads a change of default, visibility or enforcement.
func (p *parser) alterAttribute(change *tableChange) {
	p.accept("COLUMN", "INDEX", "KEY", "CHECK", "CONSTRAINT")
	name := p.dropped().old
	switch {
	case p.accept("SET DEFAULT"):
		p.defaultValue()
		change.newDefaults = append(change.newDefaults, name)
	case p.accept("DROP DEFAULT"):
		change.newDefaults = append(change.newDefaults, name)
	case p.at("SET VISIBLE", "SET INVISIBLE"):
		p.advance()
		change.visibility = append(change.visibility, Column{Name: name, Invisible: p.advance().is("INVISIBLE")})
	default:
		p.expect("VISIBLE", "INVISIBLE", "IGNORED", "NOT IGNORED", "ENFORCED", "NOT ENFORCED")
	}
}
