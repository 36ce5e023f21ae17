package engine

import (
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

type sourceKey struct{ stream, path, label string }

func sourceKeyOf(res *service.Resources) sourceKey {
	return sourceKey{StreamName(res), Path(res), res.Label()}
}

// EditSource passes the YAML of a registered processor through edit before it is
// parsed, and keeps the result for Source. edit must not change its argument.
func EditSource(processor string, edit func(*yaml.Node) *yaml.Node) {
	env := as(anEnv, call(managerOf(service.MockResources()), "Environment"))
	spec, _ := env.GetDocs(processor, "processor")
	// Adding fails only on an invalid name, and this one is registered already.
	_ = env.ProcessorAdd(editing(edit, env.Clone().ProcessorInit), spec)
}

func editing[C, M, R any](edit func(*yaml.Node) *yaml.Node, build func(C, M) (R, error)) func(C, M) (R, error) {
	return func(conf C, mgr M) (built R, err error) {
		plugin := &as(aProcConf, &conf).Plugin
		node, ok := (*plugin).(*yaml.Node)
		if !ok {
			node = &yaml.Node{}
			if err := node.Encode(*plugin); err != nil {
				return built, err
			}
		}
		*plugin = edit(node)
		res := service.NewInternalResources(as(aManager, mgr))
		res.SetGeneric(sourceKeyOf(res), *plugin)
		return build(conf, mgr)
	}
}

// Source gives the constructor of a processor that was passed to EditSource its
// YAML. In the parsed config, long numbers have been through float64.
func Source(res *service.Resources) *yaml.Node {
	source, _ := res.GetGeneric(sourceKeyOf(res))
	return source.(*yaml.Node)
}
