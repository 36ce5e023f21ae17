package plugin

import (
	"github.com/redpanda-data/benthos/v4/public/service"
)

// Supervisor is how the binary watches the components of its process.
type Supervisor struct {
	// OnStop is told of each failure that stops a stream.
	OnStop func(cause error)
	// Inspect, if set, gets the first source in place of running it, and must
	// return an error to end the build. Operator commands use it.
	Inspect func(Source) error
	// Surveyor, if set, examines the config in place of running it.
	Surveyor Surveyor
}

type supervisorKey struct{}

// Supervise attaches s to every component that shares res.
func Supervise(res *service.Resources, s Supervisor) { res.SetGeneric(supervisorKey{}, s) }

func supervisorOf(res *service.Resources) Supervisor {
	value, _ := res.GetGeneric(supervisorKey{})
	s, _ := value.(Supervisor)
	return s
}

func reportStop(res *service.Resources, cause error) {
	res.Logger().Errorf("Stopped: %v", cause)
	if onStop := supervisorOf(res).OnStop; onStop != nil {
		onStop(cause)
	}
}
