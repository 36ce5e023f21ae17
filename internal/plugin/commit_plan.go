package plugin

import (
	"math"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
)

const noLimit = math.MaxInt64

// openness is the state of the source's transaction after the messages that commits have taken.
type openness uint8

const (
	closed openness = iota
	// open means that the sink may hold messages which no reader sees yet.
	open
	// ended is open, after the last message of the transaction. Only the next chunk has the position after it.
	ended
)

// commitPlan is a commit with the runs that it takes. The last of those may have no message.
type commitPlan struct {
	checkpoint.Commit
	runs   Runs
	leaves openness
	// last has yet to join the runs, whose array a longer plan may share.
	last lane.Run[message.Chunk]
}

// planCommit takes as many whole transactions as can go in one commit, below the message
// numbered limit. Only if there is none does it take a part of one.
func planCommit(first int64, runs Runs, limit int64, before openness) commitPlan {
	p, whole := commitPlan{leaves: before}, commitPlan{}
	p.End = first
	for _, run := range runs {
		offered, changes := run.Count, message.ChangesIn(run.Chunk)
		if changes != nil && offered > 0 && p.leaves != closed {
			// A statement must not overtake the rows before it, so those get a commit of their own.
			if isStatement := !changes.Op(run.First).IsRow(); isStatement || p.leaves == ended {
				whole = p.wholeAfter(run, 0)
				if isStatement {
					break
				}
			}
		}
		run.Count = int(min(int64(run.Count), max(limit-p.End, 0)))
		isLast := false
		if changes != nil {
			run.Count, isLast = fitting(changes, run.First, run.Count, p.End == first && len(p.Loads) == 0 && before == closed)
		}
		if run.Count == 0 && offered > 0 {
			break
		}
		if changes != nil && changes.Load != nil {
			if p.End >= limit { // it belongs with the messages after it
				break
			}
			p.Loads = append(p.Loads, checkpoint.TableLoad{Number: p.End, Shape: changes.Load.Shape})
		}
		count, hasEnd := wholeIn(run.Chunk, run.First, run.Count)
		if hasEnd {
			whole = p.wholeAfter(run, count)
		}
		p.runs, p.End = append(p.runs, run), p.End+int64(run.Count)
		switch {
		case hasEnd && count == run.Count:
			p.leaves = closed
		case run.Count > 0 && changes != nil && changes.IsLastOfTransaction(run.First+run.Count-1):
			p.leaves = ended
		case run.Count > 0:
			p.leaves = open
		}
		if isLast || run.Count < offered {
			break
		}
	}
	if whole.IsWhole {
		whole.runs = append(whole.runs, whole.last)
		return whole
	}
	return p
}

// planEnds shares the whole transactions on offer out among commits that overlap. It adds
// to the ends that are planned already.
func planEnds(first int64, runs Runs, before openness, ends []int64, overlap checkpoint.Overlap) []int64 {
	if overlap.Commits == 0 {
		return nil
	}
	last, offered := first, first
	if len(ends) > 0 {
		last = ends[len(ends)-1]
	}
	for _, run := range runs {
		offered += int64(run.Count)
	}
	least := int64(overlap.Messages)
	if offered-first < 2*least {
		return ends
	}
	share := max((offered-first)/int64(overlap.Commits), least)
	size := share
	if before != closed { // no commit can overlap the one that ends the open transaction
		size = least
	}
	for len(ends) < overlap.Commits && offered-last >= least {
		p := planCommit(first, runs, last+size, before)
		switch {
		case len(p.Loads) > 0:
			return ends
		case p.IsWhole && p.End > last:
			ends, last, size = append(ends, p.End), p.End, share
		case last+size < offered:
			size += share // for a transaction that is larger
		default:
			return ends
		}
	}
	return ends
}

// wholeAfter is the plan with count messages of one more run, after which no transaction is open.
func (p commitPlan) wholeAfter(run lane.Run[message.Chunk], count int) commitPlan {
	p.last, p.End = run, p.End+int64(count)
	p.last.Count = count
	p.IsWhole, p.leaves = true, closed
	return p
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
	if next := first + count; count > 0 && changes != nil && next < changes.Len() && !changes.Op(next).IsRow() {
		return count, true // a statement follows, and a source need not mark its transactions
	}
	for whole = count; whole > 0 && changes != nil; whole-- {
		// If the chunk ends in the transaction, the source's position has yet to reach its end.
		if last := first + whole - 1; changes.IsLastOfTransaction(last) && last < changes.Len()-1 || !changes.Op(last).IsRow() {
			return whole, true
		}
	}
	return 0, false
}
