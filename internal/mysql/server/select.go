package server

import (
	"bytes"
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/mysql/binlog"
)

// RowReader takes the result of Select.
type RowReader interface {
	// Columns gets each column's type code, before any row.
	Columns(types []byte) error
	// Row gets a row in the binary protocol, from its null bitmap on. The bytes
	// are valid during the call.
	Row(data []byte) error
}

// Select runs a query as a prepared statement, which unlike the text protocol
// does not round a FLOAT, and streams its rows undecoded. After an error that
// is not the server's, the connection is of no more use.
func (c *Conn) Select(sql string, reader RowReader) error {
	c.socket.timeout = queryTimeouts * c.config.Timeout
	statement, err := c.client.Prepare(sql)
	if err != nil {
		return c.cause(err)
	}
	execute := binary.LittleEndian.AppendUint32([]byte{mysql.COM_STMT_EXECUTE}, statement.ID)
	execute = append(execute, 0, 1, 0, 0, 0) // no cursor, one run
	err = c.command(execute, reader.Columns, func(row []byte) error { return reader.Row(row[1:]) })
	if err == nil || Code(err) != 0 {
		_ = statement.Close() // a lost connection shows in the next query
	}
	return c.cause(err)
}

// Query returns rows as text, with NULL as "". Its type is schema.Querier.
// go-mysql's results take several times the memory, which shows with the
// columns of 10,000 tables.
func (c *Conn) Query(sql string) (table [][]string, err error) {
	if err := c.eachRow(sql, func(row []string) { table = append(table, row) }); err != nil {
		return nil, err
	}
	return table, nil
}

func (c *Conn) eachRow(sql string, visit func(row []string)) error {
	const null = 0xfb
	c.socket.timeout = queryTimeouts * c.config.Timeout
	var width int
	return c.cause(c.command(append([]byte{mysql.COM_QUERY}, sql...), func(types []byte) error {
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
func (c *Conn) command(command []byte, columns, row func([]byte) error) error {
	if err := c.packets.Send(command); err != nil {
		return err
	}
	var packet bytes.Buffer
	data, err := c.readPacket(&packet) // OK, or the count of columns
	if data == nil || data[0] == mysql.OK_HEADER {
		return err
	}
	var types []byte
	for data, err = c.readPacket(&packet); data != nil; data, err = c.readPacket(&packet) {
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
		data, err = c.readPacket(&packet)
		if data == nil {
			break
		}
		err = row(data)
	}
	return err
}

// readPacket returns nil for a failure, and for the mark that ends the columns or the rows.
func (c *Conn) readPacket(into *bytes.Buffer) ([]byte, error) {
	into.Reset()
	err := c.packets.CopyNext(into)
	data := into.Bytes()
	switch {
	case err != nil || len(data) == 0 || data[0] == mysql.EOF_HEADER && len(data) < 9:
		return nil, err
	case data[0] == mysql.ERR_HEADER:
		return nil, c.client.HandleErrorPacket(data)
	}
	return data, nil
}
