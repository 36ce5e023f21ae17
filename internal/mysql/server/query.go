package server

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// RowReader takes the result of Select.
type RowReader interface {
	// Columns gets each column's type code, before any row.
	Columns(types []byte) error
	// Row gets a row in the binary protocol, from its null bitmap on. The bytes
	// are valid during the call.
	Row(data []byte) error
	// Grow is a binlog.Grow, for a row that is too large for the connection's buffer.
	Grow(start []byte, size int) ([]byte, error)
}

// RowBuffer has a Grow that uses the same memory for each row.
type RowBuffer struct{ spare []byte }

// Grow never fails.
func (b *RowBuffer) Grow(start []byte, size int) ([]byte, error) {
	b.spare = slices.Grow(b.spare[:len(start)], size)
	return b.spare, nil
}

// Select runs a query as a prepared statement, which unlike the text protocol
// does not round a FLOAT, and streams its rows undecoded. After an error that
// is not the server's, the connection is of no more use.
func (c *Conn) Select(sql string, reader RowReader) error {
	c.socket.timeout = queryTimeouts * c.config.Timeout
	statement, err := c.client.Prepare(sql + c.padding())
	if err != nil {
		return c.cause(err)
	}
	execute := binary.LittleEndian.AppendUint32([]byte{mysql.COM_STMT_EXECUTE}, statement.ID)
	execute = append(execute, 0, 1, 0, 0, 0) // no cursor, one run
	err = c.command(execute, reader.Grow, reader.Columns, func(row []byte) error { return reader.Row(row[1:]) })
	if err == nil || Code(err) != 0 {
		_ = statement.Close() // a lost connection shows in the next query
	}
	return c.cause(err)
}

// padding makes a connection's first Select long. A server writes results through the buffer
// that it reads statements into, which has 16 KB until one needs more, and no session can set
// its size. A larger one saves the server a tenth of its work. It drops the spaces unread.
func (c *Conn) padding() string {
	const size = 128 << 10
	allowed, _ := strconv.Atoi(c.Variables["max_allowed_packet"])
	if c.isPadded || allowed < 8*size {
		return ""
	}
	c.isPadded = true
	return strings.Repeat(" ", size)
}

// SetResults sets the charset and the time zone of results, each given as SQL, unless they are set.
func (c *Conn) SetResults(charset, zone string) error {
	if charset == c.charset && zone == c.zone {
		return nil
	}
	c.charset = ""
	_, err := c.Query("SET character_set_results = " + charset + ", time_zone = " + zone)
	if err == nil {
		c.charset, c.zone = charset, zone
	}
	return err
}

// Query returns rows as text, with NULL as "". Its type is schema.Querier.
// go-mysql's results take several times the memory, which shows with the
// columns of 10,000 tables.
func (c *Conn) Query(sql string) (table [][]string, err error) {
	if err := c.EachRow(sql, func(row []string) { table = append(table, row) }); err != nil {
		return nil, err
	}
	return table, nil
}

// EachRow is Query with no result held. Its type is schema.Streamer.
func (c *Conn) EachRow(sql string, visit func(row []string)) error {
	c.socket.timeout = queryTimeouts * c.config.Timeout
	if err := c.packets.Send(append([]byte{mysql.COM_QUERY}, sql...)); err != nil {
		return c.cause(err)
	}
	return c.readText(visit)
}

// queryAll is Query for several statements in one request.
func (c *Conn) queryAll(statements ...string) ([][][]string, error) {
	if !c.takesSeveral {
		const severalStatementsOn = 0
		if err := c.command([]byte{mysql.COM_SET_OPTION, severalStatementsOn, 0}, new(RowBuffer).Grow, nil, nil); err != nil {
			return nil, c.cause(err)
		}
		c.takesSeveral = true
	}
	results := make([][][]string, len(statements))
	var err error
	results[0], err = c.Query(strings.Join(statements, "; "))
	for i := 1; i < len(results) && err == nil; i++ {
		err = c.readText(func(row []string) { results[i] = append(results[i], row) })
	}
	return results, err
}

func (c *Conn) readText(visit func(row []string)) error {
	const null = 0xfb
	var width int
	return c.cause(c.readResult(new(RowBuffer).Grow, func(types []byte) error {
		width = len(types)
		return nil
	}, func(data []byte) error {
		row := make([]string, width)
		for i, values := 0, (binlog.Cursor{Rest: data}); i < width && values.More(); i++ {
			if values.Rest[0] == null {
				values.Take(1)
			} else {
				row[i] = string(values.Take(values.Packed()))
			}
		}
		visit(row)
		return nil
	}))
}

