package sqlcopy_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// migrate runs DDL that a copy can follow exactly.
func (s *scenario) migrate() {
	t := pick(s.random, s.tables...)
	pick(s.random, s.alter, s.alter, s.alter, s.alter, s.alter, s.alter, s.alter, s.alter, s.alterAsGhost, s.alterAsPercona,
		s.changeIndex, s.addTable, s.addTable, s.renameTable, s.swapTables, s.truncate, s.dropTable)(t)
	s.readTables()
}

const mostTables = 5

func (s *scenario) addTable(t *randomTable) {
	if len(s.tables) >= mostTables {
		s.dropTable(t)
		return
	}
	switch name := s.freeTableName(); s.random.IntN(3) {
	case 0:
		s.createTable()
	case 1:
		s.must("CREATE TABLE %s LIKE %s", name, t.name)
		s.must("INSERT INTO %s SELECT * FROM %s", name, t.name)
	default:
		s.must("CREATE TABLE %s SELECT * FROM %s", name, t.name)
	}
}

func (s *scenario) renameTable(t *randomTable) {
	s.must(pick(s.random, "RENAME TABLE %s TO %s", "ALTER TABLE %s RENAME TO %s"), t.name, s.freeTableName())
}

func (s *scenario) swapTables(t *randomTable) {
	if other := pick(s.random, s.tables...); other != t {
		s.must("RENAME TABLE %s TO %s, %s TO %[1]s, %[2]s TO %[3]s", t.name, s.freeTableName(), other.name)
	}
}

func (s *scenario) truncate(t *randomTable) {
	s.must("TRUNCATE %s", t.name)
	s.insert(t)
}

func (s *scenario) dropTable(t *randomTable) {
	s.must("DROP TABLE %s", t.name)
	s.readTables()
	if len(s.tables) < 2 {
		s.createTable()
	}
}

// alteration gathers the clauses of one ALTER TABLE.
type alteration struct {
	*scenario
	table   *randomTable
	clauses []string
	// untouched are the columns that no clause names yet.
	untouched []randomColumn
	// newNames has each old column that stays, and taken every name that is or will be in use.
	newNames map[string]string
	taken    map[string]bool
	// isOnline keeps to what lets a tool copy every row into the new table.
	isOnline bool
}

func (s *scenario) newAlteration(t *randomTable, isOnline bool) *alteration {
	a := &alteration{
		scenario: s, table: t, untouched: shuffled(s.random, t.columns), isOnline: isOnline,
		newNames: map[string]string{}, taken: map[string]bool{},
	}
	for _, c := range t.columns {
		a.newNames[c.name], a.taken[strings.ToLower(c.name)] = c.name, true
	}
	kinds := []func(){a.addColumn, a.addColumn, a.dropColumn, a.renameColumn, a.retype, a.retype}
	if !isOnline {
		kinds = append(kinds, a.swapColumns, a.changeNulls, a.moveColumn, a.setPrimaryKey, a.addUniqueKey, a.dropKey)
	}
	for count := pick(s.random, 1, 1, 2, 3); len(a.clauses) < count; {
		pick(s.random, kinds...)()
	}
	return a
}

func (s *scenario) alter(t *randomTable) {
	a := s.newAlteration(t, false)
	if s.oneIn(10) {
		a.add("RENAME TO %s", s.freeTableName())
	}
	// MariaDB 10.11 corrupts its own table if it swaps names and builds an index in place.
	if s.isMariaDB && a.hasClause(", RENAME COLUMN") && len(a.clauses) > 1 {
		a.add("ALGORITHM=COPY")
	}
	s.try("ALTER TABLE %s %s", t.name, strings.Join(a.clauses, ", "))
}

// changeIndex uses the statements for indexes, in place of ALTER TABLE.
func (s *scenario) changeIndex(t *randomTable) {
	if len(t.keys) > 0 && s.oneIn(2) {
		s.must("DROP INDEX `%s` ON %s", pick(s.random, slices.Sorted(maps.Keys(t.keys))...), t.name)
	} else if key := s.newAlteration(t, true).newKey(); len(key) > 0 {
		s.must("CREATE %sINDEX i%d ON %s (%s)", pick(s.random, "", "UNIQUE ", "UNIQUE "), len(s.history), t.name, namesOf(key))
	}
}

func (a *alteration) add(format string, args ...any) {
	a.clauses = append(a.clauses, fmt.Sprintf(format, args...))
}

// take returns up to count untouched columns that fit.
func (a *alteration) take(count int, fits func(randomColumn) bool) (taken []randomColumn) {
	a.untouched = slices.DeleteFunc(a.untouched, func(c randomColumn) bool {
		if len(taken) == count || !fits(c) {
			return false
		}
		taken = append(taken, c)
		return true
	})
	return taken
}

