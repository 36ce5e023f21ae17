package engine

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
)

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
	value, _ := res.GetGeneric(configFileKey{StreamName(res)})
	path, _ := value.(string)
	return path
}
