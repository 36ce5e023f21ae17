package engine

import (
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Interceptor takes part in the building of every component. That is the one
// place that `run`, stream files, streams made by REST and StreamBuilder share.
type Interceptor interface {
	// Admit may refuse a component before it is built.
	Admit(res *service.Resources, c Component) error
	// StandIn is asked before a component is built, and again if that failed. It
	// returns true to have one that does nothing built in its place.
	StandIn(res *service.Resources, c Component, failed error) bool
	// Built follows each Admit. If it failed, Benthos leaves the stream's input running.
	Built(res *service.Resources, c Component, failed error)
	// Rewrite says what to change in a component's config.
	Rewrite(res *service.Resources, c Component) Rewrite
	// Gates returns what stands around a component, which has been built.
	Gates(res *service.Resources, c Component) Gates
}

// Gates stand around one component. Each may be nil.
type Gates struct {
	Processor ProcessorGate
	// Mapping may return what runs, inside that gate, in place of a stock mapping.
	Mapping func(*MappingProcessor) Process
	// Inner is between an output's processors and the output itself. Outer is before
	// those processors, or after an input's.
	Inner, Outer Gate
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
	env := managerOf(res).Environment()
	stock := env.Clone()
	replaceNew(env, env.InputDocs(), env.InputAdd, around(hooks, gatingInput(stock.InputInit)))
	replaceNew(env, env.BufferDocs(), env.BufferAdd, around(hooks, ungated(stock.BufferInit)))
	replaceNew(env, env.CacheDocs(), env.CacheAdd, around(hooks, ungated(stock.CacheInit)))
	replaceNew(env, env.ProcessorDocs(), env.ProcessorAdd, around(hooks, gatingProcessor(stock.ProcessorInit, replacements.ProcessorInit)))
	replaceNew(env, env.OutputDocs(), env.OutputAdd, aroundOutput(hooks, stock.OutputInit, replacements.OutputInit))
}

// replaceNew gives a constructor to each of the components that was given none before.
func replaceNew[Spec, Constructor any](env any, specs []Spec, add func(Constructor, Spec) error, constructor Constructor) {
	for _, spec := range specs {
		named := as(aComponentSpec, spec)
		if key := (interceptedKey{env, string(named.Type), named.Name}); !intercepted[key] {
			intercepted[key] = true
			_ = add(constructor, spec) // it fails only on an invalid name, and this one is registered already
		}
	}
}

// gating builds a component, and puts around it the gates that it then asks for.
type gating[C, M, R any] func(conf C, mgr M, gates func() Gates) (R, error)

func ungated[C, M, R any](build func(C, M) (R, error)) gating[C, M, R] {
	return func(conf C, mgr M, _ func() Gates) (R, error) { return build(conf, mgr) }
}

func around[C, M, R any](hooks Interceptor, build gating[C, M, R]) func(C, M) (R, error) {
	return func(conf C, mgr M) (built R, err error) {
		if errVersion != nil {
			return built, errVersion
		}
		gates := func() Gates { return Gates{} }
		manager, ok := tryAs(aManager, mgr)
		if !ok {
			return build(conf, mgr, gates)
		}
		res := service.NewInternalResources(manager)
		component, err := describer{res}.describe(&conf, Path(res))
		if component.Kind == Cache {
			res.SetGeneric(cacheKey{component.Label}, component.Name)
		}
		if refusal := hooks.Admit(res, component); err == nil {
			err = refusal
		}
		switch {
		case err != nil:
		case hooks.StandIn(res, component, nil) && disarm(&conf):
			built, err = build(conf, mgr, gates)
		default:
			err = hooks.Rewrite(res, component).apply(&conf)
			if err == nil {
				built, err = build(conf, mgr, func() Gates { return hooks.Gates(res, component) })
			}
		}
		if err != nil && hooks.StandIn(res, component, err) && disarm(&conf) {
			built, err = build(conf, mgr, gates)
		}
		if err == nil {
			noteBuild(res, component, built)
		}
		hooks.Built(res, component, err)
		return built, err
	}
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

// Replacements holds components that are built in place of the stock ones of the
// same name. Lint and the docs still go by the stock ones.
var Replacements = service.NewEmptyEnvironment()

var replacements = anEnv

func init() {
	defer recoverVersionError(&errVersion)
	replacements = as(anEnv, field(Replacements, "internal").Interface())
}

// constructorOf chooses between the stock constructor of a kind and that of Replacements.
func constructorOf[Constructor any](kind, name string, stock, replacement Constructor) Constructor {
	if _, isReplaced := replacements.GetDocs(name, ofType(aComponentSpec.Type, kind)); isReplaced {
		return replacement
	}
	return stock
}
