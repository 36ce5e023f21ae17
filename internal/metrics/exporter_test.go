package metrics

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOddMetricsDoNotSpoilAScrape(t *testing.T) {
	e := &exporter{}
	e.NewCounterCtor("seen", "a")("x").Incr(2)
	e.NewCounterCtor("seen", "a")("x").Incr(3)
	e.NewCounterCtor("seen", "a")("x").Incr(-1)
	e.NewCounterCtor("seen", "a")("\xff").Incr(1)
	e.NewCounterCtor("seen", "b", "c")("y", "z").Incr(1)
	e.NewGaugeCtor("depth")().Set(7)
	e.NewTimerCtor("took_ns")().Timing(200_000)

	reply := httptest.NewRecorder()
	e.HandlerFunc()(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, reply.Code)
	for _, line := range []string{`seen{a="x"} 5`, `seen{b="y",c="z"} 1`, `depth 7`, `took_ns_bucket{le="100000"} 0`, `took_ns_bucket{le="400000"} 1`} {
		require.Contains(t, reply.Body.String(), "\n"+line+"\n")
	}
}
