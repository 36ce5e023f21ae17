package testserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// InfluxDB is a running influxd 1.x. It keeps its data when it is started again.
type InfluxDB struct {
	Process
	URL string
}

// StartInfluxDB starts a server; each setting is a line of its [http] section.
func StartInfluxDB(tb testing.TB, httpSettings ...string) *InfluxDB {
	tb.Helper()
	return StartInfluxDBWith(tb, "http", httpSettings...)
}

// StartInfluxDBWith starts a server with more lines in its section data or http.
func StartInfluxDBWith(tb testing.TB, section string, settings ...string) *InfluxDB {
	tb.Helper()
	program, dir, address := Program(tb, "influxd"), tb.TempDir(), fmt.Sprint("127.0.0.1:", FreePort(tb))
	config := fmt.Sprintf(`reporting-disabled = true
reporting-enabled = false
bind-address = "127.0.0.1:0"
[meta]
dir = "%[1]s/meta"
[data]
dir = "%[1]s/data"
wal-dir = "%[1]s/wal"
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = %[2]q
log-enabled = false
`, dir, address)
	heading := "[" + section + "]\n"
	config = strings.Replace(config, heading, heading+strings.Join(settings, "\n")+"\n", 1)
	path := filepath.Join(dir, "influxdb.conf")
	require.NoError(tb, os.WriteFile(path, []byte(config), 0o600))
	s := &InfluxDB{URL: "http://" + address}
	s.Process = Process{Path: program, Args: []string{"run", "-config", path}, LogPath: filepath.Join(dir, "log"), Probe: probe(s.URL + "/ping")}
	tb.Cleanup(s.Kill)
	s.Start(tb)
	return s
}

// Series is one series of an InfluxQL result. Numbers are json.Number.
type Series struct {
	Name    string
	Tags    map[string]string
	Columns []string
	Values  [][]any
}

// Query runs one InfluxQL statement. Times are in nanoseconds.
func (s *InfluxDB) Query(tb testing.TB, database, statement string) []Series {
	tb.Helper()
	body, err := fetch(s.URL+"/query", url.Values{"db": {database}, "q": {statement}, "epoch": {"ns"}})
	require.NoError(tb, err)
	var reply struct {
		Results []struct {
			Series []Series
			Error  string
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	require.NoError(tb, decoder.Decode(&reply))
	require.Empty(tb, reply.Results[0].Error)
	return reply.Results[0].Series
}

// VictoriaMetrics is a running single-node server, with a retention of a month.
type VictoriaMetrics struct {
	Process
	URL string
}

// StartVictoriaMetrics starts a server with the given flags besides its own.
func StartVictoriaMetrics(tb testing.TB, flags ...string) *VictoriaMetrics {
	tb.Helper()
	program, dir, address := Program(tb, "victoria-metrics"), tb.TempDir(), fmt.Sprint("127.0.0.1:", FreePort(tb))
	s := &VictoriaMetrics{URL: "http://" + address}
	own := []string{"-httpListenAddr", address, "-storageDataPath", filepath.Join(dir, "data"), "-memory.allowedBytes", "128MB"}
	s.Process = Process{Path: program, Args: append(own, flags...), LogPath: filepath.Join(dir, "log"), Probe: probe(s.URL + "/health")}
	tb.Cleanup(s.Kill)
	s.Start(tb)
	return s
}

// Samples are one series of VictoriaMetrics. Times are in milliseconds.
type Samples struct {
	Metric     map[string]string
	Values     []float64
	Timestamps []int64
}

// Export returns the series that match a selector. The server takes a write in
// after it has answered, so poll for what should be there.
func (s *VictoriaMetrics) Export(tb testing.TB, selector string) (all []Samples) {
	tb.Helper()
	_, err := fetch(s.URL+"/internal/force_flush", nil)
	require.NoError(tb, err)
	body, err := fetch(s.URL+"/api/v1/export", url.Values{"match[]": {selector}, "end": {"4000000000"}})
	require.NoError(tb, err)
	for decoder := json.NewDecoder(bytes.NewReader(body)); decoder.More(); {
		var samples Samples
		require.NoError(tb, decoder.Decode(&samples))
		all = append(all, samples)
	}
	return all
}

func probe(address string) func() error {
	return func() error {
		reply, err := http.Get(address)
		if err != nil {
			return err
		}
		return reply.Body.Close()
	}
}

func fetch(address string, form url.Values) ([]byte, error) {
	reply, err := http.PostForm(address, form)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", reply.Status, body)
	}
	return body, err
}
