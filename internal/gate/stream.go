package gate

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// process is the streams and the resources that were built together.
type process struct {
	// version rises with each change to a stream's components or to a resource.
	version atomic.Int64

	mu        sync.Mutex // guards all below, and the streams' fields
	streams   map[string]*Stream
	resources map[engine.ResourceID]engine.Component
	building  map[site]*construction
}

type processKey struct{}

func processOf(res *service.Resources) *process {
	value, _ := res.GetOrSetGeneric(processKey{}, &process{
		streams: map[string]*Stream{}, resources: map[engine.ResourceID]engine.Component{}, building: map[site]*construction{},
	})
	return value.(*process)
}

// judge is called with mu held.
func (p *process) judge(components ...engine.Component) *safety.Plan {
	return safety.Judge(components, func(kind, label string) (engine.Component, bool) {
		c, found := p.resources[engine.ResourceID{Kind: kind, Label: label}]
		return c, found
	})
}

func (p *process) planFor(components ...engine.Component) *safety.Plan {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.judge(components...)
}

// underConstruction is nil unless a stream is being built. Benthos builds one at a time.
func (p *process) underConstruction() *Stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.streams {
		if s.depth > 0 {
			return s
		}
	}
	return nil
}

// Stream is one build of one Benthos stream.
type Stream struct {
	*process
	log *service.Logger
	// built closes when the last component is built, or one has failed.
	built  chan struct{}
	isGone atomic.Bool
	// swells is set if its messages may keep parsed values.
	swells atomic.Bool
	// isLean is set if a lean output takes chunks straight from its input.
	isLean  atomic.Bool
	planned atomic.Pointer[versionedPlan]

	// roots are the input, the buffer, the pipeline's processors and the output.
	roots []engine.Component
	// depth counts the components at the last root's path that are being built. A
	// template or a wrapper has another inside it.
	depth int
	// inputs has a way to close each of Sluice's inputs that was built for the stream.
	inputs map[*message.Sender]func()
	// stages are by path.
	stages map[string]*Stage
	// processors are those of the input and the pipeline.
	processors chain
	output     *outputGate
	// logged are the slowdowns that the log has told of.
	logged []string
}

type versionedPlan struct {
	plan        *safety.Plan
	version     int64
	isAnnounced atomic.Bool
}

// StreamOf is nil for a resource, and for what is inside one: it belongs to no stream.
func StreamOf(res *service.Resources) *Stream {
	if section, _, _ := strings.Cut(engine.Path(res), "."); section == "" || strings.HasSuffix(section, "_resources") {
		return nil
	}
	p, name := processOf(res), engine.StreamName(res)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams[name] == nil {
		p.streams[name] = &Stream{process: p, log: res.Logger(), built: make(chan struct{}), inputs: map[*message.Sender]func(){}, stages: map[string]*Stage{}}
	}
	return p.streams[name]
}

// versionedPlan is called with mu held.
func (s *Stream) versionedPlan() *versionedPlan {
	j := s.planned.Load()
	if version := s.version.Load(); j == nil || j.version != version {
		j = &versionedPlan{plan: s.judge(s.roots...), version: version}
		s.planned.Store(j)
	}
	return j
}

func (s *Stream) current() *versionedPlan {
	if j := s.planned.Load(); j != nil && j.version == s.version.Load() {
		return j
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.versionedPlan()
}

// Plan is made anew whenever a component or a resource has changed.
func (s *Stream) Plan() *safety.Plan { return s.current().plan }

// announce logs each slowdown once.
func (s *Stream) announce() {
	j := s.current()
	if j.isAnnounced.Load() || j.isAnnounced.Swap(true) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slowdown := range j.plan.Slowdowns {
		if text := slowdown.Error(); !slices.Contains(s.logged, text) {
			s.logged = append(s.logged, text)
			s.log.Warnf("Delivery is slower than it could be: %s", text)
		}
	}
}

// refusals are those of every stream that changes would pass, if s is one of them.
// It is called with mu held.
func (s *Stream) refusals() error {
	own := s.versionedPlan().plan
	for input := range s.inputs {
		if !input.AllowsUnsafe && own.Err() != nil {
			return own.Err()
		}
	}
	plans := []*safety.Plan{own}
	if len(own.Reads)+len(own.Writes) > 0 {
		for _, name := range slices.Sorted(maps.Keys(s.streams)) {
			if other := s.streams[name]; other != s && !other.isGone.Load() {
				plans = append(plans, other.versionedPlan().plan)
			}
		}
	}
	var refusals []error
	if reached := safety.Reached(plans); slices.Contains(reached, own) {
		for _, plan := range reached {
			refusals = append(refusals, plan.Refusals...)
		}
	}
	return errors.Join(refusals...)
}

// mayCarryChanges is called with mu held.
func (s *Stream) mayCarryChanges() bool {
	plan := s.versionedPlan().plan
	return !s.isGone.Load() && (len(s.inputs) > 0 || len(plan.Sources) > 0 || plan.Borrows)
}
