package schema

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// mayHideCharacters reports whether a label in this charset can have characters
// beyond utf8mb3, for which the server's descriptions have "?".
func mayHideCharacters(charsetName string) bool {
	return charsetName == binaryCharset || bytesPerCharacter(charsetName) == 4
}

// settleLabels asks the server for t's doubtful labels. MariaDB tells them all.
// MySQL tells those that some row uses, which can take a scan of the table.
func (l *loader) settleLabels(t *Table) error {
	for i := range t.Columns {
		c := &t.Columns[i]
		for before := -1; len(c.DoubtfulLabels) > 0 && len(c.DoubtfulLabels) != before; {
			before = len(c.DoubtfulLabels)
			rows, err := l.q(c.labelQuery(t.Name, l.catalog.dialect))
			if err != nil {
				return fmt.Errorf("reading the labels of column %s: %w", c.Name, err)
			}
			for _, row := range rows {
				c.learnLabels(row[0], row[1])
			}
		}
	}
	return nil
}

// labelQuery selects values with doubtful labels, as a number and as text.
func (c *Column) labelQuery(table Name, d Dialect) string {
	var values []string
	var mask uint64
	for _, i := range c.DoubtfulLabels {
		value := uint64(i + 1)
		if c.Type == "set" {
			value = 1 << i
		}
		values, mask = append(values, strconv.FormatUint(value, 10)), mask|value
	}
	column := "t." + Quote(c.Name)
	if d.MariaDB {
		// The first SELECT gives v the column's type, which turns numbers into labels.
		return fmt.Sprintf("WITH RECURSIVE c(v, n) AS (SELECT %s, CAST(0 AS DECIMAL(20)) FROM (SELECT 1) one LEFT JOIN %s t ON FALSE"+
			" UNION ALL SELECT w.n, w.n FROM c, (SELECT %s) w WHERE c.n = 0) SELECT n, v FROM c WHERE n > 0",
			column, QuoteTable(table), strings.Join(values, " n UNION ALL SELECT ")+" n")
	}
	number := "CAST(" + column + " AS UNSIGNED)"
	condition := number + " IN (" + strings.Join(values, ",") + ")"
	if c.Type == "set" {
		condition = fmt.Sprintf("%s & %d", number, mask)
	}
	return fmt.Sprintf("SELECT %s, %s FROM %s t WHERE %s LIMIT 1", number, column, QuoteTable(table), condition)
}

// learnLabels takes the labels of one value.
func (c *Column) learnLabels(number, text string) {
	value, err := strconv.ParseUint(number, 10, 64)
	if err != nil {
		return
	}
	members := strings.Split(text, ",")
	c.DoubtfulLabels = slices.DeleteFunc(c.DoubtfulLabels, func(i int) bool {
		if c.Type == "enum" && value == uint64(i+1) {
			c.Labels[i] = text
			return true
		}
		before := bits.OnesCount64(value & (1<<i - 1))
		if c.Type == "set" && value&(1<<i) != 0 && len(members) == bits.OnesCount64(value) {
			c.Labels[i] = members[before]
			return true
		}
		return false
	})
	if len(c.DoubtfulLabels) == 0 {
		c.DoubtfulLabels = nil
	}
}
