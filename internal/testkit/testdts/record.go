package testdts

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
)

// Operation is a symbol of the schema's enum.
type Operation int

// The operations that tests need.
const (
	Insert    Operation = 0
	Update    Operation = 1
	Delete    Operation = 2
	DDL       Operation = 3
	Begin     Operation = 4
	Commit    Operation = 5
	Heartbeat Operation = 8
	Noop      Operation = 15
	Init      Operation = 16
)

// Source is the kind of database that a record came from.
type Source int

// The sources that tests need.
const (
	MySQL      Source = 0
	Oracle     Source = 1
	PostgreSQL Source = 3
)

// Field is a column. Type is the source's own code, such as 8 for MySQL's BIGINT.
type Field struct {
	Name string
	Type int
}

// Record is a DTS record.
type Record struct {
	Op      Operation
	Seconds int64
	Source  Source
	// Position is the record's place in the source's log. It is 4@1 unless given.
	Position string
	// Object is database, database.table or database.schema.table.
	Object string
	// Key names the columns of the primary key.
	Key           []string
	Fields        []Field
	Before, After []Value
	// Tags are names and values in turn, beside the key's.
	Tags []string
	// SQL is the statement of a DDL record.
	SQL string
}

// Value is one value of an image, in Avro's encoding.
type Value []byte

func (v Value) long(numbers ...int64) Value {
	for _, n := range numbers {
		v = binary.AppendVarint(v, n)
	}
	return v
}

func (v Value) text(texts ...string) Value {
	for _, text := range texts {
		v = append(v.long(int64(len(text))), text...)
	}
	return v
}

func branch(index int64) Value { return Value{}.long(index) }

// Encode returns the record as the value of a Kafka record.
func (r Record) Encode() []byte {
	v := Value{}.long(0, 0, r.Seconds).text(cmp.Or(r.Position, "4@1"), "4@1", "0").long(int64(r.Source)).text("8.0.28").long(int64(r.Op))
	if r.Object == "" {
		v = v.long(0)
	} else {
		v = v.long(1).text(r.Object)
	}
	v = v.long(0) // processTimestamps
	if r.Key != nil {
		keys, _ := json.Marshal(map[string][]string{"PRIMARY": r.Key})
		v = v.long(1).text("pk_uk_info", string(keys))
	}
	if len(r.Tags) > 0 {
		v = v.long(int64(len(r.Tags) / 2)).text(r.Tags...)
	}
	v = v.long(0)
	fields := make([]Value, len(r.Fields))
	for i, field := range r.Fields {
		fields[i] = Value{}.text(field.Name).long(int64(field.Type))
	}
	v = v.array(fields).array(r.Before)
	if r.Op == DDL {
		v = v.long(1).text(r.SQL)
	} else {
		v = v.array(r.After)
	}
	return v.long(r.Seconds)
}

// array writes a union of null, string and array.
func (v Value) array(items []Value) Value {
	if len(items) == 0 {
		return v.long(0)
	}
	v = v.long(2, int64(len(items)))
	for _, item := range items {
		v = append(v, item...)
	}
	return v.long(0)
}

// Null is SQL's NULL.
func Null() Value { return branch(0) }

// None is a column that the source left out.
func None() Value { return branch(12).long(1) }

// Integer is an integer or a BIT, by its digits.
func Integer(digits string) Value { return branch(1).long(8).text(digits) }

// Int is Integer for a number.
func Int(n int) Value { return Integer(strconv.Itoa(n)) }

// Character is bytes in a charset, which may be "binary".
func Character(charset, value string) Value { return branch(2).text(charset, value) }

// Text is Character in utf8mb4.
func Text(value string) Value { return Character("utf8mb4", value) }

// Decimal is a DECIMAL, by its text.
func Decimal(text string, precision, scale int) Value {
	return branch(3).text(text).long(int64(precision), int64(scale))
}

// Float is a FLOAT or a DOUBLE.
func Float(f float64) Value {
	return Value(binary.LittleEndian.AppendUint64(branch(4), math.Float64bits(f))).long(0, 0)
}

// Timestamp is a TIMESTAMP.
func Timestamp(seconds int64, micros int) Value { return branch(5).long(seconds, int64(micros)) }

// parts writes a DateTime that has the parts from the first on, counting from the year.
func (v Value) parts(first int, parts ...int) Value {
	for i := range 7 {
		if i < first || i >= first+len(parts) {
			v = v.long(0)
		} else {
			v = v.long(1, int64(parts[i-first]))
		}
	}
	return v
}

// DateTime takes year, month, day, hour, minute, second and microseconds. With
// the first alone it is a YEAR, and with three a DATE.
func DateTime(parts ...int) Value { return branch(6).parts(0, parts...) }

// Time is a TIME. A negative one has its parts negated.
func Time(hour, minute, second, micros int) Value {
	return branch(6).parts(3, hour, minute, second, micros)
}

// Zoned is DateTime with an offset or a zone's name.
func Zoned(zone string, parts ...int) Value { return branch(7).parts(0, parts...).text(zone) }

// Geometry is a geometry's bytes.
func Geometry(value string) Value { return branch(8).text("GEOMETRY", value) }

// TextGeometry is a geometry as text.
func TextGeometry(value string) Value { return branch(9).text("GEOMETRY", value) }

// Blob is a BLOB.
func Blob(value string) Value { return BinaryObject("BLOB", value) }

// BinaryObject is bytes of a kind such as BLOB or TEXT.
func BinaryObject(kind, value string) Value { return branch(10).text(kind, value) }

// TextObject is a value of a kind such as JSON, ENUM or SET.
func TextObject(kind, value string) Value { return branch(11).text(kind, value) }
