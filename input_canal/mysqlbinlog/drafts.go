package mysqlbinlog

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
)

// Turning rows into JSON is most of a reader's work, so on a backlog other
// goroutines do it, a chunk each. They know only the plain case. A draft with
// anything else in it, such as a reject, is decoded again by the reader, and so
// are all after it. Before the reader changes a plan or sends anything of its
// own, it settles the drafts, which keeps the order.

const (
	// mostDrafts is how many are decoded at once.
	mostDrafts = 4
	// maxDraftText bounds the JSON of a draft, which can be hundreds of times its rows.
	maxDraftText    = 8 * chunkText
	firstDraftBytes = 16 << 10
)

// rowsEvent is a rows event with what its messages need.
type rowsEvent struct {
	table  *table
	rows   binlog.Rows
	origin change.Origin
	group  binlog.Position
}

// draft is a stretch of the stream that is read and not yet decoded.
type draft struct {
	events []draftEvent
	steps  []step
	raw    []byte // holds the events' rows

	// These are the decoding goroutine's until it sends on decoded.
	decoder rows.Decoder
	scratch change.Batch
	batch   change.Batch
	decoded chan bool
}

type draftEvent struct {
	rowsEvent
	plan *rows.Plan
	// stepsBefore counts the draft's steps that come before the rows.
	stepsBefore int
}

func (d *draft) add(e rowsEvent) {
	for _, part := range [...]*[]byte{&e.rows.Present, &e.rows.PresentAfter, &e.rows.Images} {
		d.raw = append(d.raw, *part...)
		*part = slices.Clip(d.raw[len(d.raw)-len(*part):])
	}
	d.events = append(d.events, draftEvent{e, e.table.plan, len(d.steps)})
}

// walk visits the steps and the events in their order, until one fails.
func (d *draft) walk(visitStep func(*step), visitEvent func(*draftEvent) bool) bool {
	next := 0
	visitSteps := func(end int) {
		for ; next < end; next++ {
			visitStep(&d.steps[next])
		}
	}
	for i := range d.events {
		if visitSteps(d.events[i].stepsBefore); !visitEvent(&d.events[i]) {
			return false
		}
	}
	visitSteps(len(d.steps))
	return true
}

func (d *draft) decode() {
	isPlain := d.walk(func(s *step) { s.index = int32(d.scratch.Len()) }, d.decodeEvent)
	d.batch = d.scratch.Take()
	d.decoded <- isPlain
}

func (d *draft) decodeEvent(e *draftEvent) (isPlain bool) {
	if d.decoder.Start(e.plan, e.rows) != nil {
		return false
	}
	d.scratch.SetOrigin(e.origin)
	for number := 0; d.decoder.More(); number++ {
		c, err := d.decoder.Next()
		if err != nil || c.Rejected != nil || d.scratch.TextSize() > maxDraftText {
			return false
		}
		if !c.History {
			d.scratch.AddRow(c.Op, c.Before, c.After, number)
		}
	}
	return true
}

// drafts follow all that the outbox holds.
type drafts struct {
	// queue is oldest first. Its last is open, and the others are being decoded.
	queue []*draft
	spare []*draft
	// fullAt is the size of rows that is expected to make a chunk of JSON.
	fullAt int
}

// open returns nil if there is no draft.
func (all *drafts) open() *draft {
	if len(all.queue) == 0 {
		return nil
	}
	return all.queue[len(all.queue)-1]
}

func (all *drafts) begin() {
	d := &draft{decoded: make(chan bool, 1)}
	if last := len(all.spare) - 1; last >= 0 {
		d, all.spare = all.spare[last], all.spare[:last]
		d.events, d.steps, d.raw, d.batch = d.events[:0], d.steps[:0], d.raw[:0], change.Batch{}
	}
	all.queue = append(all.queue, d)
}

func (r *reader) addToDraft(e rowsEvent) error {
	if r.drafts.open() == nil {
		r.drafts.begin()
	}
	r.drafts.open().add(e)
	return r.flushIfFull()
}

func (r *reader) flushIfFull() error {
	d := r.drafts.open()
	if d == nil {
		return r.out.flushIfFull()
	}
	if len(d.raw) < cmp.Or(r.drafts.fullAt, firstDraftBytes) && len(d.steps) < chunkSteps {
		return nil
	}
	go d.decode()
	r.drafts.begin()
	return r.pushDecoded(mostDrafts)
}

// flush hands all that is read to the lane.
func (r *reader) flush() error {
	if err := r.settleDrafts(); err != nil {
		return err
	}
	return r.out.flush()
}

// settleDrafts leaves none.
func (r *reader) settleDrafts() error {
	if err := r.pushDecoded(1); err != nil {
		return err
	}
	return r.decodeDrafts()
}

// pushDecoded waits for the oldest drafts, until at most left remain.
func (r *reader) pushDecoded(left int) error {
	all := &r.drafts
	for len(all.queue) > left {
		d := all.queue[0]
		isPlain := <-d.decoded
		all.fullAt = min(max(len(d.raw)*chunkText/(d.batch.TextSize()+1), 1), chunkText)
		if !isPlain {
			for _, later := range all.queue[1 : len(all.queue)-1] {
				<-later.decoded
			}
			return r.decodeDrafts()
		}
		if err := r.out.pushDraft(d); err != nil {
			all.queue = nil
			return r.out.fail(err)
		}
		all.queue, all.spare = all.queue[1:], append(all.spare, d)
	}
	return nil
}

// decodeDrafts does on the reader's goroutine those that no other is working on.
func (r *reader) decodeDrafts() (err error) {
	queue := r.drafts.queue
	r.drafts.queue = nil
	for _, d := range queue {
		d.walk(func(s *step) { r.out.addStep(*s) }, func(e *draftEvent) bool {
			err = r.addRows(&e.rowsEvent, 0)
			return err == nil
		})
		if err != nil {
			return r.out.fail(err)
		}
	}
	r.drafts.spare = append(r.drafts.spare, queue...)
	return nil
}
