package changeformat

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/mysql/schema"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/message"
)

// groupBytes ends a message of several rows well under Kafka's default limit.
const groupBytes = 256 << 10

const canalRename = string(schema.RenameTable)

var canalOps = [...]string{change.Insert: "INSERT", change.Update: "UPDATE", change.Delete: "DELETE", change.Snapshot: "INSERT"}

// canal writes canal's flat JSON.
type canal struct {
	zone    *time.Location // nil for the source's
	maxRows int

	plans   plans
	scratch scratch
	// id numbers the batches, as canal's does.
	id, nowMS int64

	// The open message began with msg and event. kind is its `type`.
	isOpen bool
	msg    message.Item
	event  change.Event
	kind   string
	// joined is the last change that went into it after its first, if hasJoined.
	joined    message.Item
	hasJoined bool
	// data and old hold its rows, each after a comma. last has each column's latest
	// value, which decides its sqlType.
	rows      int
	plan      *plan
	data, old []byte
	last      image
	// isNamed is set once a rename's database is known. Its SQL may leave that to the session.
	isNamed bool

	body            []byte
	row, other, key image
}

func (c *canal) begin(number int64, now time.Time) {
	c.id, c.nowMS = number, now.UnixMilli()
	c.forget()
}

func (c *canal) add(out *output, msg message.Item, e *change.Event) error {
	sameEvent := c.isOpen && e.Origin != nil && e.Origin == c.event.Origin && e.Op == c.event.Op
	if !e.Op.IsRow() {
		c.addStatement(out, msg, e, sameEvent)
		return nil
	}
	p, err := c.plans.of(e, c)
	if err != nil {
		return err
	}
	isFull := c.rows >= c.maxRows || len(c.data)+len(c.old) >= groupBytes
	if sameEvent && !isFull && p == c.plan && e.Table == c.event.Table && e.Database == c.event.Database {
		c.joined, c.hasJoined = msg, true
	} else {
		c.end(out)
		c.isOpen, c.msg, c.event, c.kind, c.plan = true, msg, *e, canalOps[e.Op], p
		c.rows, c.data, c.old, c.last = 0, emptied(c.data), emptied(c.old), c.last[:0]
	}
	c.rows++
	return c.addRow(e)
}

// addStatement waits for the other tables of the SQL. A statement comes once for
// each table that it names, and canal sends it once.
func (c *canal) addStatement(out *output, msg message.Item, e *change.Event, sameEvent bool) {
	if sameEvent && e.SQL == c.event.SQL {
		if c.kind == canalRename && !c.isNamed && strings.EqualFold(e.Table, c.event.Table) {
			c.event.Database, c.event.Table, c.isNamed = e.Database, e.Table, true
		}
		c.joined, c.hasJoined = msg, true
		return
	}
	c.end(out)
	kind, renamedTo := describeStatement(e)
	c.isOpen, c.msg, c.event, c.kind, c.isNamed = true, msg, *e, kind, renamedTo.Database != ""
	c.event.Database, c.event.Table = cmp.Or(renamedTo.Database, e.Database), cmp.Or(renamedTo.Table, e.Table)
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
	return cmp.Or(string(parsed.Form), "QUERY"), renamedTo
}

func (c *canal) addRow(e *change.Event) (err error) {
	p, object := c.plan, e.After
	if e.Op == change.Delete {
		object = e.Before
	}
	c.row = p.split(object, c.row)
	if slices.ContainsFunc(p.table.Key, func(i int) bool { return c.row[i] == "" }) {
		// A consumer finds the key only among the row's columns.
		c.key = p.split(e.Key, c.key)
		for _, i := range p.table.Key {
			c.row[i] = cmp.Or(c.row[i], c.key[i])
		}
	}
	c.data, err = p.appendObject(append(c.data, ','), c.row)
	if err != nil {
		return err
	}
	if e.Op == change.Update {
		c.other = p.split(e.Before, c.other)
		for i, before := range c.other {
			if i >= len(c.row) || c.row[i] == before || c.row[i] == "" {
				c.other[i] = ""
			}
		}
		c.old, err = p.appendObject(append(c.old, ','), c.other)
	}
	for i, value := range c.last {
		c.row[i] = cmp.Or(c.row[i], value)
	}
	c.row, c.last = c.last, c.row
	return err
}

