package sinks

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

// holder is a proxy that can time a request out and still deliver it later.
type holder struct {
	*httptest.Server
	target            string
	holding, refusing atomic.Bool
	held              chan []byte
}

func startHolder(t *testing.T, target string) *holder {
	address, err := url.Parse(target)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(address)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	h := &holder{target: target, held: make(chan []byte, 1)}
	h.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case h.refusing.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/_bulk" && h.holding.CompareAndSwap(true, false):
			body, _ := io.ReadAll(r.Body)
			h.held <- body
			w.WriteHeader(http.StatusGatewayTimeout)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(h.Close)
	return h
}

// holdNext keeps the bulk request that cause leads to. deliver sends it on, and
// requires the index to refuse all of it.
func (h *holder) holdNext(t *testing.T, process *testbinary.Process, cause func()) (deliver func()) {
	h.holding.Store(true)
	cause()
	process.Await("a request to hold", func() bool { return len(h.held) > 0 })
	body := <-h.held
	return func() {
		response, err := http.Post(h.target+"/_bulk", "application/x-ndjson", bytes.NewReader(body))
		require.NoError(t, err)
		defer response.Body.Close()
		reply, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Equal(t, "[409,409,409]", gjson.GetBytes(reply, "items.#.*.status").Raw, "%s", reply)
	}
}
