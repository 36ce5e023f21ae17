package rows

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

// The type codes of MySQL's binary JSON. Their numbers are part of the format.
const (
	smallObject byte = iota
	largeObject
	smallArray
	largeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque byte = 15
)

const (
	// maxJSONDepth is twice MySQL's own limit.
	maxJSONDepth = 200
	// maxJSONGrowth bounds the text made of one stored byte. Only a damaged
	// document, whose offsets overlap, comes near it.
	maxJSONGrowth = 8
)

var errBadJSON = errors.New("the stored JSON is damaged")

// jsonValue is a value in a stored document. data may run on past its end.
type jsonValue struct {
	kind byte
	data []byte
}

func storedJSON(document []byte) jsonValue {
	if len(document) == 0 { // what a NULL becomes in a NOT NULL column
		return jsonValue{jsonLiteral, []byte{0}}
	}
	return jsonValue{document[0], document[1:]}
}

func (v jsonValue) isObject() bool { return v.kind == smallObject || v.kind == largeObject }
func (v jsonValue) isArray() bool  { return v.kind == smallArray || v.kind == largeArray }

// container is an object or an array: a count and a size, entries for the keys
// and the values, and then what they point to.
type container struct {
	data        []byte
	count, word int
	values      int // where the value entries start
}

func (v jsonValue) open() (container, error) {
	c := container{word: 2 << (v.kind & 1)}
	header := binlog.Cursor{Rest: v.data}
	count, size := header.Uint(uint64(c.word)), header.Uint(uint64(c.word))
	c.count, c.values = int(count), 2*c.word
	if v.isObject() {
		c.values += c.count * (c.word + 2)
	}
	if header.Short || size > uint64(len(v.data)) || uint64(c.values+c.count*(1+c.word)) > size {
		return c, errBadJSON
	}
	c.data = v.data[:size]
	return c, nil
}

// read gives member i its value and, in an object, its key.
func (c *container) read(i int, member *node) error {
	entry := c.data[c.values+i*(1+c.word):]
	kind, field := entry[0], entry[1:1+c.word]
	member.jsonValue = jsonValue{kind, field}
	if isInline := kind >= jsonLiteral && kind <= jsonUint16 || c.word == 4 && (kind == jsonInt32 || kind == jsonUint32); !isInline {
		member.data = c.data[min(binlog.LittleEndian(field), uint64(len(c.data))):]
	}
	if c.values == 2*c.word {
		return nil // an array has no entries for keys
	}
	entry = c.data[2*c.word+i*(c.word+2):]
	start := binlog.LittleEndian(entry[:c.word])
	end := start + uint64(binary.LittleEndian.Uint16(entry[c.word:]))
	if end > uint64(len(c.data)) {
		return errBadJSON
	}
	member.key = c.data[start:end]
	return nil
}

// jsonWriter writes stored JSON as compact text. Numbers, dates and binary
// values read as SELECT prints them.
type jsonWriter struct {
	text  []byte
	limit int
	// bareDoubles leaves out the ".0" of a whole double.
	bareDoubles bool
}

// appendJSON writes a document that was read from storedBytes.
func appendJSON(dst []byte, root *node, storedBytes int, bareDoubles bool) ([]byte, error) {
	w := jsonWriter{text: dst, limit: len(dst) + maxJSONGrowth*storedBytes + 128, bareDoubles: bareDoubles}
	err := w.write(root.jsonValue, root.children, 0)
	return w.text, err
}

// write takes v's members from patched, if that is not nil.
func (w *jsonWriter) write(v jsonValue, patched []*node, depth int) (err error) {
	if depth > maxJSONDepth || len(w.text) > w.limit {
		return errBadJSON
	}
	if !v.isObject() && !v.isArray() {
		w.text, err = v.appendScalar(w.text)
		if v.kind == jsonDouble && w.bareDoubles {
			w.text = bytes.TrimSuffix(w.text, []byte(".0"))
		}
		return err
	}
	c, err := v.open()
	if patched != nil {
		c.count = len(patched)
	}
	w.text = append(w.text, "{{[["[v.kind])
	for i := 0; err == nil && i < c.count; i++ {
		var member node
		if patched != nil {
			member = *patched[i]
		} else {
			err = c.read(i, &member)
		}
		if i > 0 {
			w.text = append(w.text, ',')
		}
		if err == nil && v.isObject() {
			w.text, err = appendJSONString(w.text, member.key)
			w.text = append(w.text, ':')
		}
		if err == nil {
			err = w.write(member.jsonValue, member.children, depth+1)
		}
	}
	w.text = append(w.text, "}}]]"[v.kind])
	return err
}

