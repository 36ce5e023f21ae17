package safety

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
)

// judge walks a config, and fills in its plan.
type judge struct {
	*Plan
	resources Resources
	// following are the resources that the walk is inside, as one can name itself.
	following []componentName
	inHandler bool
}

func (j judge) list(components []engine.Component) (footprint, *sharing) {
	return combine(inSequence, j.each(components)...)
}

func (j judge) each(components []engine.Component) (parts []footprint) {
	for _, c := range components {
		parts = append(parts, j.component(c))
	}
	return parts
}

func (j judge) component(c engine.Component) footprint {
	if refusal := Refusal(c); refusal != nil {
		j.Refusals = append(j.Refusals, refusal)
	}
	switch c.Kind {
	case engine.Buffer:
		return footprint{}
	case engine.Processor:
		return j.processor(c)
	}
	if j.Linger.Period == 0 {
		j.Linger = lingerOf(c)
	}
	batching, children := childrenOf(c)
	processors := slices.Concat(c.Processors, batching)
	var own footprint
	if c.Kind == engine.Input {
		own = j.input(c, children)
	} else {
		own = j.output(c, children)
	}
	if c.Kind != engine.Input && len(processors) > 0 {
		own.traits |= selects
	}
	all, shared := combine(inSequence, append(j.each(processors), own)...)
	j.oneAtATimeIf(shared)
	return all
}

func (j judge) resource(c engine.Component) footprint {
	name := componentName{c.Kind, c.Text}
	target, found := j.resources(c.Kind, c.Text)
	if !found {
		j.Missing = append(j.Missing, c)
	}
	if !found || slices.Contains(j.following, name) {
		return footprint{}
	}
	j.Components = append(j.Components, target)
	j.following = append(slices.Clip(j.following), name)
	return j.component(target)
}

func (j judge) input(c engine.Component, children []engine.Component) footprint {
	j.hasOtherInputs = j.hasOtherInputs || !IsOurs(c) && c.Name != "broker"
	switch {
	case IsOurs(c):
		j.Sources = append(j.Sources, c)
		for _, child := range children {
			if child.Field == "dead_letter" {
				j.deadLetter(child)
			}
		}
		return footprint{}
	case c.Name == "resource":
		return j.resource(c)
	case c.Name == "inproc":
		j.Borrows, j.Reads = true, append(j.Reads, c.Text)
	case c.Name == "dynamic":
		j.Borrows = true
	case !isKnown(c):
		j.unknown(c)
	}
	all, _ := j.list(children) // each has changes of its own
	return all
}

// deadLetter takes only the refusals, since letters are written one at a time.
func (j judge) deadLetter(c engine.Component) {
	if c.Name == "fallback" { // a letter may be in any of its outputs
		c.Name = "broker"
	}
	letters := Judge([]engine.Component{c}, j.resources)
	j.Refusals, j.Missing = append(j.Refusals, letters.Refusals...), append(j.Missing, letters.Missing...)
}

func (j judge) output(c engine.Component, children []engine.Component) footprint {
	if c.Name == "resource" {
		return j.resource(c)
	}
	all, shared := combine(sideBySide, j.each(children)...)
	switch {
	case c.Name == "switch" && shared != nil && hasPlainCases(c):
		j.slow(c, "has cases that may use one store, so it cuts a batch wherever the case changes", fixForShared)
		j.inRuns, shared = append(j.inRuns, c.Path), nil
		all.traits |= selects
	case c.Name == "switch":
		all.traits |= selects
	case c.Name == "inproc":
		j.Writes, all.traits = append(j.Writes, c.Text), selects // as the other stream may
	case Refusal(c) != nil:
	case !isKnown(c) && len(children) > 0:
		j.unknown(c)
	case !isKnown(c):
		j.slow(c, "is not known to write a batch in order, so it gets one message at a time", fixForUnknown)
	}
	// Outputs that all get every message end on the same one, whichever is last.
	if all.traits.Has(selects) {
		j.oneAtATimeIf(shared)
	}
	if own, has := storeOf(c); has {
		all.stores = append(all.stores, own)
	}
	all.traits |= ours[componentName{c.Kind, c.Name}]
	return all
}

// batchDependent processors give a result that depends on where batches are cut.
// Each has what to write in its place.
var batchDependent = map[string]string{
	"bounds_check": "drop messages in a mapping, with deleted()",
	"select_parts": "drop messages in a mapping, with deleted()",
	"insert_part":  "make an array in a mapping, and unarchive it",
	"group_by":     "use a switch processor, or group_by_value",
	"while":        "put it inside a for_each",
}

