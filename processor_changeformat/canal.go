package changeformat

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// groupBytes ends a message of several rows well under Kafka's default limit.
const groupBytes = 256 << 10

var canalOps = [...]string{change.Insert: "INSERT", change.Update: "UPDATE", change.Delete: "DELETE", change.Snapshot: "INSERT"}

// canal writes canal's flat JSON.
type canal struct {
	zone    *time.Location // nil for the source's
	maxRows int

	plans   plans
	scratch scratch
	// id numbers the batches, as canal's does.
	id, nowMS int64

	// The open message has rows rows, the first from msg and event. data and old
	// hold them, each after a comma. last has each column's latest value, which
	// decides its sqlType.
	rows      int
	msg       *service.Message
	event     change.Event
	plan      *plan
	data, old []byte
	last      image
	// joined is the last change that went into the open message after its first, or nil.
	joined *service.Message
	// statement is the open message if that has no rows.
	statement *statement

	body            []byte
	row, other, key image
}

func (c *canal) converters(e *change.Event) func(*change.Column) converter {
	return canalValues{zone: cmp.Or(c.zone, e.Zone, time.UTC), scratch: &c.scratch}.converterFor
}

func (c *canal) begin(now time.Time) {
	c.id, c.nowMS = c.id+1, now.UnixMilli()
	c.rows, c.event, c.statement, c.joined = 0, change.Event{}, nil, nil
}

func (c *canal) add(out *output, msg *service.Message, e *change.Event) error {
	if !e.Op.IsRow() {
		c.addStatement(out, msg, e)
		return nil
	}
	sameEvent := c.statement == nil && e.Origin != nil && e.Origin == c.event.Origin && e.Op == c.event.Op
	p, err := c.plans.of(e, c)
	if err != nil {
		return err
	}
	if !sameEvent || p != c.plan || e.Table != c.event.Table || e.Database != c.event.Database ||
		c.rows >= c.maxRows || len(c.data)+len(c.old) >= groupBytes {
		c.end(out)
	}
	if c.rows == 0 {
		c.msg, c.event, c.plan = msg, *e, p
		c.data, c.old, c.last = emptied(c.data), emptied(c.old), c.last[:0]
	} else {
		c.joined = msg
	}
	c.rows++
	return c.addRow(e)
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
			if after := c.row.get(i); after == before || after == "" {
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
	if c.statement != nil {
		c.endStatement(out)
	}
	if c.rows == 0 {
		return
	}
	e, types := &c.event, c.plan.describeForCanal()
	body := c.appendHead(appendRows(append(emptied(c.body), `{"data":`...), c.data), e)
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
	c.body = c.appendTail(enclose(body, start, '{', '}'), e, canalOps[e.Op])

	if result := c.emit(out, c.msg); result != nil && c.maxRows > 1 {
		// Even from a lone row, or a key's changes would go to two partitions.
		result.MetaDelete(change.MetaKey)
	}
	c.rows, c.msg = 0, nil
}

// emit is output.add for the open message, which ends a transaction if its last change does.
func (c *canal) emit(out *output, first *service.Message) *service.Message {
	result := out.add(first, c.body)
	if result != nil && c.joined != nil {
		if ends, ok := c.joined.MetaGetMut(change.MetaTransactionEnd); ok {
			result.MetaSetMut(change.MetaTransactionEnd, ends)
		}
	}
	c.joined = nil
	return result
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

func (c *canal) appendHead(dst []byte, e *change.Event) []byte {
	dst = jsonwrite.AppendString(append(dst, `,"database":`...), e.Database)
	dst = strconv.AppendInt(append(dst, `,"es":`...), e.TimeMS, 10)
	var gtid change.TransactionID
	if e.Origin != nil {
		gtid = cmp.Or(change.TransactionID{Prefix: e.Origin.GTIDSet}, e.Origin.GTID)
	}
	return strconv.AppendInt(append(appendGTID(append(dst, `,"gtid":`...), gtid), `,"id":`...), c.id, 10)
}

func (c *canal) appendTail(dst []byte, e *change.Event, kind string) []byte {
	dst = jsonwrite.AppendString(append(dst, `,"table":`...), e.Table)
	dst = strconv.AppendInt(append(dst, `,"ts":`...), c.nowMS, 10)
	return append(append(append(dst, `,"type":"`...), kind...), `"}`...)
}

func appendGTID(dst []byte, gtid change.TransactionID) []byte {
	dst = jsonwrite.AppendString(dst, gtid.Prefix)
	if gtid.Sequence != 0 {
		dst = append(strconv.AppendUint(dst[:len(dst)-1], gtid.Sequence, 10), '"')
	}
	return dst
}
