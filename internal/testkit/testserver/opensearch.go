package testserver

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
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

var indexIDs atomic.Int32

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
