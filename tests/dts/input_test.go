package dts_test

import (
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testdts"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"aliyun_dts.yaml", "aliyun_dts_standby.yaml"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Configure("%s", testbinary.Example(t, name))
			r.Env = []string{"DTS_BROKER=" + r.dts.Addr, "DTS_PASSWORD=" + testdts.Password, "REDIS_URL=" + r.redis.URL()}
			r.dts.Append(row(7, 14))
			require.Equal(t, []string{
				`{"op":"insert","database":"shop","table":"orders","key":{"id":7},"before":null,"after":{"id":7},"ts_ms":1718000014000,"position":"1718000014:0:0"}`,
			}, r.Start().AwaitLines(1))
		})
	}
}

func TestWhatEmitsNothingMovesTheCheckpoint(t *testing.T) {
	r := newRig(t)
	metric := r.serveMetrics("exclude_tables: [shop.audit]", "stats_period: 20ms")
	audit := row(1, 4)
	audit.Object = "shop.audit"
	r.dts.Append(mark(testdts.Begin, 1), row(0, 1), mark(testdts.Commit, 2))
	process := r.Start()
	r.awaitStored(process, 2)
	r.dts.Append(mark(testdts.Heartbeat, 3))
	r.awaitStored(process, 3)
	r.dts.Append(audit, mark(testdts.Noop, 50))
	r.dts.AppendEntries(testdts.Entry{Seconds: epoch + 50}, testdts.Entry{Seconds: epoch + 50, Value: []byte{1}})
	process.Await("the last record's own offset", func() bool {
		offset, metadata := r.dts.Committed()
		return offset == 7 && metadata == "1718000004"
	})
	require.Equal(t, []int{0}, awaitID(t, process, 0))

	process.AwaitLog("outCounts=8 ")
	process.AwaitLog("DStoreRecordQueue=0 DefaultUserRecordQueue=0; source slow")
	process.Await("the metrics", func() bool {
		return metric("sluice_dts_in_records_total") == 8 && metric("sluice_dts_out_records_total") == 8 && metric("sluice_skipped_total") == 1 &&
			metric("sluice_dts_in_bytes_total") > 0 && metric("sluice_dts_in_bytes_total") == metric("sluice_dts_out_bytes_total")
	})
}

func TestAnUndecodableRecordIsARejectWithItsOffset(t *testing.T) {
	r := newRig(t, stopAtEnd)
	broken := row(9, 2).Encode()[:60]
	r.dts.Append(rows(0, 1, 1)...)
	r.dts.AppendEntries(testdts.Entry{Seconds: epoch + 2, Value: broken})
	r.dts.Append(row(2, 3))
	require.Equal(t, []int{0, 1}, idsOf(t, r.Start().FailsWith("offset 2 was rejected", "not a DTS Avro record").Lines()))
	require.Empty(t, r.Start().FailsWith("offset 2 was rejected").Lines())

	r.configure(stopAtEnd, "dead_letter: {file: {path: rejected.jsonl}}")
	require.Equal(t, []int{2}, idsOf(t, r.Start().Succeeds().Lines()))
	letter, err := os.ReadFile(filepath.Join(r.Dir, "rejected.jsonl"))
	require.NoError(t, err)
	require.Contains(t, string(letter), base64.StdEncoding.EncodeToString(broken))
}

func TestARowOfMoreThan16MB(t *testing.T) {
	r := newRig(t, stopAtEnd)
	large, text := row(1, 0), strings.Repeat("x", 17<<20)
	large.Fields, large.After = append(large.Fields, testdts.Field{Name: "text", Type: 253}), append(large.After, testdts.Text(text))
	r.dts.Append(row(0, 0), large, row(2, 0))
	lines := r.Start().Succeeds().Lines()
	require.Len(t, lines, 3)
	require.True(t, strings.Contains(lines[1], `"text":"`+text+`"}`))
}

