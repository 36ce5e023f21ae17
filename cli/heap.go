package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// headroomBytes is the least that the heap may grow between collections. A
// pipeline's live heap is a few batches, so Go would collect many times a second.
const headroomBytes = 36 << 20

// usualBytes is what Go may hold, unless the live heap needs more.
const usualBytes = 92 << 20

// spaceOutCollections leaves the collector alone if the user has set it up.
func spaceOutCollections() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		setHeadroom(struct{}{})
	}
}

// setHeadroom runs again after each collection, which frees its trigger.
func setHeadroom(struct{}) {
	const smallestHeap = 4 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(max(100, 100*headroomBytes/max(live[0].Value.Uint64(), smallestHeap))))
	// This runs late, so the percentage for a small heap can be applied to a large one.
	debug.SetMemoryLimit(int64(max(usualBytes, live[0].Value.Uint64()+headroomBytes, 3*live[0].Value.Uint64()/2)))
	runtime.AddCleanup(new(*int), setHeadroom, struct{}{})
}