func anyColumn(randomColumn) bool   { return true }
func fitsInKey(c randomColumn) bool { return c.kind().spare != "" }

func (a *alteration) freeColumnName() string {
	name := a.freeName(pick(a.random, "c", "c", "Col"), func(name string) bool { return a.taken[strings.ToLower(name)] })
	a.taken[strings.ToLower(name)] = true
	return name
}

func (a *alteration) place() string {
	if a.oneIn(3) {
		for _, c := range a.take(1, anyColumn) {
			return " AFTER " + c.name
		}
	}
	return pick(a.random, "", "", " FIRST")
}

func (a *alteration) addColumn() {
	c := randomColumn{a.freeColumnName(), pick(a.random, allTypeNames...), a.oneIn(2)}
	// With no default of its own, a required date is zero, which PostgreSQL cannot hold.
	needsDefault := c.isRequired && (a.isOnline || c.is("date", "datetime", "micros", "timestamp", "json"))
	var literal string
	switch {
	case c.is("long", "blob", "json"): // MySQL takes no literal for these
		c.isRequired = c.isRequired && !needsDefault
	case needsDefault || a.oneIn(2):
		literal = " DEFAULT " + pick(a.random, c.kind().values...)
	}
	a.add("ADD %s%s%s", c.definition(), literal, a.place())
}

func (a *alteration) dropColumn() {
	for _, c := range a.take(1, func(c randomColumn) bool { return len(a.newNames) > 2 && (!a.isOnline || !a.table.isIndexed(c)) }) {
		a.add("DROP %s", c.name)
		delete(a.newNames, c.name)
		// A new column of this name would get the old values from a tool, and a place in the old keys.
		a.taken[strings.ToLower(c.name)] = a.isOnline || a.table.isIndexed(c)
	}
}

func (a *alteration) renameColumn() {
	for _, c := range a.take(1, anyColumn) {
		old := c.name
		c.name = a.freeColumnName()
		if a.oneIn(5) {
			c.name = strings.ToUpper(old)
		}
		a.newNames[old] = c.name
		a.add("%s", pick(a.random, "RENAME COLUMN "+old+" TO "+c.name, "CHANGE "+old+" "+c.definition()))
	}
}

func (a *alteration) swapColumns() {
	if pair := a.take(2, anyColumn); len(pair) == 2 {
		a.add("RENAME COLUMN %s TO %s, RENAME COLUMN %[2]s TO %[1]s", pair[0].name, pair[1].name)
	}
}

func (a *alteration) retype() {
	for _, c := range a.take(1, func(c randomColumn) bool { return c.kind().wider != "" }) {
		wider := c
		wider.typeName = pick(a.random, strings.Fields(c.kind().wider)...)
		if fitsInKey(wider) || !a.table.isIndexed(c) {
			a.add("MODIFY %s", wider.definition())
		}
	}
}

func (a *alteration) changeNulls() {
	for _, c := range a.take(1, func(c randomColumn) bool { return !slices.Contains(a.table.keys["PRIMARY"], c) }) {
		c.isRequired = !c.isRequired
		if c.isRequired {
			a.try("UPDATE %s SET %s = %s WHERE %[2]s IS NULL", a.table.name, c.name, a.value(c))
		}
		a.add("MODIFY %s", c.definition())
	}
}

func (a *alteration) moveColumn() {
	for _, c := range a.take(1, anyColumn) {
		a.add("MODIFY %s%s", c.definition(), a.place())
	}
}

// newKey picks columns, and deletes the rows that have the same values in them.
func (a *alteration) newKey() []randomColumn {
	key := a.take(pick(a.random, 1, 2, 2), fitsInKey)
	if len(key) > 0 {
		a.must("DELETE FROM %s WHERE (%s) IN (SELECT * FROM (SELECT %[2]s FROM %[1]s GROUP BY %[2]s HAVING COUNT(*) > 1) repeated)", a.table.name, namesOf(key))
	}
	return key
}

func (a *alteration) hasClause(text string) bool {
	return slices.ContainsFunc(a.clauses, func(clause string) bool { return strings.Contains(clause, text) })
}

func (a *alteration) setPrimaryKey() {
	if a.hasClause("PRIMARY") {
		return
	}
	key := a.newKey()
	if len(key) == 0 {
		return
	}
	for _, c := range key {
		a.must("DELETE FROM %s WHERE %s IS NULL", a.table.name, c.name)
	}
	if a.table.keys["PRIMARY"] != nil {
		a.add("DROP PRIMARY KEY")
	}
	a.add("ADD PRIMARY KEY (%s)", namesOf(key))
}

