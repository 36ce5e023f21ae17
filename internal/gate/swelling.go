package gate

import (
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/safety"
)

// A message that has been parsed takes about seven times its size, which a lane does
// not count. So a stream whose messages may keep their values gets less at a time.
const swollenBatchBytes, swollenWindowBytes = 512 << 10, 3584 << 10

// leanWindowBytes is for a stream that holds next to nothing beside its input's chunks.
const leanWindowBytes = 44 << 20

// maySwell is called with mu held, once the mappings know what follows them.
func (s *Stream) maySwell(c engine.Component) bool {
	switch stage := s.stages[c.Path]; {
	case safety.IsMapping(c):
		return stage == nil || reading(stage.nextReads.Load()) != readsBytes
	case c.Name == switchName, c.Kind == engine.Processor && !safety.IsOurs(c) && c.Name != "archive":
		return true
	}
	return slices.ContainsFunc(c.Children, s.maySwell) || slices.ContainsFunc(c.Processors, s.maySwell)
}

// forSwollen leaves batches larger where the config makes use of their size.
func forSwollen(policy lane.Policy, plan *safety.Plan) lane.Policy {
	policy.WindowBytes = swollenWindowBytes
	switch {
	case plan.Linger.Period > 0:
	case plan.Traits.Has(safety.Batchwise):
		policy.BatchBytes = 2 * swollenBatchBytes
	default:
		policy.BatchBytes = swollenBatchBytes
	}
	return policy
}
