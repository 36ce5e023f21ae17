package plugin

import (
	"math"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/message"
)

const noLimit = math.MaxInt64

// commitPlan is a commit with the runs that it takes.
type commitPlan struct {
	checkpoint.Commit
	runs Runs
}

// planCommit takes as many whole transactions as can go in one commit, below the message
// numbered limit. Only if there is none does it take a part of one.
func planCommit(first int64, runs Runs, limit int64) (p commitPlan) {
	p.End = first
	var whole commitPlan
	wholeCount := 0
	for _, run := range runs {
		offered, changes := run.Count, message.ChangesIn(run.Chunk)
		run.Count = int(min(int64(run.Count), max(limit-p.End, 0)))
		isLast := false
		if changes != nil {
			run.Count, isLast = fitting(changes, run.First, run.Count, p.End == first && len(p.Loads) == 0)
		}
		if run.Count == 0 && offered > 0 {
			break
		}
		if changes != nil && changes.Load != nil {
			p.Loads = append(p.Loads, checkpoint.TableLoad{Number: p.End, Shape: changes.Load.Shape})
		}
		p.runs = append(p.runs, run)
		if count, hasEnd := wholeIn(run.Chunk, run.First, run.Count); hasEnd {
			whole, wholeCount = p, count
			whole.IsWhole, whole.End = true, p.End+int64(count)
		}
		p.End += int64(run.Count)
		if isLast || run.Count < offered {
			break
		}
	}
	if !whole.IsWhole {
		return p
	}
	whole.runs[len(whole.runs)-1].Count = wholeCount
	return whole
}

// fitting is how many of count events fit in a commit. A statement goes alone, and the
// events of one statement or one row are not parted, since no position lies between them.
func fitting(changes *change.Batch, first, count int, isAlone bool) (_ int, isLast bool) {
	end := first
	for end < first+count && changes.Op(end).IsRow() {
		end++
	}
	if end == first && count > 0 && isAlone {
		for end++; end < changes.Len() && changes.Continues(end); {
			end++
		}
		if end > first+count {
			return 0, true
		}
		return end - first, true
	}
	if end > first && end < changes.Len() && changes.Continues(end) {
		end--
	}
	return end - first, false
}

// wholeIn is how many of count messages come before the last end of a transaction among them.
func wholeIn(chunk message.Chunk, first, count int) (whole int, hasEnd bool) {
	if source, ok := chunk.(Transactional); ok && first+count == chunk.Len() && !source.EndsInTransaction() {
		return count, true
	}
	changes := message.ChangesIn(chunk)
	for whole = count; whole > 0 && changes != nil; whole-- {
		// If the chunk ends in the transaction, the source's position has yet to reach its end.
		if last := first + whole - 1; changes.IsLastOfTransaction(last) && last < changes.Len()-1 || !changes.Op(last).IsRow() {
			return whole, true
		}
	}
	return 0, false
}
