package soak_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const redisPrefix = "order:"

// redisSink lets a killed process's writes through, since the fence has to refuse those that are late.
func redisSink(t *testing.T, c *checker, _ *rand.Rand) sink {
	server := testserver.StartRedis(t, "appendonly no")
	monitor(t, server.Addr, c)
	p := startProxy(t, testserver.StartDistantProxy(t, server.Addr, distance))
	return sink{
		isOwn: true, proxies: []proxy{p},
		output: func() string {
			return fmt.Sprintf("redis_writer: {url: 'redis://%s', mode: set, key: '%s${! this.key.id }'}", p.Addr, redisPrefix)
		},
		faults: func(r *rig) []fault { return []fault{{"full Redis", func() func() { return r.fillRedis(server) }}} },
		rows: func() map[int]*row {
			rows := map[int]*row{}
			for _, key := range server.Client.Keys(t.Context(), redisPrefix+"*").Val() {
				id, _ := redisID(key)
				rows[id] = parseRow(server.Client.Get(t.Context(), key).Val())
			}
			return rows
		},
	}
}

func redisID(key string) (id int, isRow bool) {
	text, isRow := strings.CutPrefix(key, redisPrefix)
	id, _ = strconv.Atoi(text)
	return id, isRow
}

// fillRedis has the server refuse some commands and take others, such as a delete. A batch
// can then be written though the one before it has failed.
func (r *rig) fillRedis(server *testserver.Redis) func() {
	limit := func(bytes string) {
		require.NoError(r.t, server.Client.ConfigSet(r.t.Context(), "maxmemory", bytes).Err())
	}
	refusals := func() string {
		return server.Client.InfoMap(r.t.Context(), "stats").Item("Stats", "total_error_replies")
	}
	before := refusals()
	r.checker.allowEarly(true)
	limit("1")
	r.await("Redis refuse a write", func() bool { return refusals() != before })
	return func() {
		limit("0")
		r.awaitDelivery()
		r.awaitCatchUp()
		r.checker.allowEarly(false)
	}
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// monitor follows the commands that the server carries out, those of scripts too.
func monitor(t *testing.T, address string, c *checker) {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = conn.Write([]byte("MONITOR\r\n"))
	require.NoError(t, err)
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, 1<<30)
	require.True(t, lines.Scan())
	go func() {
		for lines.Scan() {
			_, command, _ := strings.Cut(lines.Text(), "] ")
			name, arguments, _ := strings.Cut(command, " ")
			if name := strings.ToUpper(name); name == `"SET"` || name == `"MSET"` || name == `"DEL"` {
				c.receive(redisEvents(name == `"DEL"`, quoted.FindAllString(arguments, -1)))
			}
		}
	}()
}

func redisEvents(deletes bool, arguments []string) (events []event) {
	for i, argument := range arguments {
		switch id, isRow := redisID(strings.Trim(argument, `"`)); {
		case isRow && deletes:
			events = append(events, event{Op: unset, Before: &row{ID: id}})
		case isRow:
			value, _ := strconv.Unquote(arguments[i+1])
			events = append(events, event{Op: set, After: parseRow(value)})
		}
	}
	return events
}
