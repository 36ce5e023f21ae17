package sqlcopy_test

import (
	"fmt"
	"slices"
	"strings"
)

// transaction writes to any of the tables. A few are rolled back.
func (s *scenario) transaction() {
	s.must("BEGIN")
	for range pick(s.random, 1, 2, 4, 8) {
		s.write(pick(s.random, s.tables...))
	}
	if s.oneIn(15) {
		s.must("ROLLBACK")
	} else {
		s.must("COMMIT")
	}
}

func (s *scenario) write(t *randomTable) {
	pick(s.random, s.insert, s.insert, s.insert, s.replace, s.update, s.update, s.updateKey, s.respell,
		s.shiftKeys, s.swapValues, s.swapValues, s.delete, s.reinsert, s.duplicate)(t)
}

func (s *scenario) value(c randomColumn) string {
	if !c.isRequired && s.oneIn(5) {
		return "NULL"
	}
	return pick(s.random, c.kind().values...)
}

func (s *scenario) rows(t *randomTable, count int) string {
	var rows []string
	for range count {
		var values []string
		for _, c := range t.columns {
			values = append(values, s.value(c))
		}
		rows = append(rows, "("+strings.Join(values, ", ")+")")
	}
	return "(" + namesOf(t.columns) + ") VALUES " + strings.Join(rows, ", ")
}

// someRows ends a statement, and picks the same rows whenever the seed is run.
func (s *scenario) someRows(most int) string {
	return fmt.Sprintf("ORDER BY RAND(%d) LIMIT %d", s.random.IntN(1000), 1+s.random.IntN(most))
}

// keyColumn is any column if the table has no key.
func (s *scenario) keyColumn(t *randomTable) randomColumn {
	if len(t.keys) == 0 {
		return pick(s.random, t.columns...)
	}
	return pick(s.random, t.keyColumns()...)
}

func (s *scenario) insert(t *randomTable) {
	s.must("INSERT IGNORE INTO %s %s", t.name, s.rows(t, 1+s.random.IntN(6)))
}

func (s *scenario) replace(t *randomTable) {
	s.must("REPLACE INTO %s %s", t.name, s.rows(t, 1+s.random.IntN(3)))
}

func (s *scenario) update(t *randomTable) {
	c := pick(s.random, t.columns...)
	s.try("UPDATE %s SET %s = %s %s", t.name, c.name, s.value(c), s.someRows(5))
}

func (s *scenario) updateKey(t *randomTable) {
	c := s.keyColumn(t)
	s.try("UPDATE %s SET %s = %s %s", t.name, c.name, s.value(c), s.someRows(1))
}

// respell changes a text to one that its collation may take for the same.
func (s *scenario) respell(t *randomTable) {
	for _, c := range t.columns {
		if c.is(textTypeNames...) {
			spelling := fmt.Sprintf(pick(s.random, "UPPER(%s)", "LOWER(%s)", "RTRIM(%s)", "CONCAT(RTRIM(%s), ' ')"), c.name)
			s.try("UPDATE %s SET %s = %s %s", t.name, c.name, spelling, s.someRows(6))
		}
	}
}

// shiftKeys moves each row to the key that another has just left.
func (s *scenario) shiftKeys(t *randomTable) {
	if c := s.keyColumn(t); c.is("tiny", "int", "unsigned", "big", "money") {
		s.try("UPDATE %s SET %s = %[2]s + 1 WHERE %[2]s < 50 ORDER BY %[2]s DESC", t.name, c.name)
	}
}

// remember sets a variable to some row's value, and reports whether there was one.
func (s *scenario) remember(variable string, t *randomTable, c randomColumn) bool {
	s.must("SET %s = (SELECT %s FROM %s %s)", variable, c.name, t.name, s.someRows(1))
	return s.session.Query(s.t, "SELECT "+variable+" IS NULL")[0][0] == "0"
}

func (s *scenario) swapValues(t *randomTable) {
	c := s.keyColumn(t)
	if !fitsInKey(c) || !s.remember("@x", t, c) || !s.remember("@y", t, c) {
		return
	}
	for _, move := range [][2]string{{"@x", c.kind().spare}, {"@y", "@x"}, {c.kind().spare, "@y"}} {
		s.try("UPDATE %s SET %s = %s WHERE %[2]s = %[4]s", t.name, c.name, move[1], move[0])
	}
}

func (s *scenario) delete(t *randomTable) { s.must("DELETE FROM %s %s", t.name, s.someRows(3)) }

// reinsert deletes rows, and inserts another with their value in a key's column.
func (s *scenario) reinsert(t *randomTable) {
	key := s.keyColumn(t)
	if !fitsInKey(key) || !s.remember("@x", t, key) {
		return
	}
	var values []string
	for _, c := range t.columns {
		values = append(values, s.value(c))
	}
	values[slices.Index(t.columns, key)] = "@x"
	s.must("DELETE FROM %s WHERE %s = @x", t.name, key.name)
	s.try("INSERT INTO %s VALUES (%s)", t.name, strings.Join(values, ", "))
}

// duplicate repeats rows, where no key forbids it.
func (s *scenario) duplicate(t *randomTable) {
	s.must("INSERT IGNORE INTO %s SELECT * FROM %[1]s %s", t.name, s.someRows(4))
}
