package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// headroomBytes is how far the heap grows between collections. A pipeline's live
	// heap is a few batches, so Go would collect many times a second.
	headroomBytes = 36 << 20
	// usualBytes is what Go may hold, unless that would leave less than half the headroom.
	usualBytes = 92 << 20
)

// spaceOutCollections leaves the collector alone if the user has set it up.
func spaceOutCollections() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		setHeadroom(struct{}{})
	}
}

// setHeadroom runs again after each collection, which frees its trigger. On busy cores
// that can take until the next one. A percentage that was meant for a small heap would
// then let a grown one multiply, which the soft limit prevents.
func setHeadroom(struct{}) {
	const smallestHeap = 4 << 20
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	live, overhead := max(samples[0].Value.Uint64(), smallestHeap), samples[1].Value.Uint64()
	for _, heap := range samples[2:] {
		overhead -= heap.Value.Uint64()
	}
	debug.SetGCPercent(int(max(100, 100*headroomBytes/live)))
	debug.SetMemoryLimit(int64(max(usualBytes, overhead+live+max(headroomBytes, live)/2)))
	runtime.AddCleanup(new(*int), setHeadroom, struct{}{})
}