func (j judge) processor(c engine.Component) footprint {
	if c.Name == "resource" {
		return j.resource(c)
	}
	own := footprint{traits: ownTraits(c)}
	if s, has := storeOf(c); has {
		own.stores = []Store{s}
	}
	if IsOurs(c) {
		return j.handlers(c, own)
	}
	j.Catches = j.Catches || !j.inHandler && (c.Name == "catch" || ReadsErrors(c) || IsForeign(c))
	inner := j
	isMessageWise := slices.Contains(messageWise, c.Name)
	if isMessageWise {
		// Whatever its children need of a batch, they get.
		inner.Plan = &Plan{}
		defer j.takeOver(inner.Plan)
	}
	children, shared := inner.list(c.Children)
	all, _ := combine(inSequence, own, children)

	switch {
	case isMessageWise:
		all.traits &^= Batchwise | Merges | Cuts
	case batchDependent[c.Name] != "":
		j.OneAtATime = true
		j.slow(c, "gives a result that depends on the other changes of a batch, so changes are sent one at a time", batchDependent[c.Name])
		all.traits |= Batchwise | Cuts
	case !isKnown(c) && Refusal(c) == nil:
		j.unknown(c)
		all.traits |= Calls
	case !all.traits.Has(Batchwise):
	case (c.Name == "switch" || c.Name == "workflow") && all.traits.Has(Calls|Merges):
		j.OneAtATime = true
		j.slow(c, "would take the changes of a batch out of their order, so changes are sent one at a time", "move what works on whole batches after it")
	default:
		j.oneAtATimeIf(shared)
	}
	switch {
	case c.Name == "switch" && shared != nil && !all.traits.Has(Batchwise):
		j.slow(c, "has cases that may use one store, so it gets one message at a time", fixForShared)
	case c.Name == "split":
		j.slow(c, "makes pieces that are written one after another", "set max_batch_count on the input")
	case c.Name == "group_by_value":
		j.slow(c, "keeps the order by cutting a batch wherever the value changes", "remove it if the output can take the value from each message")
	case all.traits.Has(Calls) && (c.Name == "parallel" || isOn(c.Config["parallel"])):
		j.slow(c, "would make its calls out of order, so it gets one message at a time", "use http_handle with threads, if the order of calls does not matter")
	}
	return all
}

// takeOver keeps what was found below a processor that passes on single messages.
func (j judge) takeOver(below *Plan) {
	j.Refusals, j.Missing = append(j.Refusals, below.Refusals...), append(j.Missing, below.Missing...)
	j.Catches = j.Catches || below.Catches
}

// handlers judges one of Sluice's processors, which keeps its handlers in order
// among themselves. A handler that is not batchwise gets one message at a time.
func (j judge) handlers(c engine.Component, all footprint) footprint {
	j.inHandler = true
	for _, steps := range listsOf(c.Children) {
		handler, shared := j.list(steps)
		if handler.traits.Has(Batchwise) {
			j.oneAtATimeIf(shared)
		}
		all, _ = combine(inSequence, all, handler)
	}
	all.traits &^= Cuts // it returns one batch
	return all
}

const (
	fixForUnknown = "use one of Sluice's or Benthos's components in its place, or set " + FieldAllowUnsafe + ": true on the input if it keeps order and reports failures"
	fixForShared  = "let one component make both kinds of write, such as redis_writer, search_writer, or an http_client with an interpolated url and verb"
)

func (j judge) unknown(c engine.Component) {
	j.OneAtATime = true
	j.slow(c, "is not known to keep the order and the failures of a batch, so changes are sent one at a time", fixForUnknown)
}

func (j judge) oneAtATimeIf(shared *sharing) {
	if shared != nil {
		j.OneAtATime = true
		j.slow(shared.first, "and "+nameOf(shared.second)+" may use one store, so changes are sent one at a time", fixForShared)
	}
}

// slow says once for each component what it costs.
func (j judge) slow(c engine.Component, why, fix string) {
	name := nameOf(c) + " "
	if !slices.ContainsFunc(j.Slowdowns, func(said error) bool { return strings.HasPrefix(said.Error(), name) }) {
		j.Slowdowns = append(j.Slowdowns, failure.Retryf("%s%s", name, why).WithFix("%s", fix))
	}
}
