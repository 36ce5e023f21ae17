package plugin

import (
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/status"
)

const (
	fieldStopAtEnd     = "stop_at_end"
	fieldOnReject      = "on_reject"
	fieldDeadLetter    = "dead_letter"
	fieldMaxRejects    = "max_rejects_in_a_row"
	fieldMaxBatchCount = "max_batch_count"
	fieldAllowUnsafe   = safety.FieldAllowUnsafe
	// FieldStallTimeout is for a source that acts on a silence itself.
	FieldStallTimeout = "stall_timeout"
)

func inputFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewBoolField(fieldStopAtEnd).
			Description("End, with exit code 0, once everything that the source held at the start is delivered.").
			Default(false),
		fields.NewEnum(fieldOnReject, "stop", "skip").
			Description("What to do with a message that can never succeed. Outages are always retried.").
			Default("stop"),
		service.NewOutputField(fieldDeadLetter).
			Description("An output for rejected messages. Each is written there with its position and the reason, then skipped.").
			Optional(),
		service.NewIntField(safety.FieldLanes).
			Description(fmt.Sprintf("How many lanes to spread keys over, up to %d. They are delivered side by side, and order is then kept for each key. ", safety.MostLanes) +
				"Use it for `http_client` or a handler that calls a server. See [lanes](../pipelines.md#lanes).").
			Default(1),
		service.NewIntField(fieldMaxRejects).
			Description("After one component has rejected this many messages with no success between them, its next reject counts as an outage and is retried. 0 sets no limit.").
			Default(100).Advanced(),
		service.NewIntField(fieldMaxBatchCount).
			Description("The most messages in a batch. A batch is whatever has accumulated; nothing waits for it to fill.").
			Default(8192).Advanced(),
		fields.NewDuration(FieldStallTimeout).
			Description("How long a message may wait with nothing acknowledged, or the source may be silent or out of reach, before `/isready` fails. Keep it above the source's heartbeat.").
			Default(status.DefaultStallTimeout.String()).Advanced(),
		service.NewBoolField(fieldAllowUnsafe).
			Description("Run a config that could lose or reorder messages, and send full batches through every component.").
			Default(false).Advanced(),
	}
}

type settings struct {
	stopAtEnd, allowUnsafe bool
	stallTimeout           time.Duration
	lane                   lane.Settings
	deadLetter             *service.OwnedOutput
}

func parseSettings(conf *service.ParsedConfig) (settings, error) {
	f := fields.Read(conf)
	s := settings{
		stopAtEnd:    f.Bool(fieldStopAtEnd),
		allowUnsafe:  f.Bool(fieldAllowUnsafe),
		stallTimeout: f.DurationAtLeast(FieldStallTimeout, 100*time.Millisecond),
		lane: lane.Settings{
			MaxBatchCount:   f.IntAtLeast(fieldMaxBatchCount, 1),
			Lanes:           f.IntAtLeast(safety.FieldLanes, 1),
			SkipsRejects:    f.Enum(fieldOnReject, "stop", "skip") == "skip",
			HasDeadLetter:   conf.Contains(fieldDeadLetter),
			MaxRejectsInRow: f.IntAtLeast(fieldMaxRejects, 0),
		},
	}
	if s.lane.Lanes > safety.MostLanes {
		f.Check(safety.FieldLanes, fmt.Errorf("it is %d, and must be at most %d", s.lane.Lanes, safety.MostLanes))
	}
	if f.Err() != nil || !s.lane.HasDeadLetter {
		return s, f.Err()
	}
	var err error
	s.deadLetter, err = conf.FieldOutput(fieldDeadLetter)
	if err != nil {
		return s, fmt.Errorf("%s: %w", fieldDeadLetter, err)
	}
	return s, s.deadLetter.Prime()
}
