package inputdts

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/input_dts/record"
)

// position is a point in the stream, up to which everything is done with.
type position struct {
	// seconds finds the point again in any DStore: no later record has to be
	// looked for before the first record of that second. It is 0 until known.
	seconds int64
	// offset is that of the last record done with. It means something only in the
	// DStore with this cluster id, which is empty when unknown.
	offset  int64
	cluster string
	// lastLogged is what seconds was before heartbeats moved it, or 0 if none has
	// since the last record from the source's own log.
	lastLogged int64
	// inTransaction holds seconds back, so that a search by time finds the BEGIN.
	inTransaction bool
}

// pass moves over a record. Times can fall, but floor, the time of the DStore's
// first record, is early enough for any of its records.
func (p *position) pass(offset int64, mark record.Mark, floor int64) {
	p.offset = offset
	if mark.Seconds == 0 {
		return
	}
	if mark.IsLogged {
		p.lastLogged = 0
	} else if p.lastLogged == 0 {
		p.lastLogged = p.seconds
	}
	if seconds := max(mark.Seconds, floor); !p.inTransaction || mark.Begins || mark.Ends || seconds < p.seconds {
		p.seconds = seconds
	}
	p.inTransaction = mark.Begins || p.inTransaction && !mark.Ends
}

// safeSeconds is where to look in another DStore. That has its heartbeats
// elsewhere, so only the source's own records are sure to come before what is
// not yet delivered.
func (p position) safeSeconds() int64 {
	if p.lastLogged == 0 {
		return p.seconds
	}
	return min(p.seconds, p.lastLogged)
}

func (p position) String() string {
	if p.cluster == "" {
		return timeText(p.seconds)
	}
	return fmt.Sprintf("%s, after offset %d of DStore %s", timeText(p.seconds), p.offset, p.cluster)
}

func timeText(seconds int64) string {
	return fmt.Sprintf("%d (%s)", seconds, time.Unix(seconds, 0).UTC().Format(time.RFC3339))
}
