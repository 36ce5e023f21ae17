package testcanal

import (
	"cmp"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/proto"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
)

// Null stands for NULL among a row's values.
const Null = "\x00NULL"

// Table is what canal knows of a table.
type Table struct {
	Database, Name string
	Columns        []Column
}

// Column has canal's mysqlType in Type.
type Column struct {
	Name, Type string
	Key        bool
	// SQLType is VARCHAR's code unless given.
	SQLType int32
}

// Row holds canal's strings, in table order.
type Row []string

// Log makes entries with rising offsets.
type Log struct {
	// TimeMS is the time of the next entries.
	TimeMS int64
	// GTIDSet and GTID, the transaction's own, are those of the next entries.
	GTIDSet, GTID string
	offset        int64
}

// NewLog starts in June 2024.
func NewLog() *Log { return &Log{TimeMS: 1718000014000, offset: 4} }

func marshal(m proto.Message) []byte {
	data, err := proto.Marshal(m)
	if err != nil {
		panic(fmt.Sprintf("a test's message is invalid: %v", err))
	}
	return data
}

func (l *Log) entry(kind pb.EntryType, header *pb.Header, binlogBytes int, value proto.Message) []byte {
	const eventHeader = 35
	header.LogfileName, header.LogfileOffset, header.ServerId, header.ExecuteTime = "binlog.000001", l.offset, 1, l.TimeMS
	header.EventLength = int64(eventHeader + binlogBytes)
	header.Gtid = l.GTIDSet
	if l.GTID != "" {
		header.Props = append(header.Props, &pb.Pair{Key: "curtGtid", Value: l.GTID})
	}
	l.offset += header.EventLength
	return marshal(&pb.Entry{Header: header, EntryType: kind, StoreValue: marshal(value)})
}

func xaProps(xid string) []*pb.Pair {
	if xid == "" {
		return nil
	}
	return []*pb.Pair{{Key: "XA_XID", Value: " " + xid}}
}

// Begin starts a transaction, which is XA if xid is not empty.
func (l *Log) Begin(xid string) []byte {
	return l.entry(pb.EntryType_BEGIN, &pb.Header{}, 0, &pb.Boundary{ThreadId: 7, Props: xaProps(xid)})
}

// End commits a transaction, or prepares an XA one.
func (l *Log) End(xid string) []byte {
	return l.entry(pb.EntryType_END, &pb.Header{}, 0, &pb.Boundary{Props: xaProps(xid)})
}

// Verdict is XACOMMIT or XAROLLBACK.
func (l *Log) Verdict(event pb.EventType, xid string) []byte {
	return l.entry(pb.EntryType_ROWDATA, &pb.Header{EventType: event}, 0, &pb.RowChange{EventType: event, Props: xaProps(xid)})
}

// Statement is DDL, or with INSERT, UPDATE or DELETE a change logged without rows.
func (l *Log) Statement(t Table, event pb.EventType, sql string) []byte {
	return l.entry(pb.EntryType_ROWDATA, t.header(event), len(sql),
		&pb.RowChange{EventType: event, IsDdl: event > pb.EventType_DELETE, Sql: sql, DdlSchemaName: t.Database})
}

// RowsQuery is the text that binlog_rows_query_log_events puts before a statement's rows.
func (l *Log) RowsQuery(sql string) []byte {
	return l.entry(pb.EntryType_ROWDATA, &pb.Header{EventType: pb.EventType_QUERY}, len(sql), &pb.RowChange{EventType: pb.EventType_QUERY, Sql: sql})
}

// Insert is one event with these rows.
func (l *Log) Insert(t Table, rows ...Row) []byte { return l.rows(t, pb.EventType_INSERT, rows) }

// Update takes each row's old image and then its new one.
func (l *Log) Update(t Table, images ...Row) []byte { return l.rows(t, pb.EventType_UPDATE, images) }

// Delete is one event with these rows.
func (l *Log) Delete(t Table, rows ...Row) []byte { return l.rows(t, pb.EventType_DELETE, rows) }

func (l *Log) rows(t Table, event pb.EventType, images []Row) []byte {
	change, size := &pb.RowChange{TableId: 100, EventType: event}, 0
	for i, image := range images {
		switch {
		case event == pb.EventType_INSERT:
			change.Rows = append(change.Rows, &pb.RowData{After: t.image(image, nil)})
		case event == pb.EventType_DELETE || i%2 == 0:
			change.Rows = append(change.Rows, &pb.RowData{Before: t.image(image, image)})
		default:
			change.Rows[i/2].After = t.image(image, images[i-1])
		}
		for _, value := range image {
			size += len(value)
		}
	}
	header := t.header(event)
	header.Props = []*pb.Pair{{Key: "rowsCount", Value: strconv.Itoa(len(change.Rows))}}
	return l.entry(pb.EntryType_ROWDATA, header, size, change)
}

func (t Table) header(event pb.EventType) *pb.Header {
	return &pb.Header{SchemaName: t.Database, TableName: t.Name, EventType: event}
}

func (t Table) image(row, old Row) (columns []*pb.Column) {
	const sqlVarchar = 12 // a client cannot rely on sqlType
	for i, value := range row {
		c := &pb.Column{
			Index: int32(i), SqlType: cmp.Or(t.Columns[i].SQLType, sqlVarchar), Name: t.Columns[i].Name, MysqlType: t.Columns[i].Type, IsKey: t.Columns[i].Key,
			Updated: i >= len(old) || old[i] != value, IsNull: value == Null,
		}
		if !c.IsNull {
			c.Value = value
		}
		columns = append(columns, c)
	}
	return columns
}
