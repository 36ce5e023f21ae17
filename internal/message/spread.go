package message

import (
	"iter"
	"runtime"
	"sync"
	"sync/atomic"
)

// A shard is worth a goroutine from leastShard messages on. mostShard keeps its results in the cache.
const leastShard, mostShard = 32, 512

// Spread cuts runs into shards, and returns what work makes of each, in order. It calls
// work once on each core that the runs are worth, or only once if isInOrder. finish, if
// set, gets one result after another, in order, while work goes on with later shards.
func Spread[Result any](runs []Run, isInOrder bool, work func(shards iter.Seq2[Run, *Result]), finish func(*Result)) []Result {
	count, cores := countOf(runs), 1
	if count >= 2*leastShard && !isInOrder {
		cores = min(runtime.GOMAXPROCS(0), count/leastShard)
	}
	size := min((count+cores-1)/cores, mostShard)
	var shards []Run
	for _, run := range runs {
		for start := 0; start < run.count; start += size {
			shards = append(shards, run.Slice(start, min(start+size, run.count)))
		}
	}
	results := make([]Result, len(shards))
	line := finishLine{isReady: make([]bool, len(shards))}
	var taken atomic.Int64
	untaken := func(yield func(Run, *Result) bool) {
		for n := taken.Add(1); n <= int64(len(shards)) && yield(shards[n-1], &results[n-1]); {
			if finish != nil {
				line.arrive(int(n-1), func(i int) { finish(&results[i]) })
			}
			n = taken.Add(1)
		}
	}
	var helpers sync.WaitGroup
	for range cores - 1 {
		helpers.Go(func() { work(untaken) })
	}
	work(untaken)
	helpers.Wait()
	return results
}

// finishLine lets shards be finished in order, with no core waiting for another.
type finishLine struct {
	mu      sync.Mutex // guards all below
	isReady []bool
	// next is the first shard that is not finished.
	next int
}

// arrive finishes shard i and those that are ready behind it, if it is the next.
func (l *finishLine) arrive(i int, finish func(int)) {
	l.mu.Lock()
	l.isReady[i] = true
	for ; i == l.next && i < len(l.isReady) && l.isReady[i]; i++ {
		l.mu.Unlock()
		finish(i)
		l.mu.Lock()
		l.next++
	}
	l.mu.Unlock()
}
