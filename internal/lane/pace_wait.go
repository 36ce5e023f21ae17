package lane

import "time"

const (
	// leastWait is the shortest answer whose time says more than its noise.
	leastWait = 50 * time.Millisecond
	// longestLeap bounds a batch after a leap, should its time rise with its size.
	longestLeap = 10 * time.Second
	widestLeap  = 8
	longestRest = 255 // batches
)

// timing is of a batch that succeeded.
type timing struct {
	count int
	took  time.Duration
}

// fixedWait finds out whether a sink takes as long for a few messages as for many,
// as InfluxDB 3 does, which answers once a second. Raising the limit in small steps
// would cost a wait for each, so it is raised in leaps.
type fixedWait struct {
	isSeen bool
	last   timing
	// leaptFrom is the limit before a leap that no batch has tested yet, or 0.
	// tookBefore is how long a batch took then.
	leaptFrom  int
	tookBefore time.Duration
	// rest counts the batches until the next leap. Each leap that gains nothing lengthens nextRest.
	rest, nextRest int
}

// observe reports whether the batch was at least twice the last, in the same time.
// fallback is the limit to return to if a leap went too far, or 0.
func (w *fixedWait) observe(batch timing) (isFlat bool, fallback int) {
	last := w.last
	w.last = batch
	isFlat = batch.took >= leastWait && batch.count >= 2*last.count && (batch.took-last.took).Abs() <= batch.took/4
	w.isSeen = isFlat || w.isSeen && max(batch.took, last.took) >= leastWait
	if w.leaptFrom == 0 || batch.count <= w.leaptFrom {
		return isFlat, 0
	}
	if batch.took > max(batchTime, w.tookBefore)*4/3 {
		fallback = w.leaptFrom
	}
	w.leaptFrom = 0
	if isFlat {
		w.nextRest = 0
	} else {
		w.rest, w.nextRest = w.nextRest, min(4*w.nextRest+3, longestRest)
	}
	return isFlat, fallback
}

// leap returns a limit to try: a far higher one after a flat batch, and otherwise,
// now and then, one just high enough to tell.
func (w *fixedWait) leap(limit int, isFlat bool) int {
	factor := 2
	switch {
	case w.last.took < leastWait, w.leaptFrom > 0:
		return limit
	case isFlat:
		factor = widestLeap
	case w.rest > 0:
		w.rest--
		return limit
	}
	factor = min(factor, int(longestLeap/w.last.took))
	if factor < 2 {
		return limit
	}
	w.leaptFrom, w.tookBefore = limit, w.last.took
	return limit * factor
}