func TestTheProtocolIsThatOfKafka011(t *testing.T) {
	r := newRig(t, subscribe, stopAtEnd)
	r.dts.Append(row(0, 0))
	r.dts.Fake.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		newest := map[kmsg.Key]int16{kmsg.Metadata: 4, kmsg.ListOffsets: 2, kmsg.Fetch: 5, kmsg.OffsetCommit: 3, kmsg.JoinGroup: 2}
		if version, known := newest[kmsg.Key(request.Key())]; known && request.GetVersion() != version {
			t.Errorf("%s went as version %d", kmsg.NameForKey(request.Key()), request.GetVersion())
		}
		return nil, nil, false
	})
	require.Len(t, r.Start().Succeeds().Lines(), 1)
}

func TestFourDiagnoses(t *testing.T) {
	t.Parallel()
	const broker, node, login, start = "the broker address", "the node that it advertises", "the user or password is wrong", "the start time"
	closed := func(t *testing.T) *net.TCPAddr {
		return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: testserver.FreePort(t)}
	}
	replace := func(r *rig, mode, old, with string) { r.Configure("%s", strings.Replace(r.config(mode), old, with, 1)) }
	for name, c := range map[string]struct {
		diagnosis string
		stops     bool
		arrange   func(r *rig, mode string)
	}{
		"broker":   {broker, false, func(r *rig, mode string) { replace(r, mode, r.dts.Addr, closed(r.t).String()) }},
		"node":     {node, false, func(r *rig, _ string) { r.dts.Switch(r.dts.NewDStoreAt(closed(r.t))) }},
		"password": {login, true, func(r *rig, mode string) { replace(r, mode, testdts.Password, testdts.Password+"x") }},
		"time":     {start, true, func(r *rig, mode string) { r.configure(mode, startFrom(-1)) }},
		"silent login": {login, true, func(r *rig, mode string) {
			silent, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(r.t, err)
			r.t.Cleanup(func() { _ = silent.Close() })
			replace(r, mode, r.dts.Addr, silent.Addr().String())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachMode(t, func(t *testing.T, mode string) {
				r := newRig(t, mode)
				r.dts.Append(row(0, 0))
				c.arrange(r, mode)
				process := r.Command("run", "--log.level", "trace", testbinary.ConfigFile)
				process.AwaitLog(c.diagnosis)
				if c.stops {
					process.FailsWith("fix: ")
				}
				for _, diagnosis := range []string{broker, node, login, start, testdts.Password} {
					require.Equal(t, diagnosis == c.diagnosis, strings.Contains(process.Log(), diagnosis), diagnosis)
				}
			})
		})
	}
}

func TestAStartDuringAnOutageWaits(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode)
		r.dts.Append(row(0, 0))
		r.dts.SetDown(true)
		process := r.Start()
		process.Await("three tries", func() bool { return strings.Count(process.Log(), "hung up before the login") >= 3 })
		r.dts.SetDown(false)
		require.Len(t, process.AwaitLines(1), 1)
		require.NotContains(t, process.Log(), "password is wrong")
	})
}

func TestARedisThatEvictsIsRefused(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.redis.Client.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
	r.dts.Append(row(0, 0))
	require.Empty(t, r.Start().FailsWith("allkeys-lru").Lines())
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Parallel()
	const good = `input: {aliyun_dts: {broker: "127.0.0.1:1", topic: t, sid: s, user: u, password: p, start_from: earliest}}`
	for _, c := range [][3]string{
		{"127.0.0.1:1", "127.0.0.1", "host:port"},
		{"sid: s", "sid: ../s", "copy it from the DTS console"},
		{"password: p", `password: ""`, "it is empty"},
		{"earliest", "latest", "it takes earliest or a time"},
		{"earliest", "earliest, fallback_charset: klingon", "fallback_charset: unknown character set"},
		{"earliest", "earliest, time_zones: {CST: China}", `"China" is no time zone`},
		{"earliest", "earliest, text_columns: [{tables: [a.b], columns: []}]", "text_columns, entry 1: columns: list the columns by name"},
		{"earliest", "earliest, logical_tables: [{name: orders, shards: [a.b]}]", "not one database.table"},
		{"earliest", "earliest, logical_tables: [{name: a.b, shards: []}]", "shards: it is empty"},
	} {
		testbinary.New(t, "%s", strings.Replace(good, c[0], c[1], 1)).Start().FailsWith(c[2])
	}
}

