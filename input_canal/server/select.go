package server

import (
	"bytes"
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/input_canal/binlog"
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
	c.socket.timeout = queryPatience * c.config.Timeout
	statement, err := c.client.Prepare(sql)
	if err != nil {
		return c.cause(err)
	}
	execute := binary.LittleEndian.AppendUint32([]byte{0, 0, 0, 0, mysql.COM_STMT_EXECUTE}, statement.ID)
	c.client.ResetSequence()
	if err = c.client.WritePacket(append(execute, 0, 1, 0, 0, 0)); err == nil { // no cursor, one run
		err = c.readResult(reader)
	}
	if err == nil || Code(err) != 0 {
		_ = statement.Close() // a lost connection shows in the next query
	}
	return c.cause(err)
}

func (c *Conn) readResult(reader RowReader) error {
	var packet bytes.Buffer
	// each reads packets up to the next end mark.
	each := func(visit func(data []byte) error) error {
		for {
			packet.Reset()
			if err := c.client.ReadPacketTo(&packet); err != nil {
				return err
			}
			switch data := packet.Bytes(); {
			case len(data) == 0 || data[0] == mysql.EOF_HEADER:
				return nil
			case data[0] == mysql.ERR_HEADER:
				return c.client.HandleErrorPacket(data)
			default:
				if err := visit(data); err != nil {
					return err
				}
			}
		}
	}
	var types []byte
	err := each(func(definition []byte) error {
		const names, beforeType = 6, 1 + 2 + 4
		fields := binlog.Cursor{Rest: definition}
		for range names {
			fields.Take(fields.Packed())
		}
		fields.Take(beforeType)
		if wire := fields.Uint(1); !fields.Short { // else it is the count of columns
			types = append(types, byte(wire))
		}
		return nil
	})
	if err == nil {
		err = reader.Columns(types)
	}
	if err != nil {
		return err
	}
	return each(func(data []byte) error { return reader.Row(data[1:]) })
}
