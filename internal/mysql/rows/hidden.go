package rows

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/mysql/schema"
)

// A functional index's column was named by an MD5 before it got this prefix.
const expressionPrefix = "!hidden!"

var isMD5 = regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString

func (m *TableMap) isNamedAsHidden(l *logged) bool {
	if m.dialect.MariaDB {
		return l.wire == mysql.MYSQL_TYPE_LONGLONG && strings.HasPrefix(l.name, "DB_ROW_HASH_")
	}
	return l.name == schema.RowID || strings.HasPrefix(l.name, expressionPrefix)
}

// WithHiddenColumns adds to a definition the last columns of the map, if they
// are just those that some servers log and show to nobody: Aliyun's row id, and
// one for each expression in an index. Otherwise it returns nil.
func (m *TableMap) WithHiddenColumns(definition *schema.Table) *schema.Table {
	if m.dialect.MariaDB || len(m.columns) <= len(definition.Columns) {
		return nil
	}
	whole, expressions := *definition, 0
	whole.Columns = slices.Clone(definition.Columns)
	lacksRowID := definition.MayHaveRowID()
	for _, l := range m.columns[len(definition.Columns):] {
		switch {
		case lacksRowID && l.wire == mysql.MYSQL_TYPE_LONGLONG && !l.nullable && !l.unsigned && (l.name == "" || l.name == schema.RowID):
			lacksRowID = false
		case typesOfWire[l.wire] != nil && (l.name == "" || strings.HasPrefix(l.name, expressionPrefix) || isMD5(l.name)):
			expressions++
		default:
			return nil
		}
		whole.Columns = append(whole.Columns, schema.Column{Name: l.name, Type: l.possibleTypes()[0], Hidden: true})
	}
	if expressions > 0 && expressions != definition.IndexedExpressions() {
		return nil
	}
	return &whole
}
