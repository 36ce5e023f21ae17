// Package heap suits Go's collector to a pipeline, whose live heap is a few batches.
package heap

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// headroomBytes is how far the heap grows between collections, or Go would collect many times a second.
	headroomBytes = 36 << 20
	// usualBytes is what Go may hold, unless that would leave less than half the headroom.
	usualBytes = 92 << 20
	// A live heap of largeBytes is not a pipeline's, and gets Go's defaults.
	largeBytes = 128 << 20
)

type settings struct {
	percent int
	limit   int64
}

var defaults = settings{100, math.MaxInt64}

// Tune leaves the collector alone once the user or the program has set it up.
var Tune = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		adjust(defaults)
	}
})

// adjust runs again after each collection, which frees its trigger. On busy cores that can
// take until the next one. A percentage that was meant for a small heap would then let a
// grown one multiply, which the soft limit prevents.
func adjust(last settings) {
	const smallestHeap = 4 << 20
	if found := current(); found != last {
		giveBack(found, last)
		return
	}
	next := defaults
	if live := max(read("/gc/heap/live:bytes"), smallestHeap); live < largeBytes {
		next = settings{int(max(100, 100*headroomBytes/live)), max(usualBytes, overhead()+live+max(headroomBytes/2, live-largeBytes/2))}
	}
	debug.SetGCPercent(next.percent)
	debug.SetMemoryLimit(next.limit)
	runtime.AddCleanup(new(*int), adjust, next)
}

func current() settings { return settings{int(read("/gc/gogc:percent")), read("/gc/gomemlimit:bytes")} }

// giveBack undoes whichever setting the program has not replaced.
func giveBack(found, last settings) {
	if found.percent == last.percent {
		debug.SetGCPercent(defaults.percent)
	}
	if found.limit == last.limit {
		debug.SetMemoryLimit(defaults.limit)
	}
}

func read(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// overhead is what the limit counts beside objects and free space, such as stacks.
func overhead() int64 {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	bytes := samples[0].Value.Uint64()
	for _, heap := range samples[1:] {
		bytes -= heap.Value.Uint64()
	}
	return int64(bytes)
}
