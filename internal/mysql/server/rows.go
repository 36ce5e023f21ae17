package server

import (
	"encoding/binary"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// RowHeader is what a packet has before its row: a length, a sequence number and a mark.
const RowHeader = 5

// Rows holds some of a Select's rows as their packets, so that many can be copied at once.
// Data never grows beyond its capacity.
type Rows struct {
	Data  []byte
	Count int
	// LastStart is where the last row starts in Data.
	LastStart int
}

// Fits reports whether there is room to Add a row.
func (r *Rows) Fits(row []byte) bool { return len(r.Data)+RowHeader+len(row) <= cap(r.Data) }

// Add takes a row that is smaller than 16 MiB.
func (r *Rows) Add(row []byte) {
	r.Count, r.LastStart = r.Count+1, len(r.Data)+RowHeader
	r.Data = append(append(binary.LittleEndian.AppendUint32(r.Data, uint32(1+len(row))), mysql.OK_HEADER), row...)
}

// Last is the last row.
func (r *Rows) Last() []byte { return r.Data[r.LastStart:] }

// CutRow splits the first row off the Data of Rows.
func CutRow(data []byte) (row, rest []byte) {
	end := RowHeader - 1 + binary.LittleEndian.Uint32(data)&uint32(mysql.MaxPayloadLen)
	return data[RowHeader:end], data[end:]
}

// TakeRows is for a RowReader's Row. It adds up to so many of the next rows, as far as they
// have arrived and fit, and Row is not called for those.
func (c *Conn) TakeRows(to *Rows, most int) {
	packets, count, last := c.packets.TakeMarked(mysql.OK_HEADER, most, cap(to.Data)-len(to.Data))
	if count > 0 {
		to.Count, to.LastStart = to.Count+count, len(to.Data)+last+RowHeader
		to.Data = append(to.Data, packets...)
	}
}
