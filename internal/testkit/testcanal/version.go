package testcanal

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
)

// Version is a release of canal: 10104 is 1.1.4.
type Version int

// The releases at which something changes for a client.
const (
	V1_0_21 Version = 10021
	V1_0_22 Version = 10022
	V1_0_25 Version = 10025
	V1_1_0  Version = 10100
	V1_1_1  Version = 10101
	V1_1_3  Version = 10103
	V1_1_4  Version = 10104
	V1_1_5  Version = 10105
	Newest  Version = 10108
)

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v/10000, v/100%100, v%100) }

// Versions are the oldest release, a much used one and the newest.
var Versions = []Version{V1_0_21, V1_1_4, Newest}

// EachVersion runs a test on Versions, in parallel.
func EachVersion(t *testing.T, test func(t *testing.T, v Version)) {
	t.Helper()
	for _, v := range Versions {
		t.Run(v.String(), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// RowID is the newest release's name for the column that Aliyun RDS adds to a table with no primary key.
const RowID = "__#alibaba_rds_row_id#__"

// Entries turns entries of the newest release into those that v sends for the same events.
func (v Version) Entries(entries ...[]byte) [][]byte {
	converted := slices.Clone(entries)
	for i, raw := range entries {
		var e pb.Entry
		if v < Newest && proto.Unmarshal(raw, &e) == nil && e.Header != nil { // tests add malformed entries too
			v.convert(&e)
			converted[i] = marshal(&e)
		}
	}
	return converted
}

func (v Version) convert(e *pb.Entry) {
	if v < V1_1_0 {
		e.Header.Gtid, e.Header.Props = "", nil
		xaAsQuery(e)
	} else if v < V1_1_1 {
		e.Header.Props = slices.DeleteFunc(e.Header.Props, func(p *pb.Pair) bool { return p.Key != "rowsCount" })
	}
	var change pb.RowChange
	if e.EntryType != pb.EntryType_ROWDATA || proto.Unmarshal(e.StoreValue, &change) != nil {
		return
	}
	if change.EventType == pb.EventType_QUERY && v < V1_1_5 {
		change.IsDdl = false
	}
	if change.Sql != "" && change.EventType <= pb.EventType_DELETE && v < V1_1_0 {
		change.IsDdl = true
		if v < V1_0_25 { // it finds no table in DML
			e.Header.EventType, e.Header.TableName = pb.EventType_QUERY, ""
		}
	}
	for _, row := range change.Rows {
		for _, c := range slices.Concat(row.Before, row.After) {
			v.convertColumn(c)
		}
	}
	e.StoreValue = marshal(&change)
}

// xaAsQuery gives XA's statements the form of any other that canal does not know.
func xaAsQuery(e *pb.Entry) {
	var boundary pb.Boundary
	var change pb.RowChange
	var verb string
	switch {
	case e.EntryType == pb.EntryType_BEGIN:
		verb = "XA START"
	case e.EntryType == pb.EntryType_END:
		verb = "XA END"
	case e.Header.EventType == pb.EventType_XACOMMIT:
		verb = "XA COMMIT"
	case e.Header.EventType == pb.EventType_XAROLLBACK:
		verb = "XA ROLLBACK"
	default:
		return
	}
	if e.EntryType == pb.EntryType_ROWDATA {
		_ = proto.Unmarshal(e.StoreValue, &change)
	} else {
		_ = proto.Unmarshal(e.StoreValue, &boundary)
	}
	for _, pair := range slices.Concat(boundary.Props, change.Props) {
		if pair.Key == "XA_XID" {
			e.EntryType, e.Header.EventType = pb.EntryType_ROWDATA, pb.EventType_QUERY
			e.StoreValue = marshal(&pb.RowChange{EventType: pb.EventType_QUERY, Sql: verb + pair.Value})
		}
	}
}

func (v Version) convertColumn(c *pb.Column) {
	const sqlVarbinary, sqlLongVarbinary, sqlBlob, sqlClob = -3, -4, 2004, 2005
	mysqlType := strings.ToLower(c.MysqlType)
	isOneByte := mysqlType == "bit(8)" || strings.HasPrefix(mysqlType, "set(") && strings.Count(mysqlType, "','") < 8
	switch {
	case c.IsNull:
		if v < V1_1_5 && (c.SqlType == sqlBlob || c.SqlType == sqlClob) {
			c.SqlType = sqlLongVarbinary
			if strings.HasPrefix(mysqlType, "tiny") {
				c.SqlType = sqlVarbinary
			}
		}
	case isOneByte && v < V1_1_1:
		n, _ := strconv.Atoi(c.Value)
		c.Value = strconv.Itoa(int(int8(n)))
	case mysqlType == "json" && c.SqlType != sqlBlob && gjson.Valid(c.Value):
		c.Value = v.JSON(c.Value)
	case c.Name == RowID && v < V1_1_5:
		c.Name = strings.Trim(RowID, "_")
	}
	if v < V1_1_1 {
		asProto2(c)
	}
}

// asProto2 makes a column encode with the zeros that proto3 leaves out.
func asProto2(c *pb.Column) {
	var data []byte
	number := func(field protowire.Number, n uint64) {
		data = protowire.AppendVarint(protowire.AppendTag(data, field, protowire.VarintType), n)
	}
	text := func(field protowire.Number, s string) {
		data = protowire.AppendString(protowire.AppendTag(data, field, protowire.BytesType), s)
	}
	number(1, uint64(c.Index))
	number(2, uint64(c.SqlType))
	text(3, c.Name)
	number(4, protowire.EncodeBool(c.IsKey))
	number(5, protowire.EncodeBool(c.Updated))
	number(6, protowire.EncodeBool(c.IsNull))
	if !c.IsNull {
		text(8, c.Value)
	}
	text(10, c.MysqlType)
	c.Reset()
	c.ProtoReflect().SetUnknown(data)
}

// JSON writes a valid document as v does, which before the newest is not always JSON.
func (v Version) JSON(document string) string {
	value := gjson.Parse(document)
	var parts []string
	switch {
	case value.IsObject():
		for key, member := range value.ForEach {
			name := key.Str
			if v >= Newest {
				name = v.escape(name)
			}
			parts = append(parts, `"`+name+`": `+v.JSON(member.Raw))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case value.IsArray():
		for _, element := range value.Array() {
			parts = append(parts, v.JSON(element.Raw))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case value.Type == gjson.String:
		return `"` + v.escape(value.Str) + `"`
	case value.Type == gjson.Null && v < V1_1_4:
		return "NULL"
	}
	return value.Raw
}

func (v Version) escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		short := strings.IndexRune("\n\r\t", r)
		switch {
		case v >= V1_0_25 && (r == '"' || r == '\\'):
			escaped.WriteString(`\` + string(r))
		case v >= V1_1_5 && short >= 0:
			escaped.WriteString(`\` + "nrt"[short:short+1])
		case v >= V1_1_5 && (r < ' ' || r >= 0x7f && r <= 0xa0):
			fmt.Fprintf(&escaped, `\u%04x`, r)
		default:
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
