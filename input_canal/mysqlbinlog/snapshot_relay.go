package mysqlbinlog

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
	"github.com/sluice/sluice/internal/plugin"
)

// relay stands between a SELECT and its reader, so that the SELECT ends whatever
// the sink does. While the sink takes nothing, the rows go to a spool.
type relay struct {
	server.RowReader
	out *outbox
	// limit is the size at which the lane counts as full.
	limit int

	// waiting holds rows from the offset next on, each after its length.
	waiting binlog.Spool
	next    int64
	row     []byte
	// stalled is set from when the lane has been full for chunkPatience until it has room.
	stalled bool
	// roomAt is out.pushed as of the last look at the lane, which is too costly for every row.
	roomAt int
}

func (r *reader) newRelay(to server.RowReader) *relay {
	// There is room above this for one more run of rows, so sending that never waits.
	limit := plugin.QueueBytes - 4*chunkText
	// Under a low rate limit it would take minutes to fill the lane, and so to notice an outage.
	if r.snapshotRate > 0 {
		limit = min(limit>>10, r.snapshotRate) << 10
	}
	return &relay{RowReader: to, out: &r.out, limit: limit, roomAt: -1, waiting: binlog.Spool{Dir: r.spillPath}}
}

func (r *relay) Row(data []byte) error {
	if r.waiting.Size() == 0 && r.hasRoom() {
		return r.RowReader.Row(data)
	}
	r.row = append(binary.LittleEndian.AppendUint32(r.row[:0], uint32(len(data))), data...)
	if _, err := r.waiting.Write(r.row); err != nil {
		return err
	}
	return r.sendWaiting(r.hasRoom)
}

func (r *relay) hasRoom() bool {
	if !r.stalled && r.roomAt == r.out.pushed {
		return true
	}
	if r.roomAt = r.out.pushed; r.out.lane.QueuedBytes() < r.limit {
		r.stalled = false
	} else if !r.stalled {
		r.stalled = !r.out.waitBelow(r.limit, time.Now().Add(chunkPatience))
	}
	return !r.stalled
}

// sendWaiting hands over spooled rows for as long as goOn holds.
func (r *relay) sendWaiting(goOn func() bool) error {
	for r.next < r.waiting.Size() {
		if !goOn() {
			return nil
		}
		err := r.take(4)
		if err == nil {
			err = r.take(int(binary.LittleEndian.Uint32(r.row)))
		}
		if err == nil {
			err = r.RowReader.Row(r.row)
		}
		if err != nil {
			return err
		}
	}
	r.waiting.Reset()
	r.next = 0
	return nil
}

func (r *relay) take(size int) error {
	r.row = slices.Grow(r.row[:0], size)[:size]
	r.next += int64(size)
	return r.waiting.Fill(r.row, r.next-int64(size))
}
