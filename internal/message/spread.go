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
// work once on each core that the runs are worth, or only once if isInOrder.
func Spread[Result any](runs []Run, isInOrder bool, work func(shards iter.Seq2[Run, *Result])) []Result {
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
	var taken atomic.Int64
	untaken := func(yield func(Run, *Result) bool) {
		for n := taken.Add(1); n <= int64(len(shards)) && yield(shards[n-1], &results[n-1]); {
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
