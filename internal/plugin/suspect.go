package plugin

import "github.com/redpanda-data/benthos/v4/public/service"

// BlameAt is Blame for batch[index]. Where that is one of the results of many source
// messages, as a handle's points are, it names the source that stands at the same
// place among them. A wrong guess only lengthens the search, since a message is
// rejected only when it has failed alone.
func BlameAt(batch service.MessageBatch, index int, err error) error {
	first := stampOf(batch[index])
	if first == nil || !isMerged(batch[index]) {
		return Blame(batch[index], err)
	}
	start, end := index, index+1
	for start > 0 && stampOf(batch[start-1]) == first {
		start--
	}
	for end < len(batch) && stampOf(batch[end]) == first {
		end++
	}
	sourcesEnd := first.segment.ticket.count
	if end < len(batch) {
		if next := stampOf(batch[end]); next != nil && next.segment.ticket == first.segment.ticket {
			sourcesEnd = int(next.inBatch)
		}
	}
	sources := max(sourcesEnd-int(first.inBatch), 1)
	guess := first.inBatch + int32((index-start)*sources/(end-start))
	return &blamed{error: err, culprit: &stamp{segment: first.segment, inBatch: guess}}
}
