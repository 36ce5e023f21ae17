package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/status"
)

// deployment is a set of streams and resources. Its values never change, so one
// that is the same pointer in two deployments is the same in both.
type deployment struct {
	streams   map[string]*stream
	resources map[engine.ResourceID]*resource
	// stopped are the streams that were stopped by name, to be started the same way.
	stopped map[string]*stream
}

type stream struct {
	conf engine.Config
	root *yaml.Node
	// file is empty for a stream from the API, as it is for a resource.
	file string
}

type resource struct {
	engine.Resource
	file string
}

func (d deployment) clone() deployment {
	return deployment{streams: maps.Clone(d.streams), resources: maps.Clone(d.resources), stopped: maps.Clone(d.stopped)}
}

func (d deployment) streamNames() []string { return slices.Sorted(maps.Keys(d.streams)) }

// resourceIDs are in the order in which to build them.
func (d deployment) resourceIDs() []engine.ResourceID {
	rank := func(id engine.ResourceID) int { return slices.Index(engine.ResourceKinds, id.Kind) }
	return slices.SortedFunc(maps.Keys(d.resources), func(a, b engine.ResourceID) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Label, b.Label))
	})
}

// deployer makes every change to the streams and resources of a process, whether
// it comes from the API or from a file. Benthos would stop the old stream before
// it built the new one, and let two changes overlap.
type deployer struct {
	command engine.Command
	watcher *watcher

	// started is closed once the fields below are set.
	started chan struct{}
	streams engine.Streams
	log     *service.Logger
	// timeout is how long a stream gets to finish its batches.
	timeout time.Duration

	mu      sync.Mutex // held for the whole of a change
	current deployment
}

// newDeployer must come before any file is read, or a save in between is missed.
func newDeployer(command engine.Command) (d *deployer, err error) {
	d = &deployer{
		command: command, started: make(chan struct{}),
		current: deployment{streams: map[string]*stream{}, resources: map[engine.ResourceID]*resource{}, stopped: map[string]*stream{}},
	}
	if command.Watch {
		d.watcher = &watcher{deployer: d}
		d.watcher.seen, err = d.watcher.look()
		d.watcher.read = maps.Clone(d.watcher.seen)
	}
	return d, err
}

