package ship

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/specs"
	"github.com/sluice/sluice/internal/testkit/testbinary"
)

const (
	customBinaryPage = "docs/custom-binary.md"
	releaseTag       = "v0.98.7"
	recompiles       = "this compiles every dependency again"
)

// publish commits the working tree to a new repository, and tags it.
func publish(t *testing.T) (dir string) {
	dir = t.TempDir()
	for _, path := range strings.Split(shell{dir: root}.run(t, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if info, err := os.Stat(filepath.Join(root, path)); err == nil && info.Mode().IsRegular() {
			write(t, filepath.Join(dir, path), read(t, root, path))
		}
	}
	git := shell{dir: dir, env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}}
	git.run(t, "git", "init", "-q")
	git.run(t, "git", "remote", "add", "origin", "https://"+module)
	git.run(t, "git", "add", ".")
	git.run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Release")
	git.run(t, "git", "tag", releaseTag)
	return dir
}

// userOf is a Go user who gets Sluice from a local git URL. Their module cache
// is their own, so that the made-up version stays out of the real one.
func userOf(t *testing.T, repository string) shell {
	goEnv := strings.Fields(shell{dir: root}.run(t, "go", "env", "GOMODCACHE", "GOPROXY"))
	return shell{dir: t.TempDir(), env: []string{
		"GOMODCACHE=" + t.TempDir(), "GOPROXY=file://" + goEnv[0] + "/cache/download," + goEnv[1], "GOSUMDB=off",
		"GOPRIVATE=" + filepath.Dir(module), "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		// As in a release, so that the two share their compiled packages.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw -buildvcs=false",
	}}
}

func TestModuleHasNothingThatGoInstallRefuses(t *testing.T) {
	require.NotRegexp(t, `(?m)^(replace|exclude)\b`, read(t, root, "go.mod"))
}

func TestInstallFromAGitURL(t *testing.T) {
	long(t, recompiles)
	user := userOf(t, publish(t))
	user.env = append(user.env, "GOBIN="+user.dir)

	t.Run("connect", func(t *testing.T) {
		user.run(t, "go", "install", module+"/cmd/connect@latest")
		binary := filepath.Join(user.dir, "connect")
		require.Contains(t, user.run(t, binary, "--version"), "Sluice "+releaseTag)
		requireBinaryStreams(t, binary, read(t, mysqlConfig))
	})

	t.Run("custom binaries", func(t *testing.T) {
		writeCustomPrograms(t, user.dir)
		user.run(t, "go", "mod", "init", "example.com/custom")
		user.run(t, "go", "get", module+"@latest")
		user.run(t, "go", "mod", "tidy")
		requireCustomPrograms(t, user)
		require.Contains(t, user.run(t, "./bin/small", "--version"), "Sluice "+releaseTag)
	})
}

