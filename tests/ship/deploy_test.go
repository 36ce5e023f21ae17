package ship

import (
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestWorkflowsAreValid(t *testing.T) {
	t.Parallel()
	shell{dir: root}.run(t, tool(t, "validators", "actionlint"), filesIn(t, ".github/workflows", ".yaml")...)
	require.Contains(t, read(t, root, ".github/workflows/ci.yaml"), "run: .ci/run\n")
}

func TestGoReleaserConfigIsValid(t *testing.T) {
	t.Parallel()
	goreleaser := tool(t, "validators", "goreleaser")
	repository := shell{dir: t.TempDir()} // it wants a remote, which a clone may lack
	repository.run(t, "git", "init", "-q")
	repository.run(t, "git", "remote", "add", "origin", "https://"+module)
	repository.run(t, goreleaser, "check", filepath.Join(root, ".goreleaser.yaml"))
}

// backends are local servers in the place of the hosts that deployment files name.
type backends struct {
	kafka  *testserver.Kafka
	influx *testserver.InfluxDB
	hosts  []string
}

func startBackends(t *testing.T, handleScript string, kafkaOptions ...kfake.Opt) backends {
	b := backends{kafka: testserver.StartFakeKafka(t, kafkaOptions...), influx: testserver.StartInfluxDB(t)}
	b.influx.Query(t, "", "CREATE DATABASE metrics")
	address := fmt.Sprintf("127.0.0.1:%d", testserver.FreePort(t))
	handle := testserver.Process{
		Path: testserver.Program(t, "python3"), Args: []string{handleScript, address}, LogPath: filepath.Join(t.TempDir(), "log"),
		Probe: func() error {
			conn, err := net.Dial("tcp", address)
			if err == nil {
				err = conn.Close()
			}
			return err
		},
	}
	handle.Start(t)
	t.Cleanup(handle.Kill)
	b.hosts = []string{"kafka:9092", b.kafka.Brokers, "handle:8080", address, "http://influxdb:8086", b.influx.URL}
	return b
}

// start runs a container's config with its variables, where hosts holds pairs of old and new.
func start(t *testing.T, config string, variables map[string]string, hosts ...string) *testbinary.Process {
	p := testbinary.New(t, "%s", config)
	for name, value := range variables {
		p.Env = append(p.Env, name+"="+strings.NewReplacer(hosts...).Replace(value))
	}
	return p.Start()
}

func (b backends) awaitReadings(t *testing.T, process *testbinary.Process, want ...string) {
	t.Helper()
	var got []string
	process.Await("the readings in InfluxDB", func() bool {
		got = nil
		for _, series := range b.influx.Query(t, "metrics", "SELECT sensor, celsius FROM temperature") {
			for _, row := range series.Values {
				got = append(got, fmt.Sprintf("%v %v", row[1], row[2]))
			}
		}
		return len(got) >= len(want)
	})
	require.ElementsMatch(t, want, got)
}

// Compose reads the file, and its pipelines, handle and SQL then run without containers.
func TestComposeCarriesMySQLToInfluxDB(t *testing.T) {
	t.Parallel()
	var project struct {
		Services map[string]struct {
			Environment map[string]string
			Volumes     []struct{ Source, Target string }
		}
	}
	resolved := shell{dir: root}.run(t, tool(t, "validators", "docker-compose"), "-f", "deploy/compose/compose.yaml", "config", "--format", "json")
	require.NoError(t, json.Unmarshal([]byte(resolved), &project))
	mounted := func(service, target string) string {
		volumes := project.Services[service].Volumes
		at := slices.IndexFunc(volumes, func(v struct{ Source, Target string }) bool { return v.Target == target })
		require.GreaterOrEqual(t, at, 0, "%s does not mount %s", service, target)
		return volumes[at].Source
	}
	require.NotEmpty(t, mounted("capture", "/data"))

	mysql := testserver.StartMySQL(t, testserver.MySQL84)
	mysql.Exec(t, "", "DROP USER "+testserver.ReaderUser) // the script makes its own
	script := strings.TrimSuffix(read(t, mounted("mysql", "/docker-entrypoint-initdb.d/plant.sql")), ";\n")
	mysql.Exec(t, "", strings.Split(script, ";\n")...)
	b := startBackends(t, mounted("handle", "/handle.py"), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(3))
	run := func(service string) *testbinary.Process {
		return start(t, read(t, mounted(service, "/etc/sluice/config.yaml")), project.Services[service].Environment, append(b.hosts, "mysql:3306", mysql.Addr)...)
	}

	store := run("store") // first, so that its topic does not exist yet
	capture := run("capture")
	b.awaitReadings(t, store, "boiler 81.5", "cellar 11")
	mysql.Exec(t, "plant", "INSERT INTO readings (sensor, celsius) VALUES ('roof', -3.5)")
	b.awaitReadings(t, store, "boiler 81.5", "cellar 11", "roof -3.5")
	capture.Stop()
	store.Stop()
}
