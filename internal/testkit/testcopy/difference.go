package testcopy

import (
	"cmp"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Difference is empty if the target has exactly the tables of the source's
// database, and TableDifference is empty for each. Otherwise it is a short account.
// A query that fails is a difference too, so it can be polled while a copy is made.
func (t *Target) Difference(source *testserver.MySQL, database string) string {
	return t.compare(source, func(c comparison) (string, error) { return c.databases(database) })
}

// TableDifference is empty if two tables have the same column names, the same
// primary and unique keys, and the same rows, each as many times.
func (t *Target) TableDifference(source *testserver.MySQL, from, to Table) string {
	return t.compare(source, func(c comparison) (string, error) { return c.tables(from, to) })
}

type comparison struct{ source, target side }

func (t *Target) compare(source *testserver.MySQL, run func(comparison) (string, error)) string {
	pool, err := openMySQL(source)
	if err != nil {
		return err.Error()
	}
	defer pool.Close()
	difference, err := run(comparison{side{db: pool}, side{t.DB, t.Kind == Postgres}})
	if err != nil {
		return err.Error()
	}
	return difference
}

func (c comparison) databases(database string) (string, error) {
	want, sourceErr := c.source.tables(database)
	got, targetErr := c.target.tables(database)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return "", err
	}
	if !slices.Equal(want, got) {
		return fmt.Sprintf("%s: the source has the tables %q, and the target %q", database, want, got), nil
	}
	for _, name := range want {
		table := Table{database, name}
		if difference, err := c.tables(table, table); difference != "" || err != nil {
			return difference, err
		}
	}
	return "", nil
}

func (c comparison) tables(from, to Table) (string, error) {
	columns, sourceErr := c.source.columns(from)
	copiedColumns, targetErr := c.target.columns(to)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return "", err
	}
	if want, got := sortedNames(columns), sortedNames(copiedColumns); !slices.Equal(want, got) {
		return fmt.Sprintf("%s: the source has the columns %q, and the target %q", to, want, got), nil
	}

	keys, sourceErr := c.source.keys(from)
	copiedKeys, targetErr := c.target.keys(to)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return "", err
	}
	if !slices.Equal(keys, copiedKeys) {
		return fmt.Sprintf("%s: the source has the keys %v, and the target %v", to, keys, copiedKeys), nil
	}

	rows, sourceErr := c.source.rows(from, columns)
	copiedRows, targetErr := c.target.rows(to, columns)
	if err := cmp.Or(sourceErr, targetErr); err != nil {
		return "", err
	}
	missing, extra := without(rows, copiedRows), without(copiedRows, rows)
	if len(missing)+len(extra) == 0 {
		return "", nil
	}
	return fmt.Sprintf("%s: the target lacks %d of %d rows, and has %d others", to, len(missing), len(rows), len(extra)) +
		examples("lacks", missing, extra, columns) + examples("has", extra, missing, columns), nil
}

// separator is in no canonical value, since text is quoted.
const separator = "\x00"

// rows gives each row's canonical values, joined.
func (s side) rows(table Table, columns []column) (rows []string, err error) {
	readings, texts := make([]reading, len(columns)), make([]string, len(columns))
	for i, c := range columns {
		readings[i] = readingOf(c.dataType)
		texts[i] = fmt.Sprintf(s.choose(readings[i].mysql, readings[i].postgres), Quote(c.name))
	}
	query := "SELECT " + strings.Join(texts, ", ") + " FROM " + table.String()
	err = testserver.EachRow(s.db.QueryContext, query, nil, func(values []sql.NullString) {
		for i, value := range values {
			texts[i] = "NULL"
			if value.Valid {
				texts[i] = readings[i].canonical(value.String)
			}
		}
		rows = append(rows, strings.Join(texts, separator))
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", table, err)
	}
	return rows, nil
}

// without subtracts one multiset from another.
func without(rows, others []string) (rest []string) {
	counts := map[string]int{}
	for _, row := range others {
		counts[row]++
	}
	for _, row := range rows {
		counts[row]--
		if counts[row] < 0 {
			rest = append(rest, row)
		}
	}
	slices.Sort(rest)
	return rest
}

// examples shows a few rows. A value that none of the other side's rows has is
// marked with *, so that it can be found in a wide row.
func examples(verb string, rows, others []string, columns []column) string {
	const mostRows, mostOthers = 3, 100
	var text strings.Builder
	for _, row := range rows[:min(len(rows), mostRows)] {
		text.WriteString("\n  " + verb)
		for i, value := range strings.Split(row, separator) {
			isShared := slices.ContainsFunc(others[:min(len(others), mostOthers)], func(other string) bool {
				return strings.Split(other, separator)[i] == value
			})
			if isShared || len(others) == 0 {
				fmt.Fprintf(&text, " %s=%.30s", columns[i].name, value)
			} else {
				fmt.Fprintf(&text, " *%s=%.200s", columns[i].name, value)
			}
		}
	}
	return text.String()
}
