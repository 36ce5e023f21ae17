package ship

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testdts"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const imageUser = 65532

// container is the image's final stage under buildah, which needs no daemon.
// It shares the host's network.
type container struct {
	t       *testing.T
	buildah string
	store   []string
	name    string
	config  struct {
		User                 string
		Env, Entrypoint, Cmd []string
		Volumes              map[string]struct{}
		Healthcheck          struct{ Test []string }
	}
}

// buildImage runs the build stage's script with the host's Go, and gives its
// files to the Dockerfile in place of that stage, whose base image is remote.
func buildImage(t *testing.T) *container {
	c := &container{t: t, buildah: testserver.Program(t, "buildah")}
	if os.Geteuid() != 0 {
		t.Skip("the image's own user can be taken only by root")
	}
	dir := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	stage, dockerfile := filepath.Join(dir, "stage"), read(t, root, "Dockerfile")
	require.Contains(t, dockerfile, "sh scripts/image-files /image\n")
	shell{dir: root, env: []string{"VERSION=v9.8.7"}}.run(t, "sh", "scripts/image-files", filepath.Join(stage, "image"))
	write(t, filepath.Join(dir, "context", "Dockerfile"), dockerfile[strings.LastIndex(dockerfile, "\nFROM "):])

	c.store = []string{"--root", filepath.Join(dir, "store"), "--runroot", filepath.Join(dir, "run"), "--storage-driver", "vfs"}
	c.do("build", "--isolation", "chroot", "--format", "docker", "--pull-never", "--build-context", "build="+stage, "-t", "sluice", filepath.Join(dir, "context"))
	var image struct {
		Docker struct{ Config json.RawMessage }
	}
	require.NoError(t, json.Unmarshal([]byte(c.do("inspect", "--type", "image", "localhost/sluice")), &image))
	require.NoError(t, json.Unmarshal(image.Docker.Config, &c.config))
	c.name = c.do("from", "--pull-never", "localhost/sluice")
	return c
}

func (c *container) do(args ...string) string {
	return strings.TrimSpace(shell{}.run(c.t, c.buildah, slices.Concat(c.store, args)...))
}

func (c *container) start(t *testing.T, flags []string, command ...string) *testbinary.Process {
	p := testbinary.New(t, "")
	p.Binary = c.buildah
	return p.Command(slices.Concat(c.store, []string{"run", "--isolation", "chroot"}, flags, []string{c.name, "--"}, command)...)
}

// run is `docker run`, with a config mounted.
func (c *container) run(t *testing.T, config string, env []string, flags ...string) *testbinary.Process {
	flags = append(flags, "-v", config+":/etc/sluice/config.yaml:ro")
	for _, variable := range env {
		flags = append(flags, "-e", variable)
	}
	return c.start(t, flags, slices.Concat(c.config.Entrypoint, c.config.Cmd)...)
}

// dockerStop signals the container's own process, since buildah answers SIGTERM with SIGKILL.
func dockerStop(t *testing.T) func(*testbinary.Process) {
	return func(buildah *testbinary.Process) {
		processes, err := procfs.AllProcs()
		require.NoError(t, err)
		childOf := map[int]procfs.Proc{}
		for _, process := range processes {
			if stat, err := process.Stat(); err == nil {
				childOf[stat.PPID] = process
			}
		}
		inner, found := childOf[buildah.Pid()]
		require.True(t, found)
		for childOf[inner.PID].PID != 0 {
			inner = childOf[inner.PID]
		}
		status, err := inner.NewStatus()
		require.NoError(t, err)
		require.Equal(t, "connect", status.Name)
		require.EqualValues(t, imageUser, status.UIDs[1])
		require.NoError(t, syscall.Kill(inner.PID, syscall.SIGTERM))
	}
}

func anyInterface(t *testing.T) (port int, variable string) {
	port = testserver.FreePort(t)
	return port, fmt.Sprintf("SLUICE_HTTP_ADDRESS=0.0.0.0:%d", port)
}

