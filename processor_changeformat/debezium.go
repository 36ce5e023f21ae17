package changeformat

import (
	"math/big"
	"strconv"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/message"
)

const (
	// debeziumVersion is the release whose fields and value forms are written.
	debeziumVersion = "3.7.0"

	// Debezium puts the other key of a key change in these headers.
	metaNewKey = "__debezium.newkey"
	metaOldKey = "__debezium.oldkey"
)

var debeziumOps = [...]byte{change.Insert: 'c', change.Update: 'u', change.Delete: 'd', change.Snapshot: 'r', change.Truncate: 't'}

// debezium writes the envelope of Debezium's MySQL connector, with no schema.
type debezium struct {
	name                  string
	modes                 debeziumModes
	tombstones, truncates bool
	skipped               *service.MetricCounter
	log                   *service.Logger

	plans    plans
	scratch  scratch
	unscaled big.Int
	// tail is the batch's text after the op's letter.
	tail []byte
	// source is the text, up to the row's number, that sourceOf's rows share.
	source   []byte
	sourceOf sourceKey

	body []byte
	row  image
}

type sourceKey struct {
	origin                  *change.Origin
	database, schema, table string
	timeMS                  int64
	isSnapshot              bool
}

func (d *debezium) begin(_ int64, now time.Time) {
	tail := strconv.AppendInt(append(d.tail[:0], `","ts_ms":`...), now.UnixMilli(), 10)
	tail = strconv.AppendInt(append(tail, `,"ts_us":`...), now.UnixMicro(), 10)
	tail = strconv.AppendInt(append(tail, `,"ts_ns":`...), now.UnixNano(), 10)
	d.tail = append(tail, `,"transaction":null}`...)
}

func (*debezium) end(*output) {}

func (d *debezium) add(out *output, msg message.Item, e *change.Event) error {
	switch {
	case e.Op == change.Truncate && d.truncates:
		out.add(msg, d.finish(append(emptied(d.body), `{"before":null,"after":null`...), e))
		return nil
	case e.Op == change.Truncate:
		d.log.Warnf("Consumers are not told that %s.%s was truncated at %s, as with Debezium. Set %s.%s: true to tell them",
			e.Database, e.Table, e.Position(), formatDebezium, fieldTruncate)
		fallthrough
	case e.Op == change.DDL:
		d.skipped.Incr(1, e.Op.String())
		return nil
	}
	p, err := d.plans.of(e, d)
	if err != nil {
		return err
	}
	body, err := d.appendImage(append(emptied(d.body), `{"before":`...), p, e.Before)
	if err == nil {
		body, err = d.appendImage(append(body, `,"after":`...), p, e.After)
	}
	if err != nil {
		return err
	}
	if result := out.add(msg, d.finish(body, e)); result != nil {
		err = d.setKeys(result, p, e)
	}
	if e.Op == change.Delete && d.tombstones && e.Key != "" {
		out.addTombstone()
	}
	return err
}

func (d *debezium) appendImage(dst []byte, p *plan, object string) ([]byte, error) {
	if object == "" {
		return append(dst, null...), nil
	}
	d.row = p.split(object, d.row)
	return p.appendObject(dst, d.row)
}

// setKeys gives the keys in the metadata Debezium's value forms.
func (d *debezium) setKeys(msg *service.Message, p *plan, e *change.Event) error {
	var newKey string
	if e.Op == change.Delete {
		newKey = string(e.NewKey())
	}
	for _, key := range [...]struct{ name, object string }{{change.MetaKey, e.Key}, {metaOldKey, e.OldKey}, {metaNewKey, newKey}} {
		if key.object == "" {
			continue
		}
		text, err := d.appendKey(d.body[:0], p, key.object)
		if err != nil {
			return err
		}
		// Setting metadata copies all of it, and most keys are right already.
		if current, _ := msg.MetaGet(key.name); current != string(text) {
			msg.MetaSetMut(key.name, string(text))
		}
	}
	return nil
}

// appendKey writes the columns in key order, since Kafka hashes the key's bytes.
func (d *debezium) appendKey(dst []byte, p *plan, object string) (_ []byte, err error) {
	d.row = p.split(object, d.row)
	for _, i := range p.table.Key {
		dst, err = p.appendMember(dst, i, d.row[i])
		if err != nil {
			return nil, err
		}
		d.row[i] = ""
	}
	for i, value := range d.row { // what a processor has added to the key
		dst, err = p.appendMember(dst, i, value)
		if err != nil {
			return nil, err
		}
	}
	return enclose(dst, 0, '{', '}'), nil
}

// finish adds all that follows the images.
func (d *debezium) finish(body []byte, e *change.Event) []byte {
	key := sourceKey{e.Origin, e.Database, e.Schema, e.Table, e.TimeMS, e.Op == change.Snapshot}
	origin := e.Origin
	if origin == nil {
		origin = &change.Origin{}
	}
	if key != d.sourceOf || d.source == nil {
		d.source, d.sourceOf = d.appendSource(d.source[:0], e, origin), key
	}
	body = append(strconv.AppendInt(append(body, d.source...), int64(e.Row), 10), `,"thread":`...)
	body = appendNullIfZero(body, origin.Thread)
	d.body = append(append(append(body, `,"query":null},"op":"`...), debeziumOps[e.Op]), d.tail...)
	return d.body
}

func (d *debezium) appendSource(dst []byte, e *change.Event, origin *change.Origin) []byte {
	dst = jsonwrite.AppendString(append(dst, `,"source":{"version":"`+debeziumVersion+`","connector":"mysql","name":`...), d.name)
	dst = strconv.AppendInt(append(dst, `,"ts_ms":`...), e.TimeMS, 10)
	dst = strconv.AppendBool(append(dst, `,"snapshot":"`...), e.Op == change.Snapshot)
	dst = jsonwrite.AppendString(append(dst, `","db":`...), e.Database)
	dst = strconv.AppendInt(append(dst, `,"sequence":null,"ts_us":`...), e.TimeMS*1e3, 10)
	dst = strconv.AppendInt(append(dst, `,"ts_ns":`...), e.TimeMS*1e6, 10)
	if e.Schema != "" {
		dst = jsonwrite.AppendString(append(dst, `,"schema":`...), e.Schema)
	}
	dst = jsonwrite.AppendString(append(dst, `,"table":`...), e.Table)
	dst = append(strconv.AppendUint(append(dst, `,"server_id":`...), uint64(origin.ServerID), 10), `,"gtid":`...)
	if origin.GTID == (change.TransactionID{}) {
		dst = append(dst, null...)
	} else {
		dst = appendGTID(dst, origin.GTID)
	}
	file, offset := origin.Position.Parts()
	dst = jsonwrite.AppendString(append(dst, `,"file":`...), file)
	return append(strconv.AppendUint(append(dst, `,"pos":`...), offset, 10), `,"row":`...)
}
