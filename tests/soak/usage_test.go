package soak_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"

	"github.com/stretchr/testify/require"
)

// usage is what a process holds on to.
type usage struct{ goroutines, files, heapMB, residentMB float64 }

func (u usage) String() string {
	return fmt.Sprintf("%.0f goroutines, %.0f files, %.1f MB of live heap, %.0f MB resident", u.goroutines, u.files, u.heapMB, u.residentMB)
}

// isNear allows for idle connections, and for buffers that have grown to fit the
// largest transaction.
func (u usage) isNear(before usage) bool {
	return u.goroutines <= before.goroutines+6 && u.files <= before.files+6 && u.heapMB <= before.heapMB+12
}

func (r *rig) isListening() bool {
	conn, err := net.Dial("tcp", r.httpAddress)
	return err == nil && conn.Close() == nil
}

func (r *rig) get(path string) string {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, "http://"+r.httpAddress+path, nil)
	require.NoError(r.t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	require.Equal(r.t, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

func (r *rig) usage() usage {
	if r.sink.hangUp != nil {
		r.sink.hangUp()
	}
	for range 2 { // the second collection empties the pools
		r.get("/debug/pprof/heap?gc=1")
	}
	metrics := r.get("/metrics")
	value := func(name string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindStringSubmatch(metrics)
		require.NotNil(r.t, match, "there is no metric %s", name)
		number, err := strconv.ParseFloat(match[1], 64)
		require.NoError(r.t, err)
		return number
	}
	return usage{value("go_goroutines"), value("process_open_fds"), value("go_memstats_heap_alloc_bytes") / 1e6, value("process_resident_memory_bytes") / 1e6}
}

// requireNoGrowth waits, since a connection that was given up takes a while to go.
func (r *rig) requireNoGrowth(before usage) {
	var after usage
	defer func() {
		r.t.Logf("Before the faults: %v. After: %v", before, after)
		if !after.isNear(before) && !r.process.Exited() {
			r.t.Log(r.get("/debug/pprof/goroutine?debug=1"))
		}
	}()
	r.await("goroutines, files and heap go back down", func() bool {
		after = r.usage()
		return after.isNear(before)
	})
}
