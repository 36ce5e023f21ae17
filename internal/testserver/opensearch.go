package testserver

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// OpenSearch is a running node.
type OpenSearch struct {
	Process
	Addr string

	dir string
}

var (
	sharedSearch struct {
		sync.Mutex
		server *OpenSearch
	}
	indexIDs atomic.Int32
)

// SharedOpenSearch returns a node that the package's tests share, each with
// indexes of its own. It is tuned to start quickly, not to run fast. The
// package's TestMain must call StopSharedOpenSearch.
func SharedOpenSearch(tb testing.TB) *OpenSearch {
	tb.Helper()
	sharedSearch.Lock()
	defer sharedSearch.Unlock()
	if sharedSearch.server == nil {
		sharedSearch.server = startOpenSearch(tb, "-Xms512m", "-Xmx512m", "-XX:TieredStopAtLevel=1",
			"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote")
	}
	return sharedSearch.server
}

// StopSharedOpenSearch removes the node that SharedOpenSearch started.
func StopSharedOpenSearch() {
	if sharedSearch.server != nil {
		sharedSearch.server.remove()
	}
}

// StartOpenSearch starts a node of a benchmark's own, with the full compiler.
func StartOpenSearch(tb testing.TB) *OpenSearch {
	tb.Helper()
	server := startOpenSearch(tb, "-Xms3g", "-Xmx3g")
	tb.Cleanup(server.remove)
	return server
}

func startOpenSearch(tb testing.TB, javaFlags ...string) *OpenSearch {
	tb.Helper()
	installed := filepath.Join(InstallDir(), "opensearch", "libexec", "opensearch")
	Program(tb, filepath.Join(installed, "bin", "opensearch"))
	// It fails on the newer Java that conda installs beside it.
	javaHome := os.Getenv("OPENSEARCH_JAVA_HOME")
	if javaHome == "" {
		javaHome = "/usr/lib/jvm/java-17-openjdk-" + runtime.GOARCH
	}
	java := Program(tb, filepath.Join(javaHome, "bin", "java"))

	home, port := newOpenSearchHome(tb, installed), FreePort(tb)
	command := append(append([]string{java}, javaFlags...),
		"-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dfile.encoding=UTF-8", "-Dlog4j2.disable.jmx=true", "-Djava.locale.providers=SPI,COMPAT",
		"-Djava.io.tmpdir="+filepath.Join(home, "tmp"), "-Dopensearch.path.home="+home, "-Dopensearch.path.conf="+filepath.Join(home, "config"),
		"-Dopensearch.distribution.type=tar", "-cp", filepath.Join(home, "lib", "*"), "org.opensearch.bootstrap.OpenSearch",
		"-Enetwork.host=127.0.0.1", fmt.Sprintf("-Ehttp.port=%d", port), "-Etransport.port=0",
		"-Ediscovery.type=single-node", "-Ecluster.routing.allocation.disk.threshold_enabled=false")
	if os.Geteuid() == 0 { // it refuses to run as root
		command = append([]string{Program(tb, "setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL"}, command...)
	}
	server := &OpenSearch{Addr: fmt.Sprintf("127.0.0.1:%d", port), dir: home}
	server.Process = Process{
		Path: "env", Args: append([]string{"--chdir=" + home}, command...), LogPath: filepath.Join(home, "log"),
		Probe: func() error {
			_, err := server.request(http.MethodGet, "/_cluster/health?wait_for_status=green", "")
			return err
		},
	}
	server.Start(tb)
	return server
}

// newOpenSearchHome copies what a node needs to where any user can read it.
// Leaving out all modules but the HTTP server shortens the start.
func newOpenSearchHome(tb testing.TB, installed string) string {
	tb.Helper()
	home, err := os.MkdirTemp("", "sluice-search")
	require.NoError(tb, err)
	for _, dir := range []string{"lib", "modules/transport-netty4"} {
		require.NoError(tb, os.CopyFS(filepath.Join(home, dir), os.DirFS(filepath.Join(installed, dir))))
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

func (s *OpenSearch) remove() {
	s.Kill()
	_ = os.RemoveAll(s.dir)
}

// URL is the node's address as a config takes it.
func (s *OpenSearch) URL() string { return "http://" + s.Addr }

// CPUSeconds is the processor time that the node has used. It needs Linux's /proc.
func (s *OpenSearch) CPUSeconds() float64 {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.cmd.Process.Pid))
	var user, system float64 // in hundredths
	if values := strings.Fields(string(stat)); len(values) > 14 {
		_, _ = fmt.Sscan(values[13]+" "+values[14], &user, &system)
	}
	return (user + system) / 100
}

// NewIndexName returns a name that no other starts with. It creates nothing.
func (s *OpenSearch) NewIndexName() string { return fmt.Sprintf("index%04d", indexIDs.Add(1)) }

func (s *OpenSearch) request(method, path, body string) (string, error) {
	request, err := http.NewRequest(method, s.URL()+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return string(reply), err
}

// Do makes a request that must succeed.
func (s *OpenSearch) Do(tb testing.TB, method, path, body string) gjson.Result {
	tb.Helper()
	reply, err := s.request(method, path, body)
	require.NoError(tb, err)
	return gjson.Parse(reply)
}

// Documents returns the source of each document by its id, as of now. An index
// that is missing or still being created has none.
func (s *OpenSearch) Documents(tb testing.TB, index string) map[string]string {
	tb.Helper()
	documents := map[string]string{}
	if !s.Do(tb, http.MethodPost, "/"+index+"/_refresh?ignore_unavailable=true", "").Get("_shards.successful").Bool() {
		return documents
	}
	page := s.Do(tb, http.MethodPost, "/"+index+"/_search?scroll=1m", `{"size":10000,"sort":["_doc"]}`)
	for hits := page.Get("hits.hits").Array(); len(hits) > 0; hits = page.Get("hits.hits").Array() {
		for _, hit := range hits {
			documents[hit.Get("_id").Str] = hit.Get("_source").Raw
		}
		page = s.Do(tb, http.MethodPost, "/_search/scroll", `{"scroll":"1m","scroll_id":`+page.Get("_scroll_id").Raw+`}`)
	}
	_, _ = s.request(http.MethodDelete, "/_search/scroll", `{"scroll_id":`+page.Get("_scroll_id").Raw+`}`)
	return documents
}
