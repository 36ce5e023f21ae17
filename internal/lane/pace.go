package lane

import (
	"cmp"
	"time"
)

const (
	firstBatchCount = 8
	// A bulk pipeline starts with these, since each step on the way up costs a round trip.
	firstBulkCount, firstBulkDepth = 2048, 16
	// A batch should be short enough to finish during a shutdown.
	batchTime = time.Second
)

// pace decides how many messages the next batch may hold. The limit grows with each quick
// success, and is halved by a failure.
type pace struct {
	limit, most int
	// depth is how many batches may be in flight. Each success adds one, and a failure starts
	// it anew. One batch always may.
	depth int
	// fastest lets a sink whose every write is slow still get large batches.
	fastest time.Duration
	// beforeSuspect counts the messages ahead of one that a component blamed.
	// That one is sent alone, because only a lone failure proves it guilty:
	// after `archive`, every failure seems to be the first message's.
	beforeSuspect int
	// stride is how many messages a component works on at once, or 0. Any other
	// size of batch would end with a round that is partly idle.
	stride    int
	hasFailed bool
	policy    Policy

	wait fixedWait
	// sizeInDoubt holds from the failure of a batch until a message fails alone,
	// which shows that size was not the cause.
	sizeInDoubt bool
	// beforeFailure is the limit that failures have cut, or 0.
	beforeFailure int
	// mayResume is set once a batch has succeeded since the limit was last restored. In a run
	// of rejects none does, which saves sending a full batch to find each of them.
	mayResume bool
}

func newPace(most int) pace {
	return pace{limit: min(firstBatchCount, most), most: most, depth: 2, beforeSuspect: NoSuspect}
}

// follow lets a batch policy have its count from the start, or every batch on the
// way up to it would wait.
func (p *pace) follow(policy Policy) {
	p.policy = policy
	if policy.IsBulk && !p.hasFailed {
		p.limit, p.depth = max(p.limit, min(firstBulkCount, p.most)), max(p.depth, firstBulkDepth)
	}
	if policy.Linger.Period > 0 && !p.hasFailed {
		p.limit = max(p.limit, min(cmp.Or(policy.Linger.Count, p.most), p.most))
	}
}

// linger returns how long after the last batch one of this size should be sent.
func (p *pace) linger(count, bytes int) time.Duration {
	want := p.policy.Linger
	isFull := want.Count > 0 && count >= want.Count || want.Bytes > 0 && bytes >= want.Bytes
	cannotGrow := p.policy.OneAtATime || p.hasFailed && count >= p.next()
	if isFull || cannotGrow {
		return 0
	}
	return want.Period
}

func (p *pace) next() int {
	if p.policy.OneAtATime {
		return 1
	}
	if p.hasSuspect() {
		return min(p.limit, max(p.beforeSuspect, 1))
	}
	if p.stride > 0 && p.limit > p.stride {
		return p.limit - p.limit%p.stride
	}
	return p.limit
}

// spacing is how long after the last batch one that is not full may overlap it. That is
// half a round trip, and grows with the span of the batches that are unanswered.
func (p *pace) spacing(unanswered time.Duration) (_ time.Duration, mayOverlap bool) {
	return max(p.wait.last.took, unanswered) / 2, p.policy.IsBulk && p.wait.last.took > 0
}

func (p *pace) mostInFlight() int { return min(p.depth, p.policy.InFlight) }

func (p *pace) hasSuspect() bool { return p.beforeSuspect != NoSuspect }

func (p *pace) passed(count int) {
	if p.hasSuspect() {
		p.beforeSuspect = max(p.beforeSuspect-count, NoSuspect)
	}
	// Once the search for a bad message is over, a sink with a fixed wait gets its old limit back.
	if p.wait.isSeen && p.beforeFailure > 0 && !p.sizeInDoubt && p.mayResume {
		p.limit, p.beforeFailure, p.mayResume = max(p.limit, p.beforeFailure), 0, false
	}
}

// succeeded grows the limit only on the evidence of a batch that came near it.
func (p *pace) succeeded(count int, took time.Duration, stride int) {
	p.stride, p.depth = stride, min(p.depth+1, p.policy.InFlight+1)
	if !p.hasFailed && took <= batchTime {
		p.limit = min(max(p.limit, stride), p.most)
	}
	if p.fastest == 0 || took < p.fastest {
		p.fastest = took
	}
	p.mayResume = true
	batch, limit := timing{count, took}, p.limit
	isNear := 2*count >= p.next()
	if isNear && took <= max(batchTime, p.fastest+p.fastest/4) {
		growth := p.limit/4 + 1
		if !p.hasFailed && took < batchTime/2 {
			growth = p.limit // nothing yet suggests a limit to creep up on
		}
		p.limit = min(p.limit+growth, p.most)
	}
	isFlat, fallback := p.wait.observe(batch)
	isCreeping := isNear && p.limit < p.most && (p.hasFailed || took >= batchTime/2)
	if fallback > 0 {
		p.limit = fallback
	} else if isCreeping && !p.sizeInDoubt {
		p.limit = min(max(p.limit, p.wait.leap(limit, isFlat)), p.most)
	}
}

func (p *pace) failed(count, suspect int) {
	p.beforeFailure = max(p.beforeFailure, p.limit)
	// Halving helps only if the suspect proves innocent. Where each batch costs a fixed
	// wait, it is quicker to find that out first.
	trustsSuspect := p.wait.isSeen && suspect > 0 && !p.sizeInDoubt
	if !trustsSuspect {
		p.limit = max(count/2, 1)
	}
	p.beforeSuspect, p.hasFailed, p.sizeInDoubt = suspect, true, count > 1
	p.wait.leaptFrom, p.depth = 0, 0
}