func (a *alteration) addUniqueKey() {
	if key := a.newKey(); len(key) > 0 {
		a.add("ADD UNIQUE (%s)", namesOf(key))
	}
}

func (a *alteration) dropKey() {
	if len(a.table.keys) > 0 && !a.hasClause("PRIMARY") && !a.hasClause("DROP KEY") {
		a.add("DROP KEY `%s`", pick(a.random, slices.Sorted(maps.Keys(a.table.keys))...))
	}
}

// kept lists the columns that stay, by their old names after prefix, and by their new ones.
func (a *alteration) kept(prefix string) (from, to string) {
	var old, names []string
	for _, name := range slices.Sorted(maps.Keys(a.newNames)) {
		old, names = append(old, prefix+name), append(names, a.newNames[name])
	}
	return strings.Join(old, ", "), strings.Join(names, ", ")
}

// shadowTables matches the tables that gh-ost and pt-online-schema-change make.
const shadowTables = `/\._.*_(gho|ghc|del|new|old)$/`

// alterAsGhost plays gh-ost, which applies the table's changes to its shadow some time later.
func (s *scenario) alterAsGhost(t *randomTable) {
	a := s.newAlteration(t, true)
	from, to := a.kept("")
	s.must("DROP TABLE IF EXISTS _%s_gho", t.name)
	s.must("CREATE /* gh-ost */ TABLE _%s_ghc (id BIGINT UNSIGNED AUTO_INCREMENT PRIMARY KEY, hint VARCHAR(64) CHARSET ascii NOT NULL UNIQUE)", t.name)
	s.must("CREATE /* gh-ost */ TABLE _%s_gho LIKE %[1]s", t.name)
	s.must("ALTER /* gh-ost */ TABLE _%s_gho %s", t.name, strings.Join(a.clauses, ", "))
	for round := range 2 {
		s.transaction()
		s.write(t)
		s.must("INSERT INTO _%s_ghc (hint) VALUES ('round %d')", t.name, round)
		s.must("DELETE FROM _%s_gho", t.name)
		s.must("INSERT INTO _%s_gho (%s) SELECT %s FROM %[1]s", t.name, to, from)
	}
	s.must("CREATE /* gh-ost */ TABLE _%s_del (id INT AUTO_INCREMENT PRIMARY KEY) COMMENT 'ghost-cut-over-sentry'", t.name)
	s.must("DROP /* gh-ost */ TABLE IF EXISTS _%s_del", t.name)
	s.must("RENAME /* gh-ost */ TABLE %s TO _%[1]s_del, _%[1]s_gho TO %[1]s", t.name)
	s.must("DROP /* gh-ost */ TABLE IF EXISTS _%s_ghc", t.name)
	s.must("DROP /* gh-ost */ TABLE IF EXISTS _%s_del", t.name)
}

// alterAsPercona plays pt-online-schema-change, whose triggers write to both tables in one transaction.
func (s *scenario) alterAsPercona(t *randomTable) {
	if t.keys["PRIMARY"] == nil {
		s.alterAsGhost(t)
		return
	}
	a := s.newAlteration(t, true)
	from, to := a.kept("")
	values, _ := a.kept("NEW.")
	var isOld []string
	for _, c := range t.keys["PRIMARY"] {
		isOld = append(isOld, a.newNames[c.name]+" = OLD."+c.name)
	}
	put := fmt.Sprintf("REPLACE INTO _%s_new (%s) VALUES (%s);", t.name, to, values)
	remove := fmt.Sprintf("DELETE FROM _%s_new WHERE %s;", t.name, strings.Join(isOld, " AND "))

	definition := s.session.Query(s.t, "SHOW CREATE TABLE "+t.name)[0][1]
	s.must("%s", strings.Replace(definition, t.name, "_"+t.name+"_new", 1))
	s.must("ALTER TABLE _%s_new %s", t.name, strings.Join(a.clauses, ", "))
	s.must("INSERT INTO _%s_new (%s) SELECT %s FROM %[1]s", t.name, to, from)
	for _, trigger := range [][2]string{{"INSERT", put}, {"UPDATE", remove + put}, {"DELETE", remove}} {
		s.must("CREATE TRIGGER pt_osc_%s AFTER %[1]s ON %s FOR EACH ROW BEGIN %s END", trigger[0], t.name, trigger[1])
	}
	s.transaction()
	s.write(t)
	s.must("RENAME TABLE %s TO _%[1]s_old, _%[1]s_new TO %[1]s", t.name)
	s.must("DROP TABLE IF EXISTS _%s_old", t.name)
}
