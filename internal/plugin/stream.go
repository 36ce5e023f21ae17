package plugin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/safety"
)

// process is the streams and the resources that were built together.
type process struct {
	// version rises with each change to a stream's components or to a resource.
	version atomic.Int64

	mu        sync.Mutex // guards all below, and the streams' fields
	streams   map[string]*stream
	resources map[engine.ResourceID]engine.Component
}

type processKey struct{}

func processOf(res *service.Resources) *process {
	value, _ := res.GetOrSetGeneric(processKey{}, &process{streams: map[string]*stream{}, resources: map[engine.ResourceID]engine.Component{}})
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
func (p *process) underConstruction() *stream {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.streams {
		if s.depth > 0 {
			return s
		}
	}
	return nil
}

// stream is one build of one Benthos stream.
type stream struct {
	*process
	log *service.Logger
	// built closes when the last component is built, or one has failed.
	built  chan struct{}
	isGone atomic.Bool
	judged atomic.Pointer[judgement]

	// roots are the input, the buffer, the pipeline's processors and the output.
	roots []engine.Component
	// depth counts the components at the last root's path that are being built. A
	// template or a wrapper has another inside it.
	depth  int
	inputs []*Input
	// ignorers are the paths of components that need no metadata.
	ignorers []string
	// logged are the slowdowns that the log has told of.
	logged []string
}

type judgement struct {
	plan        *safety.Plan
	version     int64
	isAnnounced atomic.Bool
}

// streamOf is nil for a resource, and for what is inside one: it belongs to no stream.
func streamOf(res *service.Resources) *stream {
	if section, _, _ := strings.Cut(engine.Path(res), "."); section == "" || strings.HasSuffix(section, "_resources") {
		return nil
	}
	p, name := processOf(res), engine.StreamName(res)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.streams[name] == nil {
		p.streams[name] = &stream{process: p, log: res.Logger(), built: make(chan struct{})}
	}
	return p.streams[name]
}

// judgement is called with mu held.
func (s *stream) judgement() *judgement {
	j := s.judged.Load()
	if version := s.version.Load(); j == nil || j.version != version {
		j = &judgement{plan: s.judge(s.roots...), version: version}
		s.judged.Store(j)
	}
	return j
}

func (s *stream) current() *judgement {
	if j := s.judged.Load(); j != nil && j.version == s.version.Load() {
		return j
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.judgement()
}

func (s *stream) plan() *safety.Plan { return s.current().plan }

// announce logs each slowdown once.
func (s *stream) announce() {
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
func (s *stream) refusals() error {
	own := s.judgement().plan
	if slices.ContainsFunc(s.inputs, func(in *Input) bool { return !in.settings.allowUnsafe }) && own.Err() != nil {
		return own.Err()
	}
	plans := []*safety.Plan{own}
	if len(own.Reads)+len(own.Writes) > 0 {
		for _, name := range slices.Sorted(maps.Keys(s.streams)) {
			if other := s.streams[name]; other != s && !other.isGone.Load() {
				plans = append(plans, other.judgement().plan)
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
func (s *stream) mayCarryChanges() bool {
	plan := s.judgement().plan
	return !s.isGone.Load() && (len(s.inputs) > 0 || len(plan.Sources) > 0 || plan.Borrows)
}

func (s *stream) adopt(in *Input) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inputs = append(s.inputs, in)
}

func (s *stream) forget(in *Input) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inputs = slices.DeleteFunc(s.inputs, func(other *Input) bool { return other == in })
}

func (s *stream) hasOurInput() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.inputs) > 0 || len(s.judgement().plan.Sources) > 0
}

var errUnbuilt = errors.New("the stream could not be built")

func (s *stream) awaitBuilt(ctx context.Context) error {
	select {
	case <-s.built:
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.isGone.Load() {
		return errUnbuilt
	}
	return nil
}

// errTooMany sends a batch back to be sent again, one change at a time.
var errTooMany = errors.New("a stream that takes one change at a time was sent several")

// letIn fails the ticket of a batch that the stream's plan does not allow. Its input
// may not have known that plan: it can be a resource, or on the other side of inproc.
func (s *stream) letIn(ctx context.Context, t *ticket) {
	if s == nil || t.input == nil {
		return
	}
	if err := s.awaitBuilt(ctx); err != nil {
		t.report(failure.Retryf("%w", err), nobody)
		return
	}
	t.input.enter(s)
	if t.isLenient {
		return
	}
	s.announce()
	switch plan := s.plan(); {
	case len(plan.Refusals) > 0:
		t.report(plan.Refusals[0], nobody)
	case plan.OneAtATime && t.count > 1:
		t.report(errTooMany, nobody)
	}
}

// enter adds s to the streams that the input's changes are known to pass.
func (in *Input) enter(s *stream) {
	if _, known := in.entered.Load(s); !known {
		in.entered.Store(s, struct{}{})
	}
}

// policy is what the streams that an input's changes pass ask of its batches.
type policy struct {
	oneAtATime bool
	linger     safety.Linger
}

// policy asks for single changes until one has found its way into a stream.
func (in *Input) policy() (p policy) {
	isKnown := false
	for key := range in.entered.Range {
		s := key.(*stream)
		if s.isGone.Load() {
			in.entered.Delete(s)
			continue
		}
		plan := s.plan()
		if isKnown, p.oneAtATime = true, p.oneAtATime || plan.OneAtATime; plan.Linger.Period > p.linger.Period {
			p.linger = plan.Linger
		}
	}
	p.oneAtATime = (p.oneAtATime || !isKnown) && !in.settings.allowUnsafe
	return p
}

// awaitStream holds the source back until its stream's plan is whole.
func (in *Input) awaitStream(ctx context.Context) error {
	if in.builtFor == nil {
		return nil
	}
	err := in.builtFor.awaitBuilt(ctx)
	if err == nil && !in.settings.allowUnsafe {
		in.builtFor.announce()
	}
	return err
}