func TestImage(t *testing.T) {
	t.Parallel()
	c := buildImage(t)

	t.Run("holds what a pipeline needs", func(t *testing.T) {
		require.Equal(t, fmt.Sprintf("%d:%[1]d", imageUser), c.config.User)
		require.Contains(t, c.config.Env, "SLUICE_HTTP_ADDRESS=0.0.0.0:4195")
		require.Empty(t, c.config.Volumes, "an anonymous volume would hide a missing mount")
		require.Contains(t, c.start(t, nil, "connect", "--version").Succeeds().Stdout(), "Sluice v9.8.7")
		require.True(t, x509.NewCertPool().AppendCertsFromPEM([]byte(read(t, c.do("mount", c.name), "etc/ssl/certs/ca-certificates.crt"))))

		config := filepath.Join(t.TempDir(), "config.yaml")
		write(t, config, `{http: {enabled: false}, output: {file: {path: /tmp/zone}},
  input: {generate: {count: 1, mapping: 'root = 0.ts_format("15h04", "Asia/Shanghai")'}}}`)
		out := c.run(t, config, nil).Succeeds()
		require.Equal(t, "08h00\n", read(t, c.do("mount", c.name), "tmp/zone"), out.Log())
	})

	t.Run("refuses to keep a position in the container", func(t *testing.T) {
		_, address := anyInterface(t)
		env := append(newShop(t).env, address)
		refused := c.run(t, mysqlConfig, env).FailsWith("the container's own file system", "docker run -v sluice-data:/data", "checkpoint.cache")
		require.Empty(t, refused.Stdout())
		c.run(t, mysqlConfig, env, "--mount", "type=tmpfs,destination=/data").FailsWith("is in memory")

		dts := testdts.Start(t)
		c.run(t, filepath.Join(root, "config/aliyun_dts.yaml"), []string{address, "DTS_BROKER=" + dts.Addr}).FailsWith("the container's own file system")
	})

	t.Run("streams with a volume", func(t *testing.T) {
		volume := t.TempDir()
		require.NoError(t, os.Chown(volume, imageUser, imageUser))
		shop := newShop(t)
		port, address := anyInterface(t)
		check := func() *testbinary.Process {
			return c.start(t, []string{"-e", address}, c.config.Healthcheck.Test[1:]...)
		}
		shop.requireStreaming(t, func() *testbinary.Process {
			process := c.run(t, mysqlConfig, append(shop.env, address), "-v", volume+":/data").AwaitReady()
			process.Await("a healthy container", func() bool { return check().Wait() == 0 })
			// A server on 127.0.0.1 alone would not answer here.
			reply, err := http.Get(fmt.Sprintf("http://127.0.0.2:%d/metrics", port))
			require.NoError(t, err)
			defer reply.Body.Close()
			metrics, err := io.ReadAll(reply.Body)
			require.NoError(t, err)
			require.Regexp(t, `sluice_ready\{.*\} 1`, string(metrics))
			return process
		}, dockerStop(t))
		require.FileExists(t, filepath.Join(volume, "sluice-state/mysql_binlog/position.json"))
	})

	t.Run("streams with a cache and no volume", func(t *testing.T) {
		shop, redis := newShop(t), testserver.StartRedis(t)
		config := filepath.Join(t.TempDir(), "config.yaml")
		write(t, config, strings.Replace(read(t, mysqlConfig), "    start_from:", "    checkpoint: {cache: positions}\n    start_from:", 1)+
			fmt.Sprintf("cache_resources: [{label: positions, redis_checkpoint: {url: %q, lease: 3s}}]\nhttp: {enabled: false}\n", redis.URL()))
		shop.requireStreaming(t, func() *testbinary.Process { return c.run(t, config, shop.env) }, dockerStop(t))
	})
}