// This one takes Sluice from the checkout, whose packages are compiled already.
func TestCustomBinaries(t *testing.T) {
	t.Parallel()
	user := shell{dir: t.TempDir(), env: []string{"GOWORK=off"}}
	writeCustomPrograms(t, user.dir)
	write(t, filepath.Join(user.dir, "go.sum"), read(t, root, "go.sum"))
	write(t, filepath.Join(user.dir, "go.mod"), strings.Replace(read(t, root, "go.mod"), module, "example.com/custom", 1)+
		fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", module, root))
	requireCustomPrograms(t, user)
}

// writeCustomPrograms takes the manual's own: the whole bundle, a plugin, and a choice of packages.
func writeCustomPrograms(t *testing.T, dir string) {
	programs := blocksOf(t, customBinaryPage, "go")
	require.Len(t, programs, 3)
	write(t, filepath.Join(dir, "whole/main.go"), programs[0].text)
	write(t, filepath.Join(dir, "whole/shout.go"), programs[1].text)
	write(t, filepath.Join(dir, "small/main.go"), programs[2].text)
	write(t, filepath.Join(dir, "small/shout.go"), programs[1].text)
}

func requireCustomPrograms(t *testing.T, user shell) {
	user.run(t, "go", "build", "-ldflags=-s -w", "-o", "bin/", "./whole", "./small")
	components := map[string][]string{}
	for _, name := range []string{"whole", "small"} {
		binary := filepath.Join(user.dir, "bin", name)
		p := testbinary.New(t, "%s", blocksOf(t, customBinaryPage, "yaml")[0].text)
		p.Binary = binary
		require.Equal(t, []string{"HELLO"}, p.Start().Succeeds().Lines())
		requireBinaryStreams(t, binary, read(t, mysqlConfig))
		components[name] = namesOf(schemaOf(t, user.run(t, binary, "list", "--format", "json-full")))
	}

	// What the small one lacks is Sluice's, so it must have a page in the reference.
	chosen := []string{"mysql_binlog", "canal_server", "redis_checkpoint", "sluice_prometheus"}
	require.Subset(t, components["small"], chosen)
	ours := slices.DeleteFunc(components["whole"], func(name string) bool { return slices.Contains(components["small"], name) })
	var want []string
	for _, entry := range documented {
		want = append(want, entry.name)
	}
	require.ElementsMatch(t, want, append(ours, chosen...))
}

func namesOf(schema specs.Schema) (names []string) {
	for _, component := range schema.Components {
		names = append(names, component.Name)
	}
	return names
}

func TestReleaseArchiveForThisPlatform(t *testing.T) {
	long(t, recompiles)
	config := strings.NewReplacer("[linux, darwin]", "["+runtime.GOOS+"]", "[amd64, arm64]", "["+runtime.GOARCH+"]").
		Replace(read(t, root, ".goreleaser.yaml"))
	requireRelease(t, config, runtime.GOOS+"_"+runtime.GOARCH)
}

func TestReleaseArchivesForEveryPlatform(t *testing.T) {
	long(t, recompiles+", four times")
	requireRelease(t, read(t, root, ".goreleaser.yaml"), "linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64")
}

func requireRelease(t *testing.T, config string, platforms ...string) {
	goreleaser, repository := tool(t, "validators", "goreleaser"), publish(t)
	configPath := filepath.Join(t.TempDir(), "goreleaser.yaml")
	write(t, configPath, config)
	shell{dir: repository}.run(t, goreleaser, "release", "--config", configPath, "--skip=publish,announce", "--timeout=2h", "--parallelism=1")

	dist, unpacked := filepath.Join(repository, "dist"), shell{dir: t.TempDir()}
	folderOf := func(platform string) string { return "sluice_" + releaseTag[1:] + "_" + platform }
	for _, platform := range platforms {
		archive := folderOf(platform) + ".tar.gz"
		require.Contains(t, read(t, dist, "checksums.txt"), fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, dist, archive))), archive))
		unpacked.run(t, "tar", "-xzf", filepath.Join(dist, archive))
		build, err := buildinfo.ReadFile(filepath.Join(unpacked.dir, folderOf(platform), "connect"))
		require.NoError(t, err)
		settings := map[string]string{}
		for _, setting := range build.Settings {
			settings[setting.Key] = setting.Value
		}
		require.Equal(t, platform, settings["GOOS"]+"_"+settings["GOARCH"])
		require.Equal(t, "0", settings["CGO_ENABLED"])
	}

	user := shell{dir: filepath.Join(unpacked.dir, folderOf(runtime.GOOS+"_"+runtime.GOARCH))}
	require.FileExists(t, filepath.Join(user.dir, "LICENSE"))
	require.Contains(t, user.run(t, "./connect", "--version"), "Sluice "+releaseTag)
	require.Contains(t, user.run(t, "./connect", "run", "config/quickstart.yaml"), `{"op":"insert"`)
	requireBinaryStreams(t, filepath.Join(user.dir, "connect"), read(t, user.dir, "config/mysql.yaml"))
}
