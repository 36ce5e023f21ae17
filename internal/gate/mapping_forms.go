package gate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// reading is what a component may take of a mapping's result. The value tells more than
// its bytes, such as whether a number is a float and whether some text is a timestamp.
type reading uint32

const (
	// readsValue is given both.
	readsValue reading = iota
	// mayReadValue is given the value only where it could not be parsed from the bytes.
	mayReadValue
	readsBytes
)

// byteReaders are the stock components that use a body only as bytes, and hand no value on.
var byteReaders = []string{"archive", "drop", "file", "http_client", "stdout"}

func readingOf(c engine.Component) reading {
	takesBytes := c.Kind == engine.Output && safety.IsOurs(c) || slices.Contains(byteReaders, c.Name) && (c.Name != "archive" || c.Config["format"] == "lines")
	switch {
	case takesBytes && len(c.Children) == 0 && !slices.ContainsFunc(safety.Texts(c), interpolatesBody):
		return readsBytes
	case safety.IsMapping(c), c.Kind == engine.Output && c.Name != "switch", safety.IsOurs(c):
		return mayReadValue
	}
	return readsValue
}

func interpolatesBody(text string) bool {
	parts, _ := mapping.Split(text) // what does not split is not interpolated
	return slices.ContainsFunc(parts, func(part mapping.Part) bool { return part.IsExpression && mapping.Analyze(part.Text).Fields != nil })
}

// planMappings is the last step in choosing forms.
func (s *Stream) planMappings(chain []engine.Component, stages []*Stage) {
	s.planReadings(chain, readsValue)
	s.swells.Store(slices.ContainsFunc(s.roots, s.maySwell))
	for i := range len(chain) - 1 {
		stage, next := stages[i], chain[i+1]
		if stage != nil && (safety.IsMapping(chain[i]) || stage.WritesRuns) && stage.Next == message.Bundle &&
			(safety.IsMapping(next) || (isRunOutput(next) || stages[i+1].ReadsRuns) && readingOf(next) == readsBytes) {
			stage.Next = message.Runs
		}
	}
}

// planReadings tells each mapping of a list what comes after it. last is what follows the list.
func (s *Stream) planReadings(list []engine.Component, last reading) {
	for i, c := range list {
		next := last
		if i+1 < len(list) {
			next = readingOf(list[i+1])
		}
		if stage := s.stages[c.Path]; stage != nil && safety.IsMapping(c) {
			stage.nextReads.Store(uint32(next))
		}
		for n := 0; c.Kind == engine.Processor && c.Name == switchName && n < len(c.List); n++ {
			if entry, _ := c.List[n].(map[string]any); entry["fallthrough"] == nil {
				isOther := func(child engine.Component) bool { return !strings.HasPrefix(child.Field, strconv.Itoa(n)+".") }
				s.planReadings(slices.DeleteFunc(slices.Clone(c.Children), isOther), next)
			}
		}
	}
}