func (r *rig) checkpoint(command string, args ...string) *testbinary.Process {
	return r.Command(append([]string{"checkpoint", command, testbinary.ConfigFile}, args...)...)
}

func TestCheckpointShowAndSet(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode)
		r.dts.Append(rows(10, 19, 1)...)
		require.Contains(t, r.checkpoint("show").Succeeds().Stdout(), "nothing stored")
		process := r.Start()
		r.awaitStored(process, 19)
		shown := r.checkpoint("show", "--json").Succeeds().Stdout()
		require.Contains(t, shown, `"position":"1718000019 (2024-06-10T06:13:39Z)"`)
		require.Contains(t, shown, `"next_start":"offset 10, by`)
		r.checkpoint("set", "earliest").FailsWith("in use by a running pipeline")
		process.Stop()

		r.checkpoint("set", fmt.Sprint(epoch+9)).FailsWith(retained)
		require.Contains(t, r.checkpoint("set", "earliest", "--dry-run").Succeeds().Stdout(), "delivered again")
		require.Equal(t, everywhere(19), r.stored())

		r.writeFile("damaged")
		r.checkpoint("set", "2024-06-10T14:13:36+08:00").Succeeds()
		require.Equal(t, everywhere(16), r.stored())
		require.Equal(t, sequence(16, 19), awaitID(t, r.Start(), 19))

		r.dts.SetDown(true)
		require.Contains(t, r.checkpoint("show").Succeeds().Stdout(), "unknown: ")
	})
}

func TestMovingFromTheSDKAndBack(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode, stopAtEnd)
		r.dts.Append(rows(10, 19, 1)...)
		r.checkpoint("show", "--as", "dts").FailsWith("no store holds a position")
		r.store(held{11, 12, 13})
		imported := func(content string, flags ...string) *testbinary.Process {
			require.NoError(t, os.WriteFile(filepath.Join(r.Dir, "sdk"), []byte(content), 0o600))
			return r.checkpoint("import", append([]string{"sdk"}, flags...)...)
		}
		otherGroup := strings.Replace(sdkDocument(18), testdts.SID, "another", 1)
		imported(sdkDocument(9)).FailsWith("would leave a gap", retained)
		imported(sdkDocument(9), "--dry-run").FailsWith("would leave a gap")
		imported(otherGroup).FailsWith("not the checkpoint of group " + testdts.SID)
		imported("binlog.000001:4").FailsWith("not the SDK's JSON")
		imported(sdkDocument(15), "--dry-run").Succeeds()
		require.Equal(t, held{11, 12, 13}, r.stored())

		imported("\uFEFF" + otherGroup + "\r\n" + sdkDocument(15) + "\r\n").Succeeds()
		require.Equal(t, everywhere(15), r.stored())
		require.Equal(t, sequence(15, 19), idsOf(t, r.Start().Succeeds().Lines()))

		r.dts.SetDown(true)
		require.Equal(t, []string{
			`{"groupID":"dtsexample","streamCheckpoint":[{"topic":"cn_hangzhou_rm_example","partition":0,"offset":9,"timestamp":1718000019,"info":""}]}`,
		}, r.checkpoint("show", "--as", "dts").Succeeds().Lines())
		r.checkpoint("show", "--as", "canal").FailsWith("only to dts")
	})
}

func TestDoctorChangesNothing(t *testing.T) {
	r := newRig(t, startFrom(9))
	r.dts.Append(rows(10, 19, 1)...)
	r.Command("doctor", testbinary.ConfigFile).FailsWith("the start time", retained)
	r.configure(startFrom(10))
	r.Command("doctor", testbinary.ConfigFile).Succeeds()
	require.Equal(t, everywhere(none), r.stored())
	require.NoDirExists(t, filepath.Dir(r.filePath()))
}