// start runs the streams of the command's files. Benthos has taken the resources
// from the documents that it was given.
func (d *deployer) start(ctx context.Context, streams engine.Streams, conf *service.ParsedConfig, given map[string]configtext.Document) (err error) {
	d.streams, d.log = streams, conf.Resources().Logger()
	d.timeout, err = conf.FieldDuration("shutdown_timeout")
	if err != nil {
		return err
	}
	for path, doc := range given {
		parsed, err := d.command.Parser.Parse(doc.Text)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		d.current.setResources(path, parsed.Resources())
	}
	files, err := listFiles(d.command)
	if err != nil {
		return err
	}
	first := d.current.clone()
	var faults []error
	for _, file := range files {
		if file.role != resourceFile {
			faults = append(faults, d.load(&first, file, true))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return err
	}
	if err := d.moveTo(first, d.timeout); err != nil {
		return err
	}
	close(d.started)
	if d.watcher != nil {
		go d.watcher.run(ctx)
	}
	return nil
}

// undoneError is the failure of a change that had passed its dry run, and so had
// stopped what it was to replace.
type undoneError struct{ error }

// change applies an edit whole, or not at all.
func (d *deployer) change(timeout time.Duration, edit func(*deployment) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	previous, next := d.current.clone(), d.current.clone()
	if err := edit(&next); err != nil {
		return err
	}
	if err := d.check(previous, next); err != nil {
		return err
	}
	err := d.moveTo(next, timeout)
	if err == nil {
		return nil
	}
	// A dry run leaves out stock inputs and subprocesses, which act once they are built.
	if again := d.moveTo(previous, timeout); again != nil {
		err = fmt.Errorf("%w\nwhat ran before could not be put back: %w", err, again)
	}
	return &undoneError{err}
}

// check gives what differs between two deployments a dry run. That reaches no
// server, so an outage holds up no change.
func (d *deployer) check(previous, next deployment) error {
	for _, id := range next.resourceIDs() {
		if next.resources[id] == previous.resources[id] {
			continue
		}
		// A dry run needs a stream, and this one names no resource.
		idle, err := d.command.Parser.Parse("input: {generate: {mapping: root = 1}}\noutput: {drop: {}}")
		if err == nil {
			err = next.faultOf("", &stream{conf: idle}, id)
		}
		if err != nil {
			return inResource(id, err)
		}
	}
	sameResources := maps.Equal(previous.resources, next.resources)
	for _, name := range next.streamNames() {
		s := next.streams[name]
		isNew := s != previous.streams[name]
		if !isNew && sameResources {
			continue
		}
		// A fault that a stream has already must not block the repair of another's.
		if err := next.faultOf(name, s); err != nil && (isNew || previous.faultOf(name, s) == nil) {
			return inStream(name, err)
		}
	}
	return nil
}

// faultOf gives a stream a dry run beside the deployment's resources, and builds some of those too.
func (d deployment) faultOf(name string, s *stream, build ...engine.ResourceID) error {
	var resources []engine.Resource
	for _, id := range d.resourceIDs() {
		resources = append(resources, d.resources[id].Resource)
	}
	run, err := startDryRun(name, s, resources, build)
	if err != nil {
		return err
	}
	defer run.sandbox.Close()
	return run.firstFault()
}

// moveTo keeps current true to what runs, also when it fails. Nothing starts
// until all that it replaces has ended.
func (d *deployer) moveTo(next deployment, timeout time.Duration) error {
	if err := d.stopStreams(next, timeout); err != nil {
		return err
	}
	d.current.stopped = maps.Clone(next.stopped)
	maps.DeleteFunc(d.current.stopped, func(name string, _ *stream) bool { return next.streams[name] != nil })
	faults := []error{d.replaceResources(next)}
	for _, name := range next.streamNames() {
		if s := next.streams[name]; d.current.streams[name] != s {
			engine.SetConfigFile(d.streams.Resources(), name, s.file)
			err := d.streams.Start(name, s.conf)
			faults = append(faults, inStream(name, err))
			if err == nil {
				d.current.streams[name] = s
			}
		}
	}
	return errors.Join(faults...)
}

func (d *deployer) stopStreams(next deployment, timeout time.Duration) error {
	names := slices.DeleteFunc(d.current.streamNames(), func(name string) bool { return next.streams[name] == d.current.streams[name] })
	faults := make([]error, len(names))
	var stopping sync.WaitGroup
	for i, name := range names {
		d.log.With("stream", name).Info("Stopping the stream, to replace or remove it")
		stopping.Go(func() { faults[i] = inStream(name, d.streams.Stop(name, timeout, graceOf(name))) })
	}
	stopping.Wait()
	for i, name := range names {
		if faults[i] == nil {
			delete(d.current.streams, name)
		}
	}
	return errors.Join(faults...)
}

// graceOf outlasts the time in which an input of ours stores its position and
// frees its checkpoint. Some stock inputs never close after a failed write.
func graceOf(stream string) time.Duration {
	if slices.ContainsFunc(status.All(), func(s status.Status) bool { return s.Stream == stream && s.Input != "" }) {
		return 15 * time.Second
	}
	return 2 * time.Second
}

func (d *deployer) replaceResources(next deployment) error {
	var faults []error
	replace := func(id engine.ResourceID, step func(context.Context) error) bool {
		ctx, cancel := context.WithTimeout(context.Background(), d.timeout)
		defer cancel()
		delete(d.current.resources, id) // either step closes it first
		err := step(ctx)
		faults = append(faults, inResource(id, err))
		return err == nil
	}
	for _, id := range next.resourceIDs() {
		r := next.resources[id]
		if d.current.resources[id] != r && replace(id, func(ctx context.Context) error { return d.streams.Store(ctx, r.Resource) }) {
			d.current.resources[id] = r
		}
	}
	for _, id := range slices.Backward(d.current.resourceIDs()) {
		if next.resources[id] == nil {
			replace(id, func(ctx context.Context) error { return d.streams.Remove(ctx, id) })
		}
	}
	return errors.Join(faults...)
}

func inStream(name string, err error) error {
	if name == "" || err == nil {
		return err
	}
	return fmt.Errorf("stream %s: %w", name, err)
}

func inResource(id engine.ResourceID, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s resource %s: %w", id.Kind, id.Label, err)
}
