package engine

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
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
	var built builds
	s.Resources().SetGeneric(oneStream{name}, &built)
	defer s.Resources().SetGeneric(oneStream{name}, nil)
	err := errorIn(invoke(s.manager, "Create", name, conf.stream(s.manager.MethodByName("Create").Type().In(1))))
	if err != nil {
		built.close()
	}
	return err
}

// Stop gives a stream the timeout to finish its batches, and then some grace
// to close. It removes it only once it has ended: Benthos's own Delete forgets a
// stream that may still be writing.
func (s Streams) Stop(name string, timeout, grace time.Duration) error {
	status := invoke(s.manager, "Read", name)
	if err := errorIn(status); err != nil {
		return err
	}
	fails := func(ctx context.Context, stop string) bool {
		return errorIn(invoke(field(status[0], "strm"), stop, ctx)) != nil
	}
	graceful, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	forced, cancel := context.WithTimeout(context.Background(), timeout+grace)
	defer cancel()
	// A stream runs until its output has ended. An input that hangs after that writes nothing.
	if fails(graceful, "Stop") && fails(forced, "StopUnordered") && invoke(status[0], "IsRunning")[0].Bool() {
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

// ResourceKinds are in the order in which one may need another.
var ResourceKinds = []string{"rate_limit", "cache", "processor", "input", "output"}

// goNames are how Benthos's methods and fields spell each kind.
var goNames = map[string]string{"rate_limit": "RateLimit", "cache": "Cache", "processor": "Processor", "input": "Input", "output": "Output"}

// ResourceID names a resource.
type ResourceID struct{ Kind, Label string }

// BuildResource builds a resource now. Benthos would wait for its first use.
func BuildResource(ctx context.Context, res *service.Resources, id ResourceID) error {
	switch id.Kind {
	case Input:
		return res.AccessInput(ctx, id.Label, func(*service.ResourceInput) {})
	case Processor:
		return res.AccessProcessor(ctx, id.Label, func(*service.ResourceProcessor) {})
	case Output:
		return res.AccessOutput(ctx, id.Label, func(*service.ResourceOutput) {})
	case Cache:
		return res.AccessCache(ctx, id.Label, func(service.Cache) {})
	default:
		return res.AccessRateLimit(ctx, id.Label, func(service.RateLimit) {})
	}
}

// Resource is an entry of a section such as cache_resources.
type Resource struct {
	ResourceID
	conf any
}

// Resources lists those of the config.
func (c Config) Resources() (all []Resource) {
	for _, kind := range ResourceKinds {
		for _, conf := range resourcesOf(c.builder, kind).Seq2() {
			all = append(all, Resource{ResourceID{kind, field(conf, "Label").String()}, conf.Interface()})
		}
	}
	return all
}

func resourcesOf(builder *service.StreamBuilder, kind string) reflect.Value {
	return field(builder, "resources", "Resource"+goNames[kind]+"s")
}

// Equal reports whether two resources are written alike.
func (r Resource) Equal(other Resource) bool {
	mine, err := yaml.Marshal(r.conf)
	theirs, otherErr := yaml.Marshal(other.conf)
	return err == nil && otherErr == nil && bytes.Equal(mine, theirs)
}

// labelled is the resource's config under its present label.
func (r Resource) labelled() reflect.Value {
	conf := reflect.New(reflect.TypeOf(r.conf)).Elem()
	conf.Set(reflect.ValueOf(r.conf))
	field(conf, "Label").SetString(r.Label)
	return conf
}
