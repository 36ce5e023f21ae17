package plugin

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
)

// letterOf finds a rejected message among runs that begin with number first.
func letterOf(rejected checkpoint.Rejected, first int64, runs Runs) lane.Letter[message.Chunk] {
	index := rejected.Number - first
	for _, run := range runs {
		if index >= 0 && index < int64(run.Count) {
			return lane.Letter[message.Chunk]{Chunk: run.Chunk, Index: run.First + int(index), Reason: rejected.Reason}
		}
		index -= int64(run.Count)
	}
	return lane.Letter[message.Chunk]{Chunk: recalled(rejected), Reason: rejected.Reason}
}

// recalled is the chunk of a message that its source has long been told of.
type recalled checkpoint.Rejected

func (recalled) Len() int              { return 1 }
func (r recalled) Size() int           { return len(r.Body) }
func (r recalled) Position(int) string { return r.At }
func (recalled) Delivered(int)         {}

func (r recalled) Message(ctx context.Context, _ int) *service.Message {
	return service.NewMessage(r.Body).WithContext(ctx)
}
