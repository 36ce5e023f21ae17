package schema

import (
	"cmp"
	"slices"
	"strings"
)

// tableChange is what ALTER TABLE does to a definition. CREATE TABLE does the
// same to an empty one. The clauses are not a sequence: DROP, CHANGE and RENAME
// name old columns, while AFTER and indexes name new ones.
type tableChange struct {
	columns                 []columnSpec
	indexes                 []indexSpec
	columnEdits, indexEdits []nameEdit
	// visibility has the Name and Invisible of each column whose visibility is set.
	visibility []Column
	// newDefaults names the columns whose default is set or dropped by itself.
	newDefaults []string
	// reorders makes MariaDB sort the indexes even if none is added.
	reorders bool
	// hidesCharset is set if the table may have a charset that the statement does not show.
	hidesCharset bool
	// needsNoCharset lets a column's charset stay unknown, which will not do for reading its rows.
	needsNoCharset bool
	// notNull names the columns of periods.
	notNull []string
	period  struct{ name, start, end string }

	// collation goes with charset, and convertCollation with convertTo.
	collation, convertCollation collationSpec

	charset, convertTo, engine, sequence                      string
	addsVersioning, dropsVersioning, partitions, mayDoNothing bool
}

// nameEdit renames something or, with no new name, drops it.
type nameEdit struct {
	old, new string
	ifExists bool
	// onlyUnique is for DROP CONSTRAINT, which leaves other indexes alone.
	onlyUnique bool
}

// rebuild is a tableChange at work on one table.
type rebuild struct {
	tableChange
	dialect    Dialect
	old, table *Table
	// converted is the collation that CONVERT TO gives, or empty if unsure.
	converted string
	// arranged tells where each column of table comes from.
	arranged []arranged
	// misfit is the first reason to give the table up. Later steps still run, so
	// that none has to check the one before it.
	misfit string
}

// arranged is a column of the new table.
type arranged struct {
	Column
	// oldName is empty for an added column.
	oldName string
	// spec is set if the statement declares the column.
	spec *columnSpec
}

func (r *rebuild) giveUpIf(condition bool, reason string) {
	if condition && r.misfit == "" {
		r.misfit = reason
	}
}

// apply returns the finished work, or nil if the change does not fit old.
func (change *tableChange) apply(old *Table, database entry, d Dialect) *rebuild {
	r := &rebuild{tableChange: *change, dialect: d, old: old, table: new(*old)}
	r.table.Shadow = nil
	r.setOptions(database)
	r.arrangeColumns()
	r.keepGeneratedKeyFirst()
	r.setColumns()
	r.checkColumns()
	r.setIndexes()
	if r.misfit != "" {
		return nil
	}
	r.table.dropRowID()
	r.table.addHiddenColumns()
	return r
}

func (r *rebuild) setOptions(database entry) {
	if r.convertTo == inherited {
		r.giveUpIf(database.charset == "", "the database's character set is unknown")
		r.convertTo = database.charset
	}
	t := r.table
	t.Charset = cmp.Or(r.charset, r.convertTo, t.Charset)
	if t.Charset == inherited {
		t.Charset = database.charset
	}
	if r.hidesCharset {
		t.Charset = ""
	}
	r.setCollations(database)
	t.setEngine(cmp.Or(r.engine, t.Engine), r.dialect)
	if r.sequence != "" {
		t.Sequence = r.sequence == "1"
	}
	t.Versioned = (t.Versioned || r.addsVersioning) && !r.dropsVersioning
}

func (t *Table) setEngine(spelling string, d Dialect) {
	switch name := strings.ToLower(spelling); {
	case !d.MariaDB:
	case name == "" || name == "innobase":
		t.Engine = "innodb"
	case name == "heap":
		t.Engine = "memory"
	default:
		t.Engine = name
	}
}

func (r *rebuild) wasNamed(name string) int {
	return slices.IndexFunc(r.arranged, func(a arranged) bool { return strings.EqualFold(a.oldName, name) })
}

func (r *rebuild) isNamed(name string) int {
	return slices.IndexFunc(r.arranged, func(a arranged) bool { return strings.EqualFold(a.Name, name) })
}