// command sends one, and streams its result if it has one.
func (c *Conn) command(command []byte, grow binlog.Grow, columns, row func([]byte) error) error {
	if err := c.packets.Send(command); err != nil {
		return err
	}
	return c.readResult(grow, columns, row)
}

func (c *Conn) readResult(grow binlog.Grow, columns, row func([]byte) error) error {
	data, err := c.readPacket(grow) // OK, or the count of columns
	if data == nil || data[0] == mysql.OK_HEADER {
		return err
	}
	var types []byte
	for data, err = c.readPacket(grow); data != nil; data, err = c.readPacket(grow) {
		const names, beforeType = 6, 1 + 2 + 4
		fields := binlog.Cursor{Rest: data}
		for range names {
			fields.Take(fields.Packed())
		}
		fields.Take(beforeType)
		types = append(types, byte(fields.Uint(1)))
	}
	if err == nil {
		err = columns(types)
	}
	for err == nil {
		data, err = c.readPacket(grow)
		if data == nil {
			break
		}
		err = row(data)
	}
	return err
}

// readPacket returns nil for a failure, and for the mark that ends the columns or the rows.
func (c *Conn) readPacket(grow binlog.Grow) ([]byte, error) {
	data, err := c.packets.Next(grow)
	switch {
	case err != nil || len(data) == 0 || data[0] == mysql.EOF_HEADER && len(data) < 9:
		return nil, err
	case data[0] == mysql.ERR_HEADER:
		return nil, c.client.HandleErrorPacket(data)
	}
	return data, nil
}

// Files lists the binlog files, oldest first, each with its size as its offset.
func (c *Conn) Files() ([]binlog.Position, error) {
	rows, err := c.Query("SHOW BINARY LOGS")
	if Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return nil, c.missingGrant("REPLICATION CLIENT", "list the binlog files")
	}
	if err == nil && len(rows) == 0 {
		err = errors.New("the server lists no binlog file")
	}
	files := make([]binlog.Position, len(rows))
	for i, row := range rows {
		files[i] = positionOf(row)
	}
	return files, err
}

func positionOf(row []string) binlog.Position {
	offset, _ := strconv.ParseUint(row[1], 10, 64)
	return binlog.Position{File: row[0], Offset: offset}
}

// status is SHOW MASTER STATUS, which MySQL 8.4 renamed.
func (c *Conn) status() ([]string, error) {
	if !c.lacksMasterStatus {
		row, err := c.row("SHOW MASTER STATUS")
		c.lacksMasterStatus = Code(err) == mysql.ER_PARSE_ERROR
		if !c.lacksMasterStatus {
			return row, err
		}
	}
	return c.row("SHOW BINARY LOG STATUS")
}

func (c *Conn) row(sql string) ([]string, error) {
	rows, err := c.Query(sql)
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("%s gave no row", sql)
	}
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// End is where the next transaction will be logged. Unlike the last file's
// size it is never inside one.
func (c *Conn) End() (binlog.Position, error) {
	row, err := c.status()
	if err != nil {
		return binlog.Position{}, err
	}
	return positionOf(row), nil
}

// Executed is the set of transactions that the server has logged.
func (c *Conn) Executed() (*binlog.GTIDSet, error) {
	if c.Variables.MariaDB() {
		return c.gtidVariable("gtid_binlog_pos")
	}
	return c.gtidVariable("gtid_executed")
}

// Purged is the set that MySQL has run and no longer has, or never had, in its binlog.
func (c *Conn) Purged() (*binlog.GTIDSet, error) { return c.gtidVariable("gtid_purged") }

func (c *Conn) gtidVariable(name string) (*binlog.GTIDSet, error) {
	row, err := c.row("SELECT @@GLOBAL." + name)
	if err != nil {
		return nil, err
	}
	return binlog.ParseGTIDs(row[0], c.Variables.MariaDB())
}

// Tables lists the tables that hold users' rows.
func (c *Conn) Tables() ([]schema.Name, error) {
	rows, err := c.Query(`SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES
		WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1, 2`)
	names := make([]schema.Name, len(rows))
	for i, row := range rows {
		names[i] = schema.Name{Database: row[0], Table: row[1]}
	}
	return names, err
}
