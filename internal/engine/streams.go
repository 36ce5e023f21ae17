package engine

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Streams starts and stops the streams and resources of streams mode. Its
// caller must make one change to a name at a time.
type Streams struct {
	manager reflect.Value
}

// StreamsOf takes the summary of a process in streams mode.
func StreamsOf(summary *service.RunningStreamSummary) Streams {
	return Streams{field(summary, "c").Elem()}
}

// Resources are those that the streams share.
func (s Streams) Resources() *service.Resources {
	return service.NewInternalResources(as(aManager, field(s.manager, "manager").Interface()))
}

// Has reports whether there is a stream of that name, running or not.
func (s Streams) Has(name string) bool { return errorIn(invoke(s.manager, "Read", name)) == nil }

// Start builds a stream and runs it. If that fails, no part of it is left running.
func (s Streams) Start(name string, conf Config) error {
	built := trackBuilds(s.Resources(), oneStream{name})
	err := errorIn(invoke(s.manager, "Create", name, conf.stream(s.manager.MethodByName("Create").Type().In(1))))
	if err != nil {
		built.close()
	}
	built.end()
	return err
}

type runningStream interface {
	Stop(context.Context) error
	StopUnordered(context.Context) error
}

// Stop gives a stream the timeout to finish its batches, and then some grace
// to close. It removes it only once it has ended: Benthos's own Delete forgets a
// stream that may still be writing.
func (s Streams) Stop(name string, timeout, grace time.Duration) error {
	status := invoke(s.manager, "Read", name)
	if err := errorIn(status); err != nil {
		return err
	}
	stream := field(status[0], "strm").Interface().(runningStream)
	graceful, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	forced, cancel := context.WithTimeout(context.Background(), timeout+grace)
	defer cancel()
	// A stream runs until its output has ended. An input that hangs after that writes nothing.
	if stream.Stop(graceful) != nil && stream.StopUnordered(forced) != nil && invoke(status[0], "IsRunning")[0].Bool() {
		return fmt.Errorf("its output has not ended %v after it was told to; fix: repeat the change, or restart the process", timeout+grace)
	}
	return errorIn(invoke(s.manager, "Delete", forced, name))
}

// Store closes any resource of that name, and then builds the new one.
func (s Streams) Store(ctx context.Context, r Resource) error {
	return errorIn(invoke(managerOf(s.Resources()), "Store"+goNames[r.Kind], ctx, r.Label, r.labelled()))
}

// Remove closes a resource.
func (s Streams) Remove(ctx context.Context, id ResourceID) error {
	return errorIn(invoke(managerOf(s.Resources()), "Remove"+goNames[id.Kind], ctx, id.Label))
}
