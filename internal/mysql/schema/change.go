package schema

import (
	"cmp"
	"errors"
	"fmt"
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
	// invisible has the columns whose visibility is set, in lower case.
	invisible map[string]bool
	// reorders makes MariaDB sort the indexes even if none is added.
	reorders bool
	// hidesCharset is set if the table may have a charset that the statement does not show.
	hidesCharset bool
	// notNull names the columns of periods.
	notNull []string
	period  struct{ name, start, end string }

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

var errUnknownCharset = errors.New("the default character set is unknown")

// apply returns a new definition, or an error if the change does not fit old.
func (change *tableChange) apply(old *Table, databaseCharset string, d Dialect) (*Table, error) {
	t := *old
	convertTo, err := change.setOptions(&t, databaseCharset, d)
	if err != nil {
		return nil, err
	}
	list, err := change.arrangeColumns(old)
	if err != nil {
		return nil, err
	}
	if err := change.keepGeneratedKeyFirst(old, list, d); err != nil {
		return nil, err
	}
	t.Columns = make([]Column, len(list))
	for i, item := range list {
		t.Columns[i] = item.Column
		if item.spec != nil {
			t.Columns[i], err = item.declared(old, t.Charset, convertTo, d)
		} else if convertTo != "" {
			err = t.Columns[i].convert(convertTo, d)
		}
		if err != nil {
			return nil, err
		}
		t.Columns[i].OldTemporal = false
		if invisible, ok := change.invisible[strings.ToLower(item.oldName)]; ok {
			t.Columns[i].Invisible = invisible
		}
	}
	if err := change.checkColumns(old, &t); err != nil {
		return nil, err
	}
	if err := change.setIndexes(old, &t, list, d); err != nil {
		return nil, err
	}
	t.dropRowID()
	t.addHiddenColumns()
	return &t, nil
}

// setOptions also returns the charset that all columns convert to, if any.
func (change *tableChange) setOptions(t *Table, databaseCharset string, d Dialect) (string, error) {
	convertTo := change.convertTo
	if convertTo == inherited {
		if databaseCharset == "" {
			return "", errUnknownCharset
		}
		convertTo = databaseCharset
	}
	t.Charset = cmp.Or(change.charset, convertTo, t.Charset)
	if t.Charset == inherited {
		t.Charset = databaseCharset
	}
	if change.hidesCharset {
		t.Charset = ""
	}
	t.setEngine(cmp.Or(change.engine, t.Engine), d)
	if change.sequence != "" {
		t.Sequence = change.sequence == "1"
	}
	t.Versioned = (t.Versioned || change.addsVersioning) && !change.dropsVersioning
	return convertTo, nil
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

// arranged is a column of the new table.
type arranged struct {
	Column
	// oldName is empty for an added column.
	oldName string
	// spec is set if the statement declares the column.
	spec *columnSpec
}

func (change *tableChange) arrangeColumns(old *Table) ([]arranged, error) {
	var list []arranged
	for _, column := range old.Columns[:old.declaredColumns()] {
		list = append(list, arranged{Column: column, oldName: column.Name})
	}
	wasNamed := func(name string) int {
		return slices.IndexFunc(list, func(a arranged) bool { return strings.EqualFold(a.oldName, name) })
	}
	isNamed := func(name string) int {
		return slices.IndexFunc(list, func(a arranged) bool { return strings.EqualFold(a.Name, name) })
	}
	for _, edit := range change.columnEdits {
		switch i := wasNamed(edit.old); {
		case i < 0 && !edit.ifExists:
			return nil, fmt.Errorf("there is no column %s", edit.old)
		case i >= 0 && edit.new == "":
			list = slices.Delete(list, i, i+1)
		case i >= 0:
			list[i].Name = edit.new
		}
	}
	// Every column has its new name before any moves.
	for n := range change.columns {
		spec := &change.columns[n]
		if spec.replaces == "" || spec.conditional && old.position(spec.replaces) < 0 {
			continue
		}
		i := wasNamed(spec.replaces)
		if i < 0 || list[i].spec != nil {
			return nil, fmt.Errorf("there is no column %s to change", spec.replaces)
		}
		list[i].Column, list[i].spec = spec.Column, spec
	}
	for n := range change.columns {
		spec := &change.columns[n]
		item, at := arranged{Column: spec.Column, spec: spec}, len(list)
		if spec.replaces != "" {
			at = wasNamed(spec.replaces)
			if at < 0 {
				continue
			}
			item = list[at]
			list = slices.Delete(list, at, at+1)
		} else if spec.conditional && (old.position(spec.Name) >= 0 || change.declaresBefore(n)) {
			continue
		}
		if spec.first {
			at = 0
		} else if spec.after != "" {
			at = isNamed(spec.after) + 1
			if at == 0 {
				return nil, fmt.Errorf("there is no column %s to come after", spec.after)
			}
		}
		list = slices.Insert(list, at, item)
	}
	return list, nil
}

// keepGeneratedKeyFirst overrules FIRST, as MySQL does if the table starts with
// what looks like its generated primary key.
func (change *tableChange) keepGeneratedKeyFirst(old *Table, list []arranged, d Dialect) error {
	if d.MariaDB || len(old.Indexes) == 0 || !old.Indexes[0].primary() || old.Key()[0] != 0 {
		return nil
	}
	key := old.Columns[0]
	if !strings.EqualFold(key.Name, "my_row_id") || key.Type != "bigint" || !key.Invisible || !key.AutoIncrement {
		return nil
	}
	i := slices.IndexFunc(list, func(a arranged) bool { return strings.EqualFold(a.Name, key.Name) })
	if i <= 0 {
		return nil
	}
	item := list[i]
	if item.spec != nil || !key.Unsigned || len(old.Key()) > 1 || change.partitions || cmp.Or(change.engine, "innodb") != "innodb" {
		return errors.New("it is unknown where my_row_id goes")
	}
	copy(list[1:], list[:i])
	list[0] = item
	return nil
}

// declaresBefore reports whether an earlier clause has the nth column's name.
func (change *tableChange) declaresBefore(n int) bool {
	for i := range n {
		if strings.EqualFold(change.columns[i].Name, change.columns[n].Name) {
			return true
		}
	}
	return false
}

func (change *tableChange) checkColumns(old, t *Table) error {
	if len(t.Columns) == 0 {
		return errors.New("no column is left")
	}
	for i := range t.Columns {
		if t.position(t.Columns[i].Name) != i {
			return fmt.Errorf("column %s exists already", t.Columns[i].Name)
		}
	}
	for _, name := range change.notNull {
		if i := t.position(name); i >= 0 {
			t.Columns[i].NotNull = true
		}
	}
	declared := func(c Column) bool { return c.RowEnd && !c.Hidden }
	had, has := slices.ContainsFunc(old.Columns, declared), slices.ContainsFunc(t.Columns, declared)
	if has && !t.Versioned || old.Versioned && t.Versioned && had != has {
		return errors.New("the columns of system versioning change")
	}
	return nil
}

// declared is resolve, but for one quirk: along with CONVERT TO, MySQL 8 sizes a
// modified TEXT or BLOB by the old column, whatever the statement says.
func (a arranged) declared(old *Table, tableCharset, convertTo string, d Dialect) (Column, error) {
	spec := *a.spec
	if !d.MariaDB && !spec.onMySQL57 && convertTo != "" && a.oldName != "" && spec.family() == largeString && spec.size == 0 && !strings.HasPrefix(spec.Type, "long") {
		spec.size = old.Columns[old.position(a.oldName)].characters()
		if spec.size == 0 {
			return Column{}, fmt.Errorf("the size of column %s is unknown", a.Name)
		}
	}
	return spec.resolve(tableCharset, convertTo, d)
}
