package gate

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/preflight"
)

// Supervisor is how the binary watches the components of its process.
type Supervisor struct {
	// OnStop is told of each failure that stops a stream.
	OnStop func(cause error)
	// DryRun is set if the config is built only to be looked at.
	DryRun DryRun
}

type supervisorKey struct{}

// Supervise attaches s to every component that shares res.
func Supervise(res *service.Resources, s Supervisor) { res.SetGeneric(supervisorKey{}, s) }

// SupervisorOf is zero if there is none.
func SupervisorOf(res *service.Resources) Supervisor {
	value, _ := res.GetGeneric(supervisorKey{})
	s, _ := value.(Supervisor)
	return s
}

// ReportStop logs a stop, and tells the supervisor of it.
func ReportStop(res *service.Resources, cause error) {
	res.Logger().Errorf("Stopped: %v", cause)
	if onStop := SupervisorOf(res).OnStop; onStop != nil {
		onStop(cause)
	}
}

// DryRun is told of a config's components while Benthos builds them. No input of
// Sluice's runs, and nothing is refused.
type DryRun interface {
	// Note is told of each component, and again with the cause if it could not
	// be built. It returns true to have one that does nothing built in its place.
	Note(c engine.Component, failed error) (standIn bool)
	// Offer gives the checks of the component at a path.
	Offer(path, label string, checker preflight.Checker)
}
