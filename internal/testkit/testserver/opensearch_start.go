package testserver

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// SearchRelease is a release of OpenSearch, by the folder that it is installed in.
type SearchRelease string

// The releases that scripts/install-servers installs.
const (
	OpenSearch2 SearchRelease = "opensearch"
	OpenSearch3 SearchRelease = "opensearch-3"
)

// SearchCluster is a kind of cluster.
type SearchCluster struct {
	Release SearchRelease
	Nodes   int
}

func (c SearchCluster) String() string { return fmt.Sprintf("%s-nodes-%d", c.Release, c.Nodes) }

type sharedCluster struct {
	sync.Mutex
	nodes []*OpenSearch
}

var sharedClusters sync.Map // SearchCluster to *sharedCluster

// SharedOpenSearch returns the one node of a SharedSearchCluster.
func SharedOpenSearch(tb testing.TB) *OpenSearch {
	tb.Helper()
	return SharedSearchCluster(tb, SearchCluster{OpenSearch2, 1})[0]
}

// SharedSearchCluster returns nodes that the package's tests share, each with
// indexes of its own. The first is the cluster manager. They are tuned to start
// quickly, not to run fast. The package's TestMain must call StopSharedOpenSearch.
func SharedSearchCluster(tb testing.TB, kind SearchCluster) []*OpenSearch {
	tb.Helper()
	found, _ := sharedClusters.LoadOrStore(kind, &sharedCluster{})
	shared := found.(*sharedCluster)
	shared.Lock()
	defer shared.Unlock()
	if shared.nodes == nil {
		shared.nodes = kind.start(tb, "-Xms384m", "-Xmx384m", "-XX:TieredStopAtLevel=1",
			"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
	}
	return shared.nodes
}

// StopSharedOpenSearch removes the shared nodes.
func StopSharedOpenSearch() {
	for _, shared := range sharedClusters.Range {
		for _, node := range shared.(*sharedCluster).nodes {
			node.remove()
		}
	}
}

// StartOpenSearch starts a node of a benchmark's own, with the full compiler.
func StartOpenSearch(tb testing.TB) *OpenSearch {
	tb.Helper()
	server := SearchCluster{OpenSearch2, 1}.start(tb, "-Xms3g", "-Xmx3g")[0]
	tb.Cleanup(server.remove)
	return server
}

func (c SearchCluster) start(tb testing.TB, javaFlags ...string) []*OpenSearch {
	tb.Helper()
	nodes, managerPort := make([]*OpenSearch, c.Nodes), FreePort(tb)
	for n := range nodes {
		settings := []string{fmt.Sprintf("node.name=node%d", n), fmt.Sprintf("transport.port=%d", managerPort)}
		if n > 0 {
			settings = []string{settings[0], fmt.Sprintf("transport.port=%d", FreePort(tb)), "node.roles=data,ingest"}
		}
		// Without seed hosts, a node would look for others on the usual ports.
		settings = append(settings, fmt.Sprintf("discovery.seed_hosts=127.0.0.1:%d", managerPort),
			"cluster.initial_cluster_manager_nodes=node0", fmt.Sprintf("cluster.name=sluice-%d", managerPort))
		nodes[n] = c.Release.newNode(tb, javaFlags, settings)
	}
	// The nodes start side by side, and only the last is waited for.
	for _, node := range nodes {
		node.Probe = func() error { return nil }
	}
	last := nodes[len(nodes)-1]
	last.Probe = func() error {
		for _, node := range nodes {
			if _, err := node.request(http.MethodGet, fmt.Sprintf("/_cluster/health?wait_for_nodes=%d&timeout=1s", c.Nodes), ""); err != nil {
				return err
			}
		}
		return nil
	}
	for _, node := range nodes {
		node.Start(tb)
	}
	return nodes
}

// java returns the command that runs the release's JVM.
func (r SearchRelease) java(tb testing.TB, home string) []string {
	tb.Helper()
	if r == OpenSearch2 {
		// It fails on the newer Java that conda installs beside it.
		javaHome := os.Getenv("OPENSEARCH_JAVA_HOME")
		if javaHome == "" {
			javaHome = "/usr/lib/jvm/java-17-openjdk-" + runtime.GOARCH
		}
		return []string{Program(tb, filepath.Join(javaHome, "bin", "java")), "-Djava.locale.providers=SPI,COMPAT"}
	}
	prefix := filepath.Join(InstallDir(), string(r))
	copyInto(tb, home, filepath.Join(prefix, "libexec", "opensearch", "agent"), filepath.Join(prefix, "lib", "jvm"),
		filepath.Join(prefix, "lib", "libstdc++.so.6"), filepath.Join(prefix, "lib", "libgcc_s.so.1"), filepath.Join(prefix, "lib", "libz.so.1"))
	return []string{filepath.Join(home, "jvm", "bin", "java"), "-javaagent:" + filepath.Join(home, "agent", "opensearch-agent.jar")}
}

func (r SearchRelease) newNode(tb testing.TB, javaFlags, settings []string) *OpenSearch {
	tb.Helper()
	installed := filepath.Join(InstallDir(), string(r), "libexec", "opensearch")
	Program(tb, filepath.Join(installed, "bin", "opensearch"))
	home, port := newOpenSearchHome(tb, installed), FreePort(tb)
	command := slices.Concat(r.java(tb, home), javaFlags, []string{
		"-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8", "-Dlog4j2.disable.jmx=true",
		"-Djava.io.tmpdir=" + filepath.Join(home, "tmp"), "-Dopensearch.path.home=" + home, "-Dopensearch.path.conf=" + filepath.Join(home, "config"),
		"-Dopensearch.distribution.type=tar", "-cp", filepath.Join(home, "lib", "*"), "org.opensearch.bootstrap.OpenSearch",
		"-Enetwork.host=127.0.0.1", fmt.Sprintf("-Ehttp.port=%d", port), "-Ecluster.routing.allocation.disk.threshold_enabled=false",
	})
	for _, setting := range settings {
		command = append(command, "-E"+setting)
	}
	if os.Geteuid() == 0 { // it refuses to run as root
		command = append([]string{Program(tb, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL"}, command...)
	}
	return &OpenSearch{
		Addr: fmt.Sprintf("127.0.0.1:%d", port), dir: home,
		Process: Process{Path: "env", Args: append([]string{"--chdir=" + home}, command...), LogPath: filepath.Join(home, "log")},
	}
}

// newOpenSearchHome copies what a node needs to where any user can read it.
// Leaving out all modules but the HTTP server and the ingest processors shortens the start.
func newOpenSearchHome(tb testing.TB, installed string) string {
	tb.Helper()
	home, err := os.MkdirTemp("", "sluice-search")
	require.NoError(tb, err)
	copyInto(tb, home, filepath.Join(installed, "lib"))
	for _, module := range []string{"transport-netty4", "ingest-common", "lang-painless"} {
		copyInto(tb, filepath.Join(home, "modules"), filepath.Join(installed, "modules", module))
	}
	require.NoError(tb, os.Chmod(home, 0o755))
	for _, dir := range []string{"bin", "config", "data", "logs", "plugins", "extensions", "tmp"} {
		require.NoError(tb, os.Mkdir(filepath.Join(home, dir), 0o755))
		if os.Geteuid() == 0 {
			require.NoError(tb, os.Chown(filepath.Join(home, dir), 65534, 65534))
		}
	}
	const logging = "appender.out.type=Console\nappender.out.name=out\nrootLogger.level=warn\nrootLogger.appenderRef.out.ref=out\n"
	require.NoError(tb, os.WriteFile(filepath.Join(home, "config", "log4j2.properties"), []byte(logging), 0o644))
	return home
}

// copyInto makes hard links where it can, which take no time.
func copyInto(tb testing.TB, dir string, paths ...string) {
	tb.Helper()
	require.NoError(tb, os.MkdirAll(dir, 0o755))
	args := slices.Concat([]string{"-RL", "--remove-destination"}, paths, []string{dir})
	if exec.Command("cp", append([]string{"--link"}, args...)...).Run() != nil {
		output, err := exec.Command("cp", args...).CombinedOutput()
		require.NoError(tb, err, string(output))
	}
}

func (s *OpenSearch) remove() {
	s.Kill()
	_ = os.RemoveAll(s.dir)
}
