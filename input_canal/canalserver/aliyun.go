package canalserver

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/mysql/schema"
)

// isRowID knows canal's names for the last column that Aliyun's RDS and PolarDB-X
// log for a table with no primary key. No query shows that column.
func isRowID(name string) bool {
	return name == "#alibaba_rds_row_id#" || name == schema.RowID || name == "_drds_implicit_id_"
}

func withoutRowID(image []cell) []cell {
	if last := len(image) - 1; last > 0 && image[last].isKey && isRowID(string(image[last].name)) {
		return image[:last]
	}
	return image
}

// mayBeHeartbeat is true of AliSQL's heartbeat table, unless the user has asked for it.
func (s *settings) mayBeHeartbeat(database, table string) bool {
	return strings.EqualFold(database, "test") && strings.EqualFold(table, "heartbeat") && !s.tables.Mentions("heartbeat")
}

// isHeartbeat spots the definition that canal makes up for that table, which it may not read.
func isHeartbeat(row *images) bool {
	return !slices.ContainsFunc(slices.Concat(row.before, row.after), func(c cell) bool {
		definition := string(c.name) + " " + string(c.mysqlType)
		return definition != "id smallint(6)" && definition != "ts int(11)"
	})
}