func appendJSONString(dst, text []byte) ([]byte, error) {
	dst, valid := jsonwrite.AppendUTF8(dst, text)
	if !valid {
		return dst, errors.New("a string in the JSON is not valid UTF-8")
	}
	return dst, nil
}

var jsonLiterals = [...]string{"null", "true", "false"}

func (v jsonValue) appendScalar(dst []byte) (_ []byte, err error) {
	c := binlog.Cursor{Rest: v.data}
	sized := func() []byte {
		size, used := binary.Uvarint(c.Rest)
		c.Take(uint64(used))
		c.Short = c.Short || used <= 0
		return c.Take(size)
	}
	switch v.kind {
	case jsonLiteral:
		literal := c.Uint(1)
		if literal >= uint64(len(jsonLiterals)) {
			return dst, errBadJSON
		}
		dst = append(dst, jsonLiterals[literal]...)
	case jsonInt16, jsonInt32, jsonInt64:
		dst = change.AppendInt(dst, binlog.Signed(c.Take(2<<((v.kind-jsonInt16)/2))))
	case jsonUint16, jsonUint32, jsonUint64:
		dst = change.AppendUint(dst, c.Uint(2<<((v.kind-jsonUint16)/2)))
	case jsonDouble:
		dst, err = appendJSONDouble(dst, math.Float64frombits(c.Uint(8)))
	case jsonString:
		dst, err = appendJSONString(dst, sized())
	case jsonOpaque:
		wire := byte(c.Uint(1))
		dst, err = appendOpaque(dst, wire, sized())
	default:
		err = errBadJSON
	}
	if c.Short {
		err = errBadJSON
	}
	return dst, err
}

// appendJSONDouble chooses between 0.5 and 5e-20 as MySQL does, and marks a
// whole number as a double with ".0".
func appendJSONDouble(dst []byte, f float64) ([]byte, error) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return dst, errBadJSON
	}
	start := len(dst)
	if size := math.Abs(f); size == 0 || size >= 1e-15 && (size < 1e15 || f != math.Trunc(f)) {
		dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
		if f == math.Trunc(f) {
			dst = append(dst, ".0"...)
		}
		return dst, nil
	}
	dst = strconv.AppendFloat(dst, f, 'e', -1, 64)
	if plus := bytes.IndexByte(dst[start:], '+'); plus >= 0 {
		dst = append(dst[:start+plus], dst[start+plus+1:]...)
	}
	return dst, nil
}

// appendOpaque writes a value of an SQL type that JSON lacks.
func appendOpaque(dst []byte, wire byte, data []byte) ([]byte, error) {
	switch wire {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		c := binlog.Cursor{Rest: data}
		digits, scale := int(c.Uint(1)), int(c.Uint(1))
		if width, err := decimalWidth(digits, scale); err != nil || width > len(c.Rest) {
			return dst, errBadJSON
		}
		return appendDecimal(dst, c.Rest, digits, scale)
	case mysql.MYSQL_TYPE_DATE, mysql.MYSQL_TYPE_TIME, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIMESTAMP:
		if len(data) != 8 {
			return dst, errBadJSON
		}
		return appendPackedTemporal(dst, wire, binlog.Signed(data)), nil
	case mysql.MYSQL_TYPE_VAR_STRING:
		return appendJSONString(dst, data)
	}
	const bytesPerLine = 57
	dst = append(strconv.AppendUint(append(dst, `"base64:type`...), uint64(wire), 10), ':')
	for ; len(data) > bytesPerLine; data = data[bytesPerLine:] {
		dst = append(base64.StdEncoding.AppendEncode(dst, data[:bytesPerLine]), `\n`...)
	}
	return append(base64.StdEncoding.AppendEncode(dst, data), '"'), nil
}

func appendPackedTemporal(dst []byte, wire byte, packed int64) []byte {
	m := change.Moment{Digits: 6}
	n := takeSign(&m, packed)
	m.Nanosecond = int(n&(1<<24-1)) * 1000
	if wire == mysql.MYSQL_TYPE_TIME {
		setClock(&m, n>>24)
		return m.AppendTime(dst)
	}
	setDateTime(&m, n>>24)
	if wire == mysql.MYSQL_TYPE_DATE {
		return m.AppendDate(dst)
	}
	return m.AppendDateTime(dst, ' ')
}
