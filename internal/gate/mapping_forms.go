package gate

import (
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// reading is what a component may take of a mapping's result. The value tells more than
// its bytes, such as whether a number is a float and whether some text is a timestamp.
type reading uint32

const (
	readsEither reading = iota
	readsBytes
	readsValue
)

func isMapping(c engine.Component) bool {
	return c.Kind == engine.Processor && slices.Contains([]string{"mapping", "mutation", "bloblang"}, c.Name)
}

// byteReaders are the stock components that use a body only as bytes, and hand no value on.
var byteReaders = []string{"archive", "drop", "file", "http_client", "stdout"}

func readingOf(c engine.Component) reading {
	switch {
	case isMapping(c):
		return readsValue
	case c.Name == "archive" && c.Config["format"] != "lines", len(c.Children) > 0:
	case c.Kind == engine.Output && safety.IsOurs(c), slices.Contains(byteReaders, c.Name):
		if !slices.ContainsFunc(safety.Texts(c), interpolatesBody) {
			return readsBytes
		}
	}
	return readsEither
}

func interpolatesBody(text string) bool {
	parts, _ := mapping.Split(text) // what does not split is not interpolated
	return slices.ContainsFunc(parts, func(part mapping.Part) bool { return part.IsExpression && mapping.Analyze(part.Text).Fields != nil })
}

// planMappings is the last step in choosing forms.
func planMappings(chain []engine.Component, stages []*Stage) {
	for i := range len(chain) - 1 {
		stage, next := stages[i], chain[i+1]
		if stage == nil || !isMapping(chain[i]) {
			continue
		}
		reads := readingOf(next)
		stage.nextReads.Store(uint32(reads))
		if stage.Next == message.Bundle && reads == readsBytes && isFileOutput(next) {
			stage.Next = message.Runs
		}
	}
}
