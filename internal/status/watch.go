package status

import (
	"cmp"
	"slices"
	"sync"
)

// Location is where a component is in its process.
type Location struct{ Stream, Label, Path string }

// Watched is an Input or a Component.
type Watched interface{ status(Location) Status }

// watched holds a Watched for each Location. One that has ended by itself stays until its
// stream is built again or deleted.
var watched sync.Map

// Watch adds a component to All.
func Watch(at Location, component Watched) { watched.Store(at, component) }

// Unwatch undoes Watch, unless the component has stopped or finished.
func Unwatch(at Location, component Watched) {
	if !hasEnded(component) {
		watched.CompareAndDelete(at, component)
	}
}

func hasEnded(component Watched) bool {
	state := component.status(Location{}).State
	return state == Stopped || state == Finished
}

// All describes the inputs of this process, and any processor or output
// that is failing behind a stock input.
func All() []Status {
	all := []Status{}
	for at, component := range watched.Range {
		all = append(all, component.(Watched).status(at.(Location)))
	}
	slices.SortFunc(all, func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Stream, b.Stream), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Label, b.Label))
	})
	return all
}

// ForgetEnded drops what has stopped or finished in the streams that are gone.
func ForgetEnded(isGone func(stream string) bool) {
	for at, component := range watched.Range {
		if hasEnded(component.(Watched)) && isGone(at.(Location).Stream) {
			watched.CompareAndDelete(at, component)
		}
	}
}
