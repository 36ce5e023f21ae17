package inputdts

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/input_dts/record"
)

// span is what a DStore holds.
type span struct {
	store *dstore
	// start is the first offset, and end the one after the last.
	start, end int64
	// first is the time of the first record that has one, or 0. It comes from the
	// record itself: the unit of Kafka's own timestamps in DTS is not documented.
	first int64
}

func (d *dstore) span(ctx context.Context) (s span, err error) {
	s.store = d
	if s.start, err = d.offsetAt(ctx, logStart); err != nil {
		return s, err
	}
	if s.end, err = d.offsetAt(ctx, logEnd); err != nil {
		return s, err
	}
	err = s.scanTimes(ctx, s.start, func(seconds int64) bool {
		s.first = seconds
		return false
	})
	return s, err
}

func (s span) scanTimes(ctx context.Context, offset int64, visit func(seconds int64) (more bool)) error {
	for offset < s.end {
		run, err := s.store.fetch(ctx, offset)
		if err != nil {
			return err
		}
		if run.next == offset {
			return fmt.Errorf("DTS reports records up to offset %d, but sent none from offset %d", s.end-1, offset)
		}
		for _, r := range run.records {
			if seconds := record.TimeOf(r.Value); seconds != 0 && !visit(seconds) {
				return nil
			}
		}
		offset = run.next
	}
	return nil
}

// describe words the retained range for an operator.
func (s span) describe(ctx context.Context) (string, error) {
	if s.first == 0 {
		return "no records yet", nil
	}
	var last int64
	for tail := int64(16); last == 0; tail *= 16 {
		from := max(s.start, s.end-tail)
		err := s.scanTimes(ctx, from, func(seconds int64) bool {
			last = max(last, seconds)
			return true
		})
		if err != nil {
			return "", err
		}
		if from == s.start {
			break
		}
	}
	return timeText(s.first) + " to " + timeText(last), nil
}

// beginning is the position before the first record.
func (s span) beginning() position {
	return position{seconds: s.first, offset: s.start - 1, cluster: s.store.cluster}
}

// locate finds p in this store. It fails unless all that follows p is here.
func (s span) locate(ctx context.Context, p position) (found position, ok bool, err error) {
	if p.cluster != "" && p.cluster == s.store.cluster && p.offset < s.end {
		return p, p.offset+1 >= s.start, nil
	}
	// If the position is of this store, the rest of its second may have expired.
	if p.cluster == "" && p.seconds == s.first && p.offset+1 < s.start {
		return p, false, nil
	}
	// Another store has its heartbeats elsewhere, so only the source's own records
	// are sure to come before what is not yet delivered.
	if p.lastLogged != 0 {
		p.seconds = min(p.seconds, max(p.lastLogged, s.first))
	}
	return s.seek(ctx, p.seconds)
}

// seek returns the position before the first record of a second.
func (s span) seek(ctx context.Context, seconds int64) (found position, ok bool, err error) {
	// A lookup of too early a time may answer with the first offset.
	if s.first == 0 || seconds <= s.first {
		return s.beginning(), s.first != 0 && seconds == s.first, nil
	}
	offset, err := s.store.offsetAt(ctx, seconds)
	return position{seconds: seconds, offset: offset - 1, cluster: s.store.cluster}, offset >= 0, err
}