// end closes the open message, if there is one.
func (c *canal) end(out *output) {
	if !c.isOpen {
		return
	}
	body := append(emptied(c.body), `{"data":`...)
	if c.event.Op.IsRow() {
		body = c.appendRowFields(c.appendHead(appendRows(body, c.data)))
	} else {
		body = append(c.appendHead(append(body, null...)), `,"isDdl":true,"mysqlType":null,"old":null,"pkNames":null,"sql":`...)
		body = append(jsonwrite.AppendString(body, c.event.SQL), `,"sqlType":null`...)
	}
	body = jsonwrite.AppendString(append(body, `,"table":`...), c.event.Table)
	body = strconv.AppendInt(append(body, `,"ts":`...), c.nowMS, 10)
	c.body = append(append(append(body, `,"type":"`...), c.kind...), `"}`...)
	if result := out.add(c.msg, c.body); result != nil {
		c.setMetadata(result)
	}
	c.forget()
}

func (c *canal) forget() {
	c.isOpen, c.hasJoined = false, false
	c.msg, c.joined, c.event = message.Item{}, message.Item{}, change.Event{}
}

func (c *canal) setMetadata(result *service.Message) {
	if c.hasJoined { // a message ends a transaction if its last change does
		if ends, ok := c.joined.Message().MetaGetMut(change.MetaTransactionEnd); ok {
			result.MetaSetMut(change.MetaTransactionEnd, ends)
		}
	}
	if c.kind == canalRename {
		result.MetaSetMut(change.MetaDatabase, c.event.Database)
		result.MetaSetMut(change.MetaTable, c.event.Table)
	}
	if c.maxRows > 1 && c.event.Op.IsRow() {
		// Even from a lone row, or a key's changes would go to two partitions.
		result.MetaDelete(change.MetaKey)
	}
}

// appendRowFields writes the members from isDdl to sqlType.
func (c *canal) appendRowFields(body []byte) []byte {
	types := c.plan.describeForCanal()
	body = append(body, `,"isDdl":false,"mysqlType":`...)
	start := len(body)
	for i, value := range c.last {
		if value != "" {
			body = append(body, types[i].mysqlType...)
		}
	}
	body = appendRows(append(enclose(body, start, '{', '}'), `,"old":`...), c.old)
	body = append(c.appendKeyNames(append(body, `,"pkNames":`...)), `,"sql":"","sqlType":`...)
	start = len(body)
	for i, value := range c.last {
		if value != "" {
			body = append(body, types[i].sqlTypeOf(value)...)
		}
	}
	return enclose(body, start, '{', '}')
}

func appendRows(dst, rows []byte) []byte {
	if len(rows) == 0 {
		return append(dst, null...)
	}
	return enclose(append(dst, rows...), len(dst), '[', ']')
}

// appendKeyNames lists the key in table order, as canal does.
func (c *canal) appendKeyNames(dst []byte) []byte {
	start := len(dst)
	for i, value := range c.last {
		if label := c.plan.columns[i].label; value != "" && c.plan.canalTypes[i].isKey {
			dst = append(dst, label[:len(label)-1]...)
		}
	}
	if len(dst) == start {
		return append(dst, null...)
	}
	return enclose(dst, start, '[', ']')
}

func (c *canal) appendHead(dst []byte) []byte {
	e := &c.event
	dst = jsonwrite.AppendString(append(dst, `,"database":`...), e.Database)
	dst = strconv.AppendInt(append(dst, `,"es":`...), e.TimeMS, 10)
	var gtid change.TransactionID
	if e.Origin != nil {
		gtid = cmp.Or(change.TransactionID{Prefix: e.Origin.GTIDSet}, e.Origin.GTID)
	}
	return strconv.AppendInt(append(appendGTID(append(dst, `,"gtid":`...), gtid), `,"id":`...), c.id, 10)
}

func appendGTID(dst []byte, gtid change.TransactionID) []byte {
	dst = jsonwrite.AppendString(dst, gtid.Prefix)
	if gtid.Sequence != 0 {
		dst = append(strconv.AppendUint(dst[:len(dst)-1], gtid.Sequence, 10), '"')
	}
	return dst
}
