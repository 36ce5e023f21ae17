// Package record turns the Avro records of Aliyun DTS into change events. It
// goes from wire bytes to JSON through a plan that is made once per table shape.
package record

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/sluice/sluice/internal/change"
)

// The branches of the unions `fields`, `beforeImages` and `afterImages`.
const (
	formNull = iota
	formString
	formArray
	formCount
)

var rowOps = [operationCount]change.Op{opInsert: change.Insert, opUpdate: change.Update, opDelete: change.Delete, opInit: change.Snapshot}

var errStringImages = errors.New("it holds a document as text, as MongoDB sources send, and only rows of columns can be read")

// Decoder is for one goroutine.
type Decoder struct {
	catalog catalog

	// These describe the record at hand.
	reader  reader
	header  header
	subject subject
	plan    *plan

	before, after change.Row
	text          change.TextEncoder
	zones         map[string]zone

	// inTransaction is set from a BEGIN to its end. transaction is the id of the next change.
	inTransaction bool
	transaction   string

	// second is the first part of a position, kept as text while it lasts.
	second     int64
	secondText string
}

// NewDecoder makes a decoder that emits the changes of the selected tables.
func NewDecoder(options Options) *Decoder {
	return &Decoder{catalog: catalog{Options: options}, zones: map[string]zone{}, second: -1}
}

// Resume says that the next record does not follow the last, and whether it is inside a transaction.
func (d *Decoder) Resume(inTransaction bool) { d.inTransaction, d.transaction = inTransaction, "" }

// Append adds the events of the record at a Kafka offset to batch. After an
// error the batch is as it was.
func (d *Decoder) Append(batch *change.Batch, value []byte, offset int64) (Mark, error) {
	d.reader = reader{data: value}
	d.header = readHeader(&d.reader)
	if d.header.op == opNoop {
		return Mark{}, d.reader.err
	}
	d.subject.read(&d.reader)
	events := batch.Len()
	var err error
	switch op := d.header.op; {
	case d.reader.err != nil:
	case op.isStatement():
		err = d.appendStatement(batch, offset)
	case op.isChange():
		err = d.appendRow(batch, rowOps[op], offset)
	default:
		// Damaged bytes must not pass for a mark, and move the checkpoint.
		skipFields(&d.reader)
		d.reader.choice(formCount)
	}
	// Whatever else went wrong followed from damaged bytes.
	if err := cmp.Or(d.reader.err, err); err != nil {
		return Mark{}, err
	}
	mark := d.header.mark()
	mark.Excluded = d.header.op.isChange() && batch.Len() == events
	if mark.Begins || mark.Ends {
		d.Resume(mark.Begins)
	}
	if mark.Begins {
		d.identifyTransaction()
	}
	return mark, nil
}

// identifyTransaction takes an id from the record at hand, unless the open transaction has one.
func (d *Decoder) identifyTransaction() {
	var id []byte
	switch h := &d.header; {
	case h.op == opInit:
	case d.inTransaction && d.transaction != "":
		return
	case len(h.txid) > 0 && string(h.txid) != "0": // MySQL's is always 0
		id = h.txid
	case len(d.subject.gtid) > 0:
		id = d.subject.gtid
	case d.inTransaction || h.op.isStatement():
		id = h.position
	}
	if d.transaction != string(id) {
		d.transaction = string(id)
	}
}

func (d *Decoder) setOrigin(batch *change.Batch, offset int64) {
	if second := d.header.timeMS / 1000; second != d.second {
		d.second, d.secondText = second, strconv.FormatInt(second, 10)
	}
	d.identifyTransaction()
	batch.SetOrigin(change.Origin{
		TimeMS: d.header.timeMS, Position: change.NewPosition(d.secondText, uint64(offset)),
		Transaction: change.TransactionID{Prefix: d.transaction},
		ServerID:    d.subject.serverID, Thread: d.subject.thread, GTID: change.TransactionID{Prefix: string(d.subject.gtid)},
	})
}

func (d *Decoder) appendRow(batch *change.Batch, op change.Op, offset int64) error {
	object, err := d.catalog.object(&d.subject)
	if err != nil {
		return err
	}
	if object.physical.Table == "" {
		return fmt.Errorf("it is a row of %q, which names no table", d.subject.objectName)
	}
	if !object.selected {
		return nil
	}
	var before, after *change.Row
	d.plan, err = d.catalog.plan(object, d.header.source, d.subject.keys, &d.reader)
	if err == nil {
		before, after, err = d.readImages(op)
	}
	if err != nil {
		return fmt.Errorf("%s of %s.%s: %w", op, object.Database, object.Table, err)
	}
	d.setOrigin(batch, offset)
	batch.AddRow(op, before, after, 0)
	return nil
}

// readImages returns the images that op has.
func (d *Decoder) readImages(op change.Op) (before, after *change.Row, err error) {
	start := d.reader.at
	for range 2 { // a second time if a value told more of its column
		d.reader.at = start
		before, err = d.readImage(&d.before)
		if err == nil {
			after, err = d.readImage(&d.after)
		}
		if err != nil || !d.plan.refined {
			break
		}
		d.plan.compile(d.plan.table.Shape)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case op == change.Delete && before != nil:
		return before, nil, nil
	case op == change.Delete || after == nil:
		return nil, nil, errors.New("the record has no image of the row")
	case op == change.Update:
		return before, after, nil
	}
	return nil, after, nil
}

// readImage fills and returns row, or returns nil for an image that is absent.
func (d *Decoder) readImage(row *change.Row) (*change.Row, error) {
	r, columns := &d.reader, d.plan.columns
	switch r.choice(formCount) {
	case formNull:
		return nil, r.err
	case formString:
		return nil, errStringImages
	}
	row.Reset(d.plan.table)
	next := 0
	for count := r.block(); count > 0; count = r.block() {
		if count > len(columns)-next {
			return nil, fmt.Errorf("an image has more values than the record's %d fields", len(columns))
		}
		for end := next + count; next < end; next++ {
			if err := d.readValue(row, next); err != nil {
				return nil, fmt.Errorf("column %s: %w", columns[next].Name, err)
			}
		}
	}
	switch next {
	case len(columns):
		return row, r.err
	case 0:
		return nil, r.err
	}
	return nil, fmt.Errorf("an image has %d values for the record's %d fields", next, len(columns))
}
