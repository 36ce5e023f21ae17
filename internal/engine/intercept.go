package engine

import (
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Component is a piece of a config, as the user wrote it: without defaults.
type Component struct {
	Kind   string // input, buffer, processor, output or cache
	Name   string
	Label  string
	Path   string // such as pipeline.processors.0
	Config map[string]any
	// Text is the config of a component that takes a string, such as resource.
	Text string
}

// Interceptor takes part in the building of every component. That is the one
// place that `run`, stream files, streams made by REST and StreamBuilder share.
type Interceptor interface {
	// Admit may refuse a component before it is built.
	Admit(res *service.Resources, c Component) error
	// StandIn is asked before a component is built, and again if that failed. It
	// returns true to have one that does nothing built in its place.
	StandIn(res *service.Resources, c Component, failed error) bool
	// Abandon reports that a component could not be built. Benthos then leaves
	// the stream's input running.
	Abandon(res *service.Resources, c Component)
	// OutputGuard names a processor to run last before an output, or nothing.
	OutputGuard(res *service.Resources, c Component, hasProcessors bool) string
	// Screen returns a check to run before a processor on batches that hold a
	// flagged message, or nil. The batch is dropped when it returns false.
	Screen(processor string) func(service.MessageBatch) bool
	// MayNack reports whether a processor can return a Nack.
	MayNack(processor string) bool
}

type interceptedKey struct {
	env        any
	kind, name string
}

var (
	interceptedMu sync.Mutex
	intercepted   = map[interceptedKey]bool{}
)

// Intercept puts hooks around each component of res's environment that does
// not have them yet.
func Intercept(res *service.Resources, hooks Interceptor) {
	interceptedMu.Lock()
	defer interceptedMu.Unlock()
	env := as(anEnv, call(managerOf(res), "Environment"))
	stock := env.Clone()
	isNew := func(kind, name string) bool {
		key := interceptedKey{env, kind, name}
		defer func() { intercepted[key] = true }()
		return !intercepted[key]
	}

	// Adding fails only on an invalid name, and these are registered already.
	for _, spec := range env.InputDocs() {
		if isNew("input", spec.Name) {
			_ = env.InputAdd(around(hooks, stock.InputInit), spec)
		}
	}
	for _, spec := range env.BufferDocs() {
		if isNew("buffer", spec.Name) {
			_ = env.BufferAdd(around(hooks, stock.BufferInit), spec)
		}
	}
	for _, spec := range env.CacheDocs() {
		if isNew("cache", spec.Name) {
			_ = env.CacheAdd(around(hooks, stock.CacheInit), spec)
		}
	}
	for _, spec := range env.ProcessorDocs() {
		if isNew("processor", spec.Name) {
			_ = env.ProcessorAdd(around(hooks, wrapProcessors(hooks, spec.Name, stock.ProcessorInit)), spec)
		}
	}
	for _, spec := range env.OutputDocs() {
		if isNew("output", spec.Name) {
			_ = env.OutputAdd(aroundOutput(hooks, stock.OutputInit), spec)
		}
	}
}

type cacheKey struct{ label string }

// CacheKind names the component behind a cache resource that has been accessed.
func CacheKind(res *service.Resources, label string) string {
	value, _ := res.GetGeneric(cacheKey{label})
	kind, _ := value.(string)
	return kind
}

func around[C, M, R any](hooks Interceptor, build func(C, M) (R, error)) func(C, M) (R, error) {
	return func(conf C, mgr M) (built R, err error) {
		manager, ok := tryAs(aManager, mgr)
		if !ok {
			return build(conf, mgr)
		}
		res := service.NewInternalResources(manager)
		component := describe(&conf)
		component.Path = Path(res)
		if component.Kind == "cache" {
			res.SetGeneric(cacheKey{component.Label}, component.Name)
		}
		if err = hooks.Admit(res, component); err == nil {
			if hooks.StandIn(res, component, nil) {
				disarm(&conf)
			}
			guardOutput(hooks, res, component, &conf)
			built, err = build(conf, mgr)
		}
		if err != nil && hooks.StandIn(res, component, err) && disarm(&conf) {
			built, err = build(conf, mgr)
		}
		if err != nil {
			hooks.Abandon(res, component)
		} else {
			noteBuild(res, component, built)
		}
		return built, err
	}
}

func aroundOutput[C, M, X, R any](hooks Interceptor, build func(C, M, ...X) (R, error)) func(C, M, ...X) (R, error) {
	return func(conf C, mgr M, pipelines ...X) (R, error) {
		return around(hooks, func(conf C, mgr M) (R, error) { return build(conf, mgr, pipelines...) })(conf, mgr)
	}
}

func guardOutput(hooks Interceptor, res *service.Resources, component Component, conf any) {
	output, ok := tryAs(anOutputConf, conf)
	if !ok {
		return
	}
	count := len(output.Processors)
	name := hooks.OutputGuard(res, component, count > 0)
	if name == "" || count > 0 && output.Processors[count-1].Type == name {
		return
	}
	guard := zeroAt(aProcConf)
	guard.Type, guard.Plugin = name, map[string]any{}
	output.Processors = append(output.Processors[:count:count], guard)
}

// disarm turns a component into one that does nothing, and keeps its processors.
func disarm(conf any) bool {
	if c, ok := tryAs(anInputConf, conf); ok {
		c.Type, c.Plugin = "generate", map[string]any{"mapping": "root = deleted()", "interval": "1h"}
	} else if c, ok := tryAs(aProcConf, conf); ok {
		c.Type, c.Plugin = "noop", map[string]any{}
	} else if c, ok := tryAs(anOutputConf, conf); ok {
		c.Type, c.Plugin = "drop", map[string]any{}
	} else {
		return false
	}
	return true
}

func zeroAt[T any](*T) (zero T) { return zero }

func describe(conf any) Component {
	if c, ok := tryAs(anInputConf, conf); ok {
		return newComponent("input", c.Type, c.Label, c.Plugin)
	}
	if c, ok := tryAs(aBufferConf, conf); ok {
		return newComponent("buffer", c.Type, "", c.Plugin)
	}
	if c, ok := tryAs(aCacheConf, conf); ok {
		return newComponent("cache", c.Type, c.Label, c.Plugin)
	}
	if c, ok := tryAs(aProcConf, conf); ok {
		return newComponent("processor", c.Type, c.Label, c.Plugin)
	}
	c := as(anOutputConf, conf)
	return newComponent("output", c.Type, c.Label, c.Plugin)
}

func newComponent(kind, name, label string, plugin any) Component {
	if node, ok := plugin.(*yaml.Node); ok {
		plugin = nil
		_ = node.Decode(&plugin)
	}
	c := Component{Kind: kind, Name: name, Label: label}
	c.Config, _ = plugin.(map[string]any)
	c.Text, _ = plugin.(string)
	return c
}
