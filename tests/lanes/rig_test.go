// Package lanes_test runs each input with `lanes`, into stock outputs and handlers.
package lanes_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const envSubscriberURL = "SUBSCRIBER_URL"

func TestMain(m *testing.M) {
	sluice.RegisterSubscriber("post_event", func(_ context.Context, event sluice.Event) error {
		reply, err := http.Post(os.Getenv(envSubscriberURL), "application/json", strings.NewReader(string(event.Fields)))
		if err != nil {
			return err
		}
		return reply.Body.Close()
	})
	testbench.Peers{}.Serve()
	defer testserver.StopShared()
	m.Run()
}

// step is one change, which n tells from all others.
type step struct {
	id, n int
	// movedFrom is the id that the row had before, or 0.
	movedFrom int
	// isStatement makes it a TRUNCATE or, for an odd n, an ALTER TABLE.
	isStatement bool
}

func (s step) isBarrier() bool { return s.isStatement || s.movedFrom != 0 }

func (s step) sql() string {
	if s.n%2 == 1 {
		return fmt.Sprintf("ALTER TABLE t COMMENT 'step %d'", s.n)
	}
	return fmt.Sprintf("TRUNCATE TABLE t /* step %d */", s.n)
}

// newSteps changes so many rows over and over, with a barrier once in barrierOneIn, if that is not 0.
func newSteps(count, rows, barrierOneIn int) (steps []step) {
	random := rand.New(rand.NewPCG(uint64(count), 0))
	for n := 1; n <= count; n++ {
		s := step{id: 1 + random.IntN(rows), n: n}
		switch {
		case barrierOneIn == 0 || n%barrierOneIn != 0:
		case n/barrierOneIn%3 == 0:
			s.id, s.movedFrom = rows+n, steps[n-2].id
		default:
			s.id, s.isStatement = 0, true
		}
		steps = append(steps, s)
	}
	return steps
}

// stepOf is 0 for a CREATE TABLE, and for the delete that a change of key begins with.
func stepOf(body string) (n int) {
	if _, comment, isStatement := strings.Cut(gjson.Get(body, "sql").Str, "step "); isStatement {
		_, _ = fmt.Sscan(strings.TrimSuffix(comment, "'"), &n)
		return n
	}
	return int(gjson.Get(body, "after.n").Int())
}

// receiver is an HTTP server that takes its time, and fails one request in failsOneIn.
type receiver struct {
	*httptest.Server
	mu sync.Mutex // guards all below
	// taken are the steps, in the order in which they took effect.
	taken                    []int
	requests, open, mostOpen int
	connections              int
}

func startReceiver(tb testing.TB, delay func() time.Duration, failsOneIn int) *receiver {
	r := &receiver{}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.locked(func() { r.open, r.mostOpen = r.open+1, max(r.mostOpen, r.open+1) })
		time.Sleep(delay())
		r.locked(func() {
			r.open, r.requests = r.open-1, r.requests+1
			if failsOneIn > 0 && r.requests%failsOneIn == 0 {
				w.WriteHeader(http.StatusServiceUnavailable)
			} else if n := stepOf(string(body)); n > 0 {
				r.taken = append(r.taken, n)
			}
		})
	}))
	r.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			r.locked(func() { r.connections++ })
		}
	}
	r.Start()
	tb.Cleanup(r.Close)
	return r
}

func (r *receiver) locked(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	work()
}

func (r *receiver) firsts() (firsts []int) {
	seen := map[int]bool{}
	r.locked(func() {
		for _, n := range r.taken {
			if !seen[n] {
				firsts, seen[n] = append(firsts, n), true
			}
		}
	})
	return firsts
}

// requireInOrder allows repeats. No step may come before an earlier one of its row has,
// nor on the wrong side of a barrier, and each row must end on its newest.
func (r *receiver) requireInOrder(tb testing.TB, steps []step) {
	tb.Helper()
	firsts := r.firsts()
	require.Len(tb, firsts, len(steps))
	newest, highest := map[int]int{}, 0
	for at, n := range firsts {
		s := steps[n-1]
		require.Greater(tb, n, newest[s.id], "the order of row %d", s.id)
		require.True(tb, !s.isBarrier() || at == n-1 && highest < n, "barrier %d came in place %d, after step %d", n, at+1, highest)
		newest[s.id], highest = n, max(highest, n)
	}
	last := map[int]int{}
	r.locked(func() {
		for _, n := range slices.Clone(r.taken) {
			last[steps[n-1].id] = n
		}
	})
	require.Equal(tb, newest, last)
}
