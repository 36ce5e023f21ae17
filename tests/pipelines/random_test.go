package pipelines_test

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

var pipelineCount = flag.Int("pipelines", 48, "how many random pipelines to run")

// The name of each subtest is its seed.
func TestRandomPipelines(t *testing.T) {
	t.Parallel()
	histories := make([]*history, 4)
	for i := range histories {
		histories[i] = newHistory(t).write(t, uint64(i), 44, 4)
		require.NotEmpty(t, histories[i].poison)
	}
	cache := testserver.StartRedis(t)
	for seed := range *pipelineCount {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			newTrial(t, seed, histories[seed%len(histories)], cache).run()
		})
	}
}

// trial is one random pipeline.
type trial struct {
	*generator
	*testbinary.Pipeline
	t               *testing.T
	history         *history
	redis           *redis.Client
	process         *testbinary.Process
	config, address string
	hasLanes        bool
}

func newTrial(t *testing.T, seed int, h *history, cache *testserver.Redis) *trial {
	luck := rand.New(rand.NewPCG(uint64(seed), 1))
	flaky := startServer(t, func(path, body string) (int, bool) {
		status, isTaken := refusePoison(http.StatusUnprocessableEntity)(path, body)
		if luck.IntN(25) == 0 { // the answer may be lost after the write, or before
			return []int{408, 429, 500, 503}[luck.IntN(4)], isTaken && luck.IntN(2) == 0
		}
		return status, isTaken
	})
	// The names, and so the keys in Redis, are of this seed alone.
	g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 2)), server: flaky, redisURL: cache.URL(), names: seed * 1000, resources: map[string][]string{}}
	return &trial{generator: g, Pipeline: pipeline(t, ""), t: t, history: h, redis: cache.Client}
}

func (r *trial) run() {
	hasTwo := r.oneIn(6)
	stopsAtPoison, want, fields := !hasTwo && r.oneIn(5), r.history.good(), deadLetters
	if stopsAtPoison {
		want, fields = want[:slices.IndexFunc(r.history.changes, func(c change) bool { return r.history.poison[c] })], ""
	}
	// At a stop, other lanes may be anywhere past it.
	r.hasLanes = !stopsAtPoison && r.oneIn(3)
	if r.hasLanes {
		fields += ", lanes: 4"
	}
	r.start(r.streams("{"+r.history.source("stop_at_end: true, "+fields)+"}", hasTwo))
	switch {
	case r.isRefused:
		r.process.FailsWith("allow_unsafe")
		require.Zero(r.t, r.server.count(), r.config)
		want = nil
	case stopsAtPoison:
		r.process.FailsWith("was rejected")
	case hasTwo: // the process outlives its streams
		r.process.Await("the end", func() bool { return strings.Contains(get(r.address, "/status"), `"finished"`) })
		r.process.Stop()
	default:
		r.process.Await("the end", r.process.Exited)
		r.process.Succeeds()
	}
	if !r.isRefused && !stopsAtPoison {
		require.Equal(r.t, r.history.poison, lettered(r.Pipeline), "dead letters")
	}
	for _, s := range r.sinks {
		r.compare(s, want)
	}
}

func (r *trial) start(streams []string) {
	r.config = strings.Join(streams, "---\n") + r.resourceSections()
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Log(r.config)
		}
	})
	for _, s := range r.sinks {
		if s.kind == "cache" {
			require.NoError(r.t, os.Mkdir(filepath.Join(r.Dir, s.name), 0o750))
		}
	}
	if len(streams) == 1 {
		r.Configure("%s", r.config)
		r.process = r.Start()
		return
	}
	r.WriteFile("resources.yaml", cmp.Or(r.resourceSections(), "{}"))
	r.WriteFile("streams/first.yaml", streams[0])
	r.WriteFile("streams/second.yaml", streams[1])
	r.process, r.address = startStreams(r.t, r.Pipeline, "-r", "resources.yaml")
}

// read returns the changes that a sink got, or for a keyed one the last of each row.
func (r *trial) read(s sink) (changes []change) {
	switch s.kind {
	case "http":
		return parseChanges(r.server.lines("/" + s.name))
	case "file":
		return parseChanges(linesOf(r.Pipeline, s.name))
	case "stdout":
		return parseChanges(r.process.Lines())
	case "cache":
		files, _ := filepath.Glob(filepath.Join(r.Dir, s.name, "*"))
		for _, file := range files {
			text, _ := os.ReadFile(file)
			changes = append(changes, parseChange(string(text)))
		}
		return changes
	}
	for _, key := range r.redis.Keys(r.t.Context(), s.name+":*").Val() {
		row := gjson.Parse(r.redis.Get(r.t.Context(), key).Val())
		changes = append(changes, change{id: row.Get("id").Int(), n: row.Get("n").Int()})
	}
	return changes
}

func (r *trial) compare(s sink, want []change) {
	got := r.read(s)
	require.False(r.t, slices.ContainsFunc(got, func(c change) bool { return r.history.poison[c] }), "a failed message is in %v", s)
	if s.kind != "cache" && s.kind != "redis" {
		if r.hasLanes {
			want, got = byRow(want), byRow(got)
		}
		requireDelivered(r.t, want, got, s)
		return
	}
	rows := lastOfEachRow(want)
	maps.DeleteFunc(rows, func(_ int64, c change) bool { return c.isDelete && s.kind == "redis" })
	require.Equal(r.t, rows, lastOfEachRow(got), s)
}

// byRow keeps the order of each row's changes.
func byRow(changes []change) []change {
	return slices.SortedStableFunc(slices.Values(changes), func(a, b change) int { return cmp.Compare(a.id, b.id) })
}

// A newer Benthos may bring components that nobody has judged.
func TestTheGeneratorUsesEveryStockComponent(t *testing.T) {
	t.Parallel()
	var configs strings.Builder
	idle := startServer(t, takeAll)
	for seed := range uint64(3000) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 2)), server: idle, resources: map[string][]string{}}
		configs.WriteString(strings.Join(g.streams("{source: {}}", seed%2 == 0), "") + g.resourceSections())
	}
	ownWithServers := []string{"http_handle", "change_format", "sluice_guard", "kafka_producer", "line_protocol", "search_writer", "sql_writer"}
	look := func(name string, _ *service.ConfigView) {
		isUsed := strings.Contains(configs.String(), "{"+name+":") || strings.Contains(configs.String(), " "+name+":")
		require.True(t, isUsed || slices.Contains(ownWithServers, name), name)
	}
	service.GlobalEnvironment().WalkProcessors(look)
	service.GlobalEnvironment().WalkOutputs(look)
}
