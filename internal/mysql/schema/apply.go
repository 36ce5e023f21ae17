package schema

import "slices"

// Apply returns the catalog after a statement, which is c itself if nothing
// changed. Tables in lost may exist, but their definitions are now unknown.
// Give it statements of every kind: OPTIMIZE can drop a hidden column.
func (c *Catalog) Apply(s *Statement) (next *Catalog, lost []Name) {
	outcome := c.Follow(s)
	return outcome.After, outcome.Lost
}

// Follow is Apply for a caller that also wants the statement's effects.
func (c *Catalog) Follow(s *Statement) *Outcome {
	e := &edit{catalog: c, statement: s}
	switch {
	case s.Kind != DDL && (s.apply == nil || s.Err != nil):
	case s.TargetsUnknown:
		e.forgetEverything()
	case s.Err != nil:
		for _, name := range s.Targets {
			e.forget(name, s.DropsDatabase)
		}
	case s.apply != nil:
		s.apply(e)
	}
	// A later rename in the same statement may have moved a lost table on.
	lost := slices.DeleteFunc(distinct(e.lost), func(n Name) bool {
		return isSystem(n.Database) || e.catalog.lookup(n).state != unknown
	})
	return &Outcome{Before: c, After: e.catalog, Lost: lost, edit: e}
}

// edit is one statement's work on a catalog.
type edit struct {
	catalog   *Catalog
	statement *Statement
	lost      []Name
	// rebuilt is the last change to a definition, if it fitted.
	rebuilt *rebuild
	// steps are the renames that found a table, or may have.
	steps []rename
}

func (e *edit) forgetEverything() {
	for entry := range e.catalog.all {
		if entry.table != nil {
			e.lost = append(e.lost, entry.table.Name)
		}
	}
	if e.catalog.complete || e.catalog.entries.Len() > 0 {
		e.catalog = NewCatalog(e.catalog.dialect)
	}
}

func (e *edit) forget(name Name, dropsDatabase bool) {
	switch {
	case name.Table != "":
		e.putTable(name, nil)
	case dropsDatabase:
		e.catalog = e.catalog.Without(name)
	default:
		e.alterDatabase(name, "", "")
	}
}

// putTable stores a definition under a name. With nil the table is lost.
func (e *edit) putTable(name Name, t *Table) {
	if t == nil {
		e.catalog, e.lost = e.catalog.Without(name), append(e.lost, name)
	} else {
		e.catalog = e.catalog.With(t.named(name))
	}
}

func (e *edit) dropTable(name Name) {
	e.catalog = e.catalog.put(entry{name: name, state: absent})
}

func (e *edit) createTable(name Name, ifNotExists bool, t *Table) {
	switch state := e.catalog.lookup(name).state; {
	case ifNotExists && state == known:
	case ifNotExists && state == unknown && !e.catalog.dialect.MariaDB:
		e.putTable(name, nil) // MySQL logs the statement even if it did nothing
	default:
		e.putTable(name, t.withShadow(newShadow(name, t)))
	}
}

// changed returns nil if t is unknown, or the change does not fit it.
func (e *edit) changed(t *Table, change *tableChange) *Table {
	if t == nil || change == nil {
		return t
	}
	database := e.catalog.lookup(Name{Database: t.Name.Database})
	e.rebuilt = change.apply(t, database, e.catalog.dialect)
	if e.rebuilt == nil {
		return nil
	}
	return e.rebuilt.table
}

// alterTable changes a table, unless change is nil, and renames it.
func (e *edit) alterTable(from, to Name, change *tableChange, ifExists bool) {
	old := e.catalog.lookup(from)
	if ifExists && old.state == absent {
		return
	}
	if ifExists && old.state == unknown && e.catalog.Table(to) != nil {
		e.dropTable(from) // or else the rename would have failed
		return
	}
	t := e.changed(old.table, change)
	switch {
	case from != to:
		e.dropTable(from)
		t, e.steps = t.withShadow(nil), append(e.steps, rename{From: from, To: to})
	case t != nil && change != nil && old.table.Shadow != nil:
		t = t.withShadow(old.table.Shadow.after(e.rebuilt, e.statement))
	}
	e.putTable(to, t)
}

func (e *edit) createDatabase(name Name, charset, collation string, ifNotExists bool) {
	if !ifNotExists || e.catalog.lookup(name).state == absent {
		e.catalog = e.catalog.replaceDatabase(entry{name: name, state: known, charset: charset, collation: collation, complete: true})
	}
}

func (e *edit) alterDatabase(name Name, charset, collation string) {
	database := e.catalog.lookup(name)
	database.state, database.charset, database.collation = known, charset, collation
	e.catalog = e.catalog.put(database)
}
