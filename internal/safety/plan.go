package safety

import (
	"errors"
	"runtime"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/lane"
)

const (
	// FieldAllowUnsafe is the field with which one of Sluice's inputs turns the plan off.
	FieldAllowUnsafe = "allow_unsafe"
	// FieldLanes is the one with which it spreads keys over lanes.
	FieldLanes = "lanes"
	// MostLanes is its limit.
	MostLanes = 256
)

// Plan is how changes must be sent through some components.
type Plan struct {
	// Components are those that were judged, and the resources that they name.
	Components []engine.Component

	Refusals []error
	// Slowdowns name each component that costs speed, and what to write in its place.
	Slowdowns []error
	// OneAtATime is set if a batch may hold only one change.
	OneAtATime bool
	// IsBulk is set if changes go to outputs that overlap batches, and nothing waits for each message.
	IsBulk bool
	// Catches is set if a processor's failure may yet be handled further on.
	Catches bool
	Linger  lane.Linger
	Traits  Traits

	// Sources are Sluice's inputs. Borrows is set if changes may also come from elsewhere.
	Sources []engine.Component
	Borrows bool
	// Stores are what the changes are written to.
	Stores []Store
	// Reads and Writes name inproc pipes.
	Reads, Writes []string
	// Missing are the resources that were named, and not found.
	Missing []engine.Component

	// Keys say how the stores tell rows apart, which decides whether `lanes` may spread them.
	Keys []StoreKey

	// hasOtherInputs is set if there is one that is neither Sluice's nor a broker.
	hasOtherInputs bool
	// inRuns are the paths of switch outputs whose cases must not write at the same time.
	inRuns []string
}

// Resources finds the resource that a `resource` component names.
type Resources func(kind, label string) (engine.Component, bool)

// Judge plans for components that a batch passes in this order.
func Judge(components []engine.Component, resources Resources) *Plan {
	j := judge{Plan: &Plan{Components: slices.Clone(components)}, resources: resources}
	all, shared := j.list(components)
	j.oneAtATimeIf(shared)
	j.Traits, j.Stores = all.traits, slices.DeleteFunc(all.stores, func(s Store) bool { return s.isRead })
	j.IsBulk = j.Traits.Has(Overlaps) && !slices.ContainsFunc(j.Components, mayWaitForEach)
	if j.HasLanes() {
		j.planLanes(components)
	}
	return j.Plan
}

// IsDirect reports whether all messages come straight from the stream's own inputs of Sluice's.
func (p *Plan) IsDirect() bool { return len(p.Sources) > 0 && !p.hasOtherInputs }

// Keeper returns the output that keeps the position. There is none where two would have to
// commit together, or where a message may stand for changes of several transactions.
func (p *Plan) Keeper() (output engine.Component, found bool) {
	if p.Traits.Has(Merges) {
		return output, false
	}
	for _, store := range p.Stores {
		c := store.User
		switch {
		case !ours[componentName{c.Kind, c.Name}].Has(Keeps):
		case found && (c.Path != output.Path || c.Label != output.Label):
			return engine.Component{}, false
		default:
			output, found = c, true
		}
	}
	return output, found
}

// LeadsStraightTo reports whether all messages reach the output at a path, through no processor.
func (p *Plan) LeadsStraightTo(path string) bool {
	var isStraight func(engine.Component) bool
	isStraight = func(c engine.Component) bool {
		switch {
		case c.Kind == engine.Output && c.Path != path && !strings.HasPrefix(path, c.Path+"."):
			return true // beside the way
		case c.Kind == engine.Processor, len(c.Processors) > 0, c.Name == "resource":
			return false
		case c.Kind == engine.Output && c.Path != path:
			if pattern := text(c.Config["pattern"]); c.Name != "broker" && c.Name != "retry" || pattern != "" && !strings.HasPrefix(pattern, "fan_out") {
				return false
			}
		}
		return IsOurs(c) || !slices.ContainsFunc(c.Children, func(child engine.Component) bool { return !isStraight(child) })
	}
	return !slices.ContainsFunc(p.Components, func(c engine.Component) bool { return !isStraight(c) })
}

// mostWritesInFlight covers a sink a continent away. Their bytes are bounded too.
const mostWritesInFlight = 16

// InFlight is how many batches of a lane the stream can work on at once. Where no output
// overlaps them, that is one for each core and one that is being written.
func (p *Plan) InFlight() int {
	switch {
	case p.OneAtATime || !p.IsDirect() || len(p.Refusals) > 0:
		return 1
	case p.Traits.Has(Overlaps):
		return mostWritesInFlight
	}
	return min(runtime.GOMAXPROCS(0)+1, mostWritesInFlight)
}

// IsStrict reports whether the stream has an input whose changes must be kept safe.
func (p *Plan) IsStrict() bool {
	return slices.ContainsFunc(p.Sources, func(c engine.Component) bool { return !isOn(c.Config[FieldAllowUnsafe]) })
}

// Reached returns the plans of the streams that strict inputs send changes through.
func Reached(streams []*Plan) (reached []*Plan) {
	for _, p := range streams {
		if p.IsStrict() {
			reached = append(reached, p)
		}
	}
	for i := 0; i < len(reached); i++ {
		feeds := func(pipe string) bool { return slices.Contains(reached[i].Writes, pipe) }
		for _, p := range streams {
			if !slices.Contains(reached, p) && slices.ContainsFunc(p.Reads, feeds) {
				reached = append(reached, p)
			}
		}
	}
	return reached
}

// Err joins the refusals.
func (p *Plan) Err() error { return errors.Join(p.Refusals...) }

// Portion is how much of a batch an output may get at once.
type Portion uint8

// The portions.
const (
	Whole Portion = iota
	// OneCase is neighbours that take the same case of a switch.
	OneCase
	OneMessage
)

// PortionFor needs the output's own plan. http_client makes a request of each message
// anyway, and only one at a time does it tell which failed.
func PortionFor(output engine.Component, own *Plan) Portion {
	switch _, children := childrenOf(output); {
	case !isKnown(output), len(children) > 1 && own.OneAtATime, output.Name == "http_client" && !isOn(output.Config["batch_as_multipart"]):
		return OneMessage
	case slices.Contains(own.inRuns, output.Path):
		return OneCase
	}
	return Whole
}
