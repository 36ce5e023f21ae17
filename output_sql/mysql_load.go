package sqlwriter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// loadFrom is the least number of rows for which LOAD DATA is worth its two requests, even to a distant server.
const loadFrom = 8192

// errLoad asks for a second try, which uses INSERT. LOAD DATA LOCAL only warns of a row that it passes over or alters.
var errLoad = errors.New("LOAD DATA did not take the rows as they are")

// copySQL spares the server the parsing of values, which is over a third of an INSERT's cost.
func (m *mysqlServer) copySQL(b *binding, count int) string {
	if m.loadName == "" || count < loadFrom || slices.ContainsFunc(b.members, needsLiteral) {
		return ""
	}
	return "LOAD DATA LOCAL INFILE 'Reader::" + m.loadName + "' INTO TABLE " + b.table.quoted + " CHARACTER SET utf8mb4" + b.list
}

// needsLiteral reports whether a value would mean something else as text, or is none.
func needsLiteral(m member) bool {
	switch m.class {
	case classInteger:
		return m.isBase64 || strings.HasPrefix(m.sqlType, "bit") || strings.HasPrefix(m.sqlType, "year")
	case classText, classJSON, classDecimal, classFloat32, classFloat64, classDate, classDateTime, classTime:
		return m.isBase64
	}
	return true
}

func (m *mysqlServer) copyFrom(ctx context.Context, sql string, rows io.Reader) error {
	mysql.RegisterReaderHandler(m.loadName, func() io.Reader { return rows })
	defer mysql.DeregisterReaderHandler(m.loadName)
	answers, err := m.query(ctx, sql+"; SHOW COUNT(*) WARNINGS")
	if _, isRefusal := errors.AsType[*mysql.MySQLError](err); isRefusal { // which may be a proxy's
		return fmt.Errorf("%w: %w", errLoad, err)
	}
	if err == nil && answers[len(answers)-1][0][0] != "0" {
		return errLoad
	}
	return err
}
