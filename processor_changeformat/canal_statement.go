package changeformat

import (
	"cmp"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// statement is a message that waits for the other tables of its SQL. A statement
// comes once for each table that it names, and canal sends it once.
type statement struct {
	msg *service.Message
	change.Event
	kind string
	// isNamed is set once a rename's database is known. Its SQL may leave that to the session.
	isNamed bool
}

func (c *canal) addStatement(out *output, msg *service.Message, e *change.Event) {
	if s := c.statement; s != nil && e.Origin != nil && e.Origin == s.Origin && e.Op == s.Op && e.SQL == s.SQL {
		if s.kind == "RENAME" && !s.isNamed && strings.EqualFold(e.Table, s.Table) {
			s.Database, s.Table, s.isNamed = e.Database, e.Table, true
		}
		c.joined = msg
		return
	}
	c.end(out)
	kind, renamedTo := describeStatement(e)
	s := &statement{msg: msg, Event: *e, kind: kind, isNamed: renamedTo.Database != ""}
	s.Database, s.Table = cmp.Or(renamedTo.Database, e.Database), cmp.Or(renamedTo.Table, e.Table)
	c.statement = s
}

func (c *canal) endStatement(out *output) {
	s := c.statement
	body := c.appendHead(append(emptied(c.body), `{"data":null`...), &s.Event)
	body = jsonwrite.AppendString(append(body, `,"isDdl":true,"mysqlType":null,"old":null,"pkNames":null,"sql":`...), s.SQL)
	c.body, c.statement = c.appendTail(append(body, `,"sqlType":null`...), &s.Event, s.kind), nil
	if result := c.emit(out, s.msg); result != nil && s.kind == "RENAME" {
		result.MetaSetMut(change.MetaDatabase, s.Database)
		result.MetaSetMut(change.MetaTable, s.Table)
	}
}

// canalStatements are canal's names for DDL.
var canalStatements = map[schema.Form]string{
	schema.CreateTable: "CREATE", schema.AlterTable: "ALTER", schema.RenameTable: "RENAME", schema.DropTable: "ERASE",
	schema.CreateIndex: "CINDEX", schema.DropIndex: "DINDEX", schema.OtherForm: "QUERY",
}

// describeStatement returns canal's type for a statement and, for a rename, the first
// new name. That has no database if the SQL leaves it to the session.
func describeStatement(e *change.Event) (kind string, renamedTo change.Name) {
	if e.Op == change.Truncate {
		return "TRUNCATE", renamedTo
	}
	parsed := schema.ParseAnyMode(schema.Query{SQL: e.SQL, Foreign: &schema.Foreign{}})
	if parsed.Form == schema.RenameTable && len(parsed.Renames) > 0 {
		renamedTo = parsed.Renames[0].To
	}
	return canalStatements[parsed.Form], renamedTo
}