func (r *rebuild) arrangeColumns() {
	for _, column := range r.old.declaredColumns() {
		r.arranged = append(r.arranged, arranged{Column: column, oldName: column.Name})
	}
	for _, edit := range r.columnEdits {
		switch i := r.wasNamed(edit.old); {
		case i < 0:
			r.giveUpIf(!edit.ifExists, "there is no such column to drop or rename")
		case edit.new == "":
			r.arranged = slices.Delete(r.arranged, i, i+1)
		default:
			r.arranged[i].Name = edit.new
		}
	}
	// Every column has its new name before any moves.
	for n, spec := range r.columns {
		if spec.replaces == "" || spec.conditional && r.old.position(spec.replaces) < 0 {
			continue
		}
		i := r.wasNamed(spec.replaces)
		r.giveUpIf(i < 0 || r.arranged[i].spec != nil, "there is no such column to change")
		if i >= 0 {
			r.arranged[i].Column, r.arranged[i].spec = spec.Column, &r.columns[n]
		}
	}
	for n, spec := range r.columns {
		item, at := arranged{Column: spec.Column, spec: &r.columns[n]}, len(r.arranged)
		isNamesake := func(other columnSpec) bool { return strings.EqualFold(other.Name, spec.Name) }
		if spec.replaces != "" {
			at = r.wasNamed(spec.replaces)
			if at < 0 {
				continue
			}
			item = r.arranged[at]
			r.arranged = slices.Delete(r.arranged, at, at+1)
		} else if spec.conditional && (r.old.position(spec.Name) >= 0 || slices.ContainsFunc(r.columns[:n], isNamesake)) {
			continue
		}
		if spec.first {
			at = 0
		} else if spec.after != "" {
			at = r.isNamed(spec.after) + 1
			r.giveUpIf(at == 0, "there is no such column to come after")
		}
		r.arranged = slices.Insert(r.arranged, at, item)
	}
}

// keepGeneratedKeyFirst overrules FIRST, as MySQL does if the table starts with
// what looks like its generated primary key.
func (r *rebuild) keepGeneratedKeyFirst() {
	if r.dialect.MariaDB || len(r.old.Indexes) == 0 || !r.old.Indexes[0].primary() || r.old.Key()[0] != 0 {
		return
	}
	key, i := r.old.Columns[0], r.isNamed("my_row_id")
	if i <= 0 || !strings.EqualFold(key.Name, "my_row_id") || key.Type != "bigint" || !key.Invisible || !key.AutoIncrement {
		return
	}
	item := r.arranged[i]
	r.giveUpIf(item.spec != nil || !key.Unsigned || len(r.old.Key()) > 1 || r.partitions || cmp.Or(r.engine, "innodb") != "innodb",
		"it is unknown where my_row_id goes")
	copy(r.arranged[1:], r.arranged[:i])
	r.arranged[0] = item
}

func (r *rebuild) setColumns() {
	r.table.Columns = make([]Column, len(r.arranged))
	for i, item := range r.arranged {
		column := item.Column
		if item.spec != nil {
			r.resolve(&column, item.spec, r.sizeOf(item))
		} else {
			r.convert(&column)
		}
		column.OldTemporal = false
		for _, set := range r.visibility {
			if strings.EqualFold(set.Name, item.oldName) {
				column.Invisible = set.Invisible
			}
		}
		r.table.Columns[i] = column
	}
}

// sizeOf is the declared size, but for one quirk: along with CONVERT TO, MySQL 8 sizes
// a modified TEXT or BLOB by the old column, whatever the statement says.
func (r *rebuild) sizeOf(a arranged) int64 {
	hasQuirk := !r.dialect.MariaDB && !a.spec.onMySQL57 && r.convertTo != "" && a.oldName != ""
	if !hasQuirk || a.family() != largeString || a.spec.size != 0 || strings.HasPrefix(a.Type, "long") {
		return a.spec.size
	}
	size := r.old.Columns[r.old.position(a.oldName)].characters()
	r.giveUpIf(size == 0, "the size of a column is unknown")
	return size
}

func (r *rebuild) checkColumns() {
	t := r.table
	r.giveUpIf(len(t.Columns) == 0, "no column is left")
	for i := range t.Columns {
		r.giveUpIf(t.position(t.Columns[i].Name) != i, "a column exists already")
	}
	for _, name := range r.notNull {
		t.setNotNull(name)
	}
	declared := func(c Column) bool { return c.RowEnd && !c.Hidden }
	had, has := slices.ContainsFunc(r.old.Columns, declared), slices.ContainsFunc(t.Columns, declared)
	r.giveUpIf(has && !t.Versioned || r.old.Versioned && t.Versioned && had != has, "the columns of system versioning change")
}

func (t *Table) setNotNull(name string) {
	if i := t.position(name); i >= 0 {
		t.Columns[i].NotNull = true
	}
}
