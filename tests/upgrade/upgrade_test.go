// Package upgrade_test opens the checkpoints that each release has written, in
// testdata/RELEASE. Those files never change. A new release adds its own:
//
//	go test ./tests/upgrade -record RELEASE
package upgrade_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

var release = flag.String("record", "", "first record this build's checkpoints, under this release's name")

// A scenario stops a pipeline halfway, and knows what must follow.
type scenario struct {
	name    string
	inRedis bool
	// record leaves a checkpoint, and resume goes on from one.
	record, resume func(*fixture)
}

var scenarios = []scenario{
	{"mysql-transaction", false, recordTransaction(testserver.MySQL84), resumeTransaction},
	{"mysql-transaction-redis", true, recordTransaction(testserver.MySQL84), resumeTransaction},
	{"mariadb-transaction", false, recordTransaction(testserver.MariaDB), resumeTransaction},
	{"mysql-layers", false, recordLayers, resumeLayers},
	{"mysql-layers-redis", true, recordLayers, resumeLayers},
	{"mysql-snapshot", false, recordSnapshot, resumeSnapshot},
	{"dts", false, recordDTS, resumeDTS},
	{"dts-redis", true, recordDTS, resumeDTS},
	{"kafka-trail", false, recordKafkaTrail, resumeKafkaTrail},
}

func TestCheckpointsOfEveryRelease(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			if *release != "" {
				f := newFixture(t, s, filepath.Join("testdata", *release, s.name))
				require.NoDirExists(t, f.path, "a release's checkpoints never change")
				require.NoError(t, os.MkdirAll(f.path, 0o750))
				s.record(f)
				f.save()
			}
			paths, err := filepath.Glob(filepath.Join("testdata", "*", s.name))
			require.NoError(t, err)
			require.NotEmpty(t, paths)
			for _, path := range paths {
				t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
					f := newFixture(t, s, path)
					f.restore()
					s.resume(f)
				})
			}
		})
	}
}

// fixture is a pipeline whose checkpoint is copied to or from path.
type fixture struct {
	*testbinary.Pipeline
	t    *testing.T
	path string
	// redis is nil for a checkpoint in a directory.
	redis *testserver.Redis
}

func newFixture(t *testing.T, s scenario, path string) *fixture {
	path, err := filepath.Abs(path)
	require.NoError(t, err)
	f := &fixture{Pipeline: testbinary.New(t, ""), t: t, path: path}
	if s.inRedis {
		f.redis = testserver.StartRedis(t)
	}
	return f
}

// configure makes a pipeline that runs to the end of its source. If haltAt is not
// 0, it stops just before the row with that id.
func (f *fixture) configure(input, fields string, haltAt int) *fixture {
	checkpoint, sections := "{path: state}", ""
	if f.redis != nil {
		checkpoint = "{cache: positions, key: shop}"
		sections += fmt.Sprintf("cache_resources: [{label: positions, redis_checkpoint: {url: %q, lease: 3s}}]\n", f.redis.URL())
	}
	if haltAt != 0 {
		sections += fmt.Sprintf(`pipeline: {processors: [{mapping: 'root = if this.key.id == %d { throw("halfway") }'}]}`, haltAt)
	}
	f.Configure("input: {%s: {%s, checkpoint: %s, stop_at_end: true}}\n%s", input, fields, checkpoint, sections)
	return f
}

// changes runs the pipeline, and gives each event as its op and its new row.
func (f *fixture) changes() (changes []string) {
	for _, line := range f.Start().Succeeds().Lines() {
		changes = append(changes, gjson.Get(line, "op").Str+" "+gjson.Get(line, "after").Raw)
	}
	return changes
}

func (f *fixture) write(name string, data []byte) {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.path, name), data, 0o644))
}

func (f *fixture) read(name string) []byte {
	data, err := os.ReadFile(filepath.Join(f.path, name))
	require.NoError(f.t, err)
	return data
}

// redisKeys is all that a server holds.
type redisKeys struct {
	Strings map[string]string            `json:"strings"`
	Hashes  map[string]map[string]string `json:"hashes"`
}

func (f *fixture) save() {
	if f.redis == nil {
		require.NoError(f.t, os.CopyFS(filepath.Join(f.path, "state"), os.DirFS(filepath.Join(f.Dir, "state"))))
		return
	}
	ctx, client := f.t.Context(), f.redis.Client
	keys := redisKeys{map[string]string{}, map[string]map[string]string{}}
	names, err := client.Keys(ctx, "*").Result()
	require.NoError(f.t, err)
	for _, name := range names {
		if client.Type(ctx, name).Val() == "hash" {
			keys.Hashes[name], err = client.HGetAll(ctx, name).Result()
		} else {
			keys.Strings[name], err = client.Get(ctx, name).Result()
		}
		require.NoError(f.t, err)
	}
	data, err := json.MarshalIndent(keys, "", "  ")
	require.NoError(f.t, err)
	f.write("redis.json", append(data, '\n'))
}

// restore replaces whatever the pipeline has stored since.
func (f *fixture) restore() {
	// aliyun_dts has a local file beside its cache, in the default directory.
	for _, dir := range []string{"state", "sluice-state"} {
		require.NoError(f.t, os.RemoveAll(filepath.Join(f.Dir, dir)))
	}
	if f.redis == nil {
		require.NoError(f.t, os.CopyFS(filepath.Join(f.Dir, "state"), os.DirFS(filepath.Join(f.path, "state"))))
		return
	}
	ctx, client := f.t.Context(), f.redis.Client
	var keys redisKeys
	require.NoError(f.t, json.Unmarshal(f.read("redis.json"), &keys))
	require.NoError(f.t, client.FlushAll(ctx).Err())
	require.NoError(f.t, client.MSet(ctx, keys.Strings).Err())
	for name, hash := range keys.Hashes {
		require.NoError(f.t, client.HSet(ctx, name, hash).Err())
	}
}
