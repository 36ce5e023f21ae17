package engine

import (
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

type sourceKey struct{ stream, path, label string }

func sourceKeyOf(res *service.Resources) sourceKey {
	return sourceKey{StreamName(res), Path(res), res.Label()}
}

// KeepSource keeps the YAML of a registered processor for Source.
func KeepSource(processor string) {
	env := managerOf(service.MockResources()).Environment()
	spec, _ := env.GetDocs(processor, "processor")
	// Adding fails only on an invalid name, and this one is registered already.
	_ = env.ProcessorAdd(keeping(env.Clone().ProcessorInit), spec)
}

func keeping[C, M, R any](build func(C, M) (R, error)) func(C, M) (R, error) {
	return func(conf C, mgr M) (built R, err error) {
		node, err := nodeOf(as(aProcConf, &conf).Plugin)
		if err != nil {
			return built, err
		}
		res := service.NewInternalResources(as(aManager, mgr))
		res.SetGeneric(sourceKeyOf(res), node)
		return build(conf, mgr)
	}
}

// Source gives the constructor of a processor that was passed to KeepSource its
// YAML. In the parsed config, long numbers have been through float64.
func Source(res *service.Resources) *yaml.Node {
	source, _ := res.GetGeneric(sourceKeyOf(res))
	return source.(*yaml.Node)
}
