// Package safety judges a config. It lists the components that are known to keep
// the order and the failures of a full batch, works out a delivery that is right
// for all others, and refuses the few that no delivery can make right.
package safety

import (
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/mapping"
)

// Traits are what delivery must know of a component, with all that is inside it.
type Traits uint16

const (
	// Calls means that it acts on something outside the stream, so its order matters.
	Calls Traits = 1 << iota
	// Reports means that a repeat shows, if only in a log or a metric.
	Reports
	// Batchwise means that it is meant to see neighbouring messages together.
	Batchwise
	// Merges means that one of its results can hold several messages.
	Merges
	// Cuts means that it is meant to return several batches.
	Cuts
	// Ordered means that its results may depend on the order in which it gets messages.
	Ordered
	// Overlaps means that an output keeps the order of several batches in flight.
	Overlaps
	// Keeps means that an output can store the position in the transaction that writes the changes.
	Keeps
	// selects marks an output that may not get every message.
	selects
)

// Has reports whether t has any of the wanted traits.
func (t Traits) Has(wanted Traits) bool { return t&wanted != 0 }

// IsPure reports whether a processor may work on several batches of a lane at once.
func (t Traits) IsPure() bool { return !t.Has(Calls | Reports | Cuts | Ordered) }

// processors are known to keep order and failures, with any message that has
// failed kept away from them. Those with children are judged by them too.
var processors = map[string]Traits{
	"bloblang": 0, "mapping": 0, "mutation": 0, "jq": 0, "jmespath": 0, "json_schema": 0, "grok": 0, "parse_log": 0,
	"compress": 0, "decompress": 0, "unarchive": 0, "noop": 0, "sleep": 0, "rate_limit": 0, "sync_response": 0, "crash": Ordered, "sluice_guard": 0,
	"log": Reports, "metric": Reports, "benchmark": Reports,
	"archive": Batchwise | Merges, "split": Batchwise | Cuts, "group_by_value": Batchwise | Cuts,
	"http": Calls, "cache": Calls, "cached": Calls, "command": Calls, "subprocess": Calls,
	"processors": 0, "resource": 0, "branch": 0, "switch": 0, "workflow": Calls,
	"for_each": 0, "try": 0, "catch": 0, "retry": 0, "parallel": 0,

	"http_handle": Calls | Batchwise | Merges,
}

// messageWise processors give their children one message at a time.
var messageWise = []string{"for_each", "try", "catch", "retry", "parallel", "cached"}

// transparent processors leave it to their children to pass over a failed message,
// so that a catch among those gets it.
var transparent = []string{"processors", "resource", "for_each", "parallel", "switch"}

// IsTransparent reports whether a processor may be given a message that has failed.
func IsTransparent(c engine.Component) bool { return slices.Contains(transparent, c.Name) }

// IsMapping reports whether c is a processor whose config is one Bloblang mapping.
func IsMapping(c engine.Component) bool {
	return c.Kind == engine.Processor && slices.Contains([]string{"mapping", "mutation", "bloblang"}, c.Name)
}

// ReadsErrors reports whether a mapping asks if its message has failed, which makes
// it a catch of a kind: it can drop that message, or ask for a skip or a retry.
func ReadsErrors(c engine.Component) bool {
	return IsMapping(c) && slices.Contains(mapping.Analyze(c.Text).Functions, "errored")
}

// outputs are known to write a batch in order, and to acknowledge only what they have written.
var outputs = []string{"broker", "cache", "drop", "file", "http_client", "inproc", "reject", "reject_errored", "resource", "retry", "stdout", "switch"}

// PassesTurnOn reports whether an output may be given a lane's next batch before it has
// written the last: it keeps their order itself, or leaves that to the gates of its children.
func PassesTurnOn(c engine.Component) bool {
	return ours[componentName{c.Kind, c.Name}].Has(Overlaps) || slices.Contains([]string{"broker", "resource", "retry", "switch"}, c.Name)
}

// quickProcessors only compute, apart from what their children do.
var quickProcessors = []string{"bloblang", "catch", "change_filter", "change_format", "event_subscription", "mapping", "mutation", "resource", "switch", "try"}

func mayWaitForEach(c engine.Component) bool {
	switch {
	case c.Kind == engine.Processor && !slices.Contains(quickProcessors, c.Name), c.Kind == engine.Output && !PassesTurnOn(c) && c.Name != "drop":
		return true
	case c.Kind == engine.Input && IsOurs(c): // its only child takes dead letters
		return slices.ContainsFunc(c.Processors, mayWaitForEach)
	}
	return slices.ContainsFunc(slices.Concat(c.Children, c.Processors), mayWaitForEach)
}

// inputWrappers are known to pass on their children's batches and acknowledgements.
var inputWrappers = []string{"batched", "broker", "dynamic", "read_until", "resource", "sequence"}

type componentName struct{ kind, name string }

var ours = map[componentName]Traits{}

// Trust adds one of Sluice's components. It must be called before any config is judged.
func Trust(kind, name string, traits Traits) {
	ours[componentName{kind, name}] = traits
	if kind == engine.Processor {
		processors[name] |= traits | Ordered
	}
}

// IsOurs reports whether a component takes part in ordered delivery.
func IsOurs(c engine.Component) bool {
	_, isOurs := ours[componentName{c.Kind, c.Name}]
	return isOurs
}

// isKnown reports whether full batches may go through a component.
func isKnown(c engine.Component) bool {
	switch c.Kind {
	case engine.Processor:
		_, known := processors[c.Name]
		return known
	case engine.Output:
		return IsOurs(c) || slices.Contains(outputs, c.Name)
	}
	// An input with no child is a source of its own, and gets no change.
	return IsOurs(c) || len(c.Children) == 0 || slices.Contains(inputWrappers, c.Name)
}

// IsForeign reports whether nothing is known of what a processor does.
func IsForeign(c engine.Component) bool { return !isKnown(c) && batchDependent[c.Name] == "" }

// CallsOut reports whether a stock processor itself calls a server or a program.
func CallsOut(c engine.Component) bool {
	return processors[c.Name].Has(Calls) && !IsOurs(c) && c.Name != "workflow"
}

func ownTraits(c engine.Component) Traits {
	traits := processors[c.Name]
	usesBatch := func(text string) bool { return mapping.AnalyzeAny(text).UsesBatch() }
	if isOn(c.Config["batch_as_multipart"]) || !IsOurs(c) && slices.ContainsFunc(Texts(c), usesBatch) {
		traits |= Batchwise | Merges
	}
	if slices.ContainsFunc(Texts(c), func(text string) bool { return mapping.AnalyzeAny(text).DependsOnOrder() }) {
		traits |= Ordered
	}
	return traits
}
