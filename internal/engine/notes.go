package engine

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// noted gives what was left in res for a component, which Benthos would not tell it. It is zero if nothing was.
func noted[T, Key any](res *service.Resources, key Key) T {
	value, _ := res.GetGeneric(key)
	note, _ := value.(T)
	return note
}

type configFileKey struct{ stream string }

// SetConfigFile notes where a stream that is about to be built was read from.
// The path is empty if it came from no file.
func SetConfigFile(res *service.Resources, stream, path string) {
	info, err := os.Stat(path)
	isFile := err == nil && info.Mode().IsRegular()
	// Links are kept: Kubernetes moves their target with each change.
	path, err = filepath.Abs(path)
	if isDescriptor := path == "/dev/stdin" || strings.Contains(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/"); !isFile || isDescriptor || err != nil {
		path = ""
	}
	res.SetGeneric(configFileKey{stream}, path)
}

// ConfigFile is the absolute path of the file that res's stream was read from.
// It is empty for a stream from the streams API, a pipe or a StreamBuilder.
func ConfigFile(res *service.Resources) string {
	return noted[string](res, configFileKey{StreamName(res)})
}

type cacheKey struct{ label string }

// CacheKind names the component behind a cache resource that has been accessed.
func CacheKind(res *service.Resources, label string) string {
	return noted[string](res, cacheKey{label})
}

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
func Source(res *service.Resources) *yaml.Node { return noted[*yaml.Node](res, sourceKeyOf(res)) }
