package plugin

import (
	"cmp"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
)

// place is where a component is in its process.
type place struct{ stream, label, path string }

func placeOf(res *service.Resources) place {
	return place{stream: engine.StreamName(res), label: res.Label(), path: engine.Path(res)}
}

type watchable interface{ status() Status }

// watched holds a watchable for each place. One that has ended by itself stays
// until its stream is built again or deleted.
var watched sync.Map

// Statuses describes the inputs of this process, and any processor or output
// that is failing behind a stock input.
func Statuses() []Status {
	all := []Status{}
	for _, component := range watched.Range {
		all = append(all, component.(watchable).status())
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Stream, b.Stream), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Label, b.Label))
	})
	return all
}

// ForgetEnded drops what has stopped or finished in the streams that are gone.
func ForgetEnded(isGone func(stream string) bool) {
	for at, component := range watched.Range {
		if state := component.(watchable).status().State; (state == Stopped || state == Finished) && isGone(at.(place).stream) {
			watched.CompareAndDelete(at, component)
		}
	}
}
