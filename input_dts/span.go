package inputdts

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/input_dts/record"
)

// span is what a DStore holds.
type span struct {
	store *dstore
	// start is the first offset, and end the one after the last.
	start, end int64
	// first is the time of the first record that has one, or 0. It comes from the
	// record itself: the unit of Kafka's own timestamps in DTS is not documented.
	first        int64
	hasReadFirst bool
	// isRenumbered is set when the store has kept its cluster id but not its offsets.
	isRenumbered bool
}

// span asks once for the oldest record, which is cold and may be slow to come.
// What cannot do without it calls awaitFirst.
func (d *dstore) span(ctx context.Context) (s *span, err error) {
	s = &span{store: d}
	s.start, err = d.offsetAt(ctx, logStart)
	if err == nil {
		s.end, err = d.offsetAt(ctx, logEnd)
	}
	if err != nil {
		return nil, err
	}
	s.first, err = s.timeFrom(ctx, s.start, 0)
	if errors.Is(err, errSilent) {
		return s, nil
	}
	s.hasReadFirst = true
	return s, err
}

func (s *span) awaitFirst(ctx context.Context) (err error) {
	if !s.hasReadFirst {
		s.first, err = s.timeFrom(ctx, s.start, s.store.patience)
		s.hasReadFirst = err == nil
	}
	return err
}

// timeFrom returns the first time that a record has from an offset on, or 0.
func (s *span) timeFrom(ctx context.Context, offset int64, patience time.Duration) (seconds int64, err error) {
	err = s.scan(ctx, offset, patience, func(_ int64, mark record.Mark) bool {
		seconds = mark.Seconds
		return seconds == 0
	})
	return seconds, err
}

// scan fails with errSilent once the answers have been empty for longer than patience.
func (s *span) scan(ctx context.Context, offset int64, patience time.Duration, visit func(offset int64, mark record.Mark) (more bool)) error {
	for movedAt := time.Now(); offset < s.end; {
		records, next, err := s.store.fetch(ctx, offset)
		if err != nil {
			return err
		}
		if next != offset {
			movedAt = time.Now()
		} else if time.Since(movedAt) >= patience {
			return silentAt(offset, movedAt)
		}
		for _, r := range records {
			if !visit(r.Offset, record.MarkOf(r.Value)) {
				return nil
			}
		}
		offset = next
	}
	return nil
}

// retention is the times of the oldest and the newest record, or zeros.
type retention struct{ first, last int64 }

func (r retention) String() string {
	if r.first == 0 {
		return "no records yet"
	}
	return timeText(r.first) + " to " + timeText(r.last)
}

func (s *span) retention(ctx context.Context) (retention, error) {
	err := s.awaitFirst(ctx)
	r := retention{first: s.first}
	for tail := int64(16); err == nil && r.first != 0 && r.last == 0; tail *= 16 {
		from := max(s.start, s.end-tail)
		err = s.scan(ctx, from, s.store.patience, func(_ int64, mark record.Mark) bool {
			r.last = max(r.last, mark.Seconds)
			return true
		})
		if from == s.start {
			break
		}
	}
	return r, err
}

// beginning is the position before the first record.
func (s *span) beginning(ctx context.Context) (position, error) {
	err := s.awaitFirst(ctx)
	return position{seconds: s.first, offset: s.start - 1, cluster: s.store.cluster}, err
}
