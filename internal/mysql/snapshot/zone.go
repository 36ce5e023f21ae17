package snapshot

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
)

// Tables are read in UTC, where each TIMESTAMP has one spelling. But a virtual
// column such as DATE(at) is worked out in the reader's zone, and the binlog has
// it as of the writer's. So a table that has one is read in the server's zone,
// and its timestamps go by way of Unix time.

func (t *Table) isLocalTimestamp(column int) bool {
	return t.inServerZone && t.columns[column].kind == change.KindTimestamp
}

// selected is the expression for a column's value.
func (t *Table) selected(column int) string {
	if !t.isLocalTimestamp(column) {
		return t.nameOf(column)
	}
	// NULL and the zero date stay as they are.
	return fmt.Sprintf("IF(UNIX_TIMESTAMP(%[1]s) > 0, TIMESTAMP'1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(%[1]s) SECOND, %[1]s)", t.nameOf(column))
}

// compare writes a comparison of a column with one of a Cursor's literals.
func (t *Table) compare(column int, operator, literal string) string {
	name := t.nameOf(column)
	if !t.isLocalTimestamp(column) {
		return name + " " + operator + " " + literal
	}
	var seconds, micros int64 // which the zero date keeps
	if moment, err := time.Parse(time.DateTime, strings.Trim(literal, "'")); err == nil {
		seconds, micros = moment.Unix(), int64(moment.Nanosecond()/1000)
	}
	terms := []string{fmt.Sprintf("IFNULL(UNIX_TIMESTAMP(%s), 0) %s %d.%06d", name, operator, seconds, micros)}

	// That is exact, but only local time can use the index. Where clocks are set
	// back local time repeats, so these bounds allow for the offsets a day either side.
	const day = 24 * 3600
	if seconds > 2*day && seconds < math.MaxInt32-2*day {
		spellings := fmt.Sprintf("(FROM_UNIXTIME(%d) + INTERVAL 1 DAY, FROM_UNIXTIME(%d), FROM_UNIXTIME(%d) - INTERVAL 1 DAY)", seconds-day, seconds, seconds+day)
		if operator[0] != '<' {
			terms = append(terms, name+" >= LEAST"+spellings)
		}
		if operator[0] != '>' {
			terms = append(terms, name+" <= GREATEST"+spellings+" + INTERVAL 1 SECOND")
		}
	}
	return strings.Join(terms, " AND ")
}
