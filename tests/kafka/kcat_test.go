package kafka_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func (t topic) kcat(stdin string, args ...string) []string {
	cmd := exec.CommandContext(t.tb.Context(), testserver.Program(t.tb, "kcat"), append([]string{"-b", t.Brokers, "-t", t.name, "-q"}, args...)...)
	var log strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &log
	out, err := cmd.Output()
	require.NoError(t.tb, err, log.String())
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// offerOldestProduce makes a fake cluster list version 0 of Produce, as a real one
// does. Without that, kcat compresses with nothing but zstd.
func offerOldestProduce(t *testing.T, cluster *testserver.Kafka) {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(t.Context(), cluster.Client(t))
	require.NoError(t, err)
	versions.ApiKeys[kmsg.Produce].MinVersion = 0
	cluster.Fake.ControlKey(kmsg.ApiVersions.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Fake.KeepControl()
		response := *versions
		response.Version = request.GetVersion()
		return &response, nil, true
	})
}

// kcat writes with Java's partitioner, Sluice copies to a second topic, and kcat
// must find every record there in the partition that it had chosen itself.
func TestKcatAgreesInEveryCompression(t *testing.T) {
	t.Parallel()
	for code, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(codec, func(t *testing.T) {
			t.Parallel()
			cluster := testserver.StartKafka(t)
			if cluster.Fake != nil {
				offerOldestProduce(t, cluster)
			}
			in, out := newTopic(t, cluster, 7), newTopic(t, cluster, 7)
			var lines []string
			for n := range 300 {
				lines = append(lines, fmt.Sprintf(`{"id":%d,"城":"%s"}|%d %s`, n%50, strings.Repeat("é", n%50%4), n, strings.Repeat("data ", 60)+"end"))
			}
			in.kcat(strings.Join(lines, "\n")+"\n", "-P", "-K|", "-z", codec, "-H", "trace=t1", "-X", "partitioner=murmur2", "-X", "enable.idempotence=true")

			pipeline(t, in.input("stop_at_end: true"), out.output("metadata: {include_prefixes: [trace]}, compression: "+codec)).Start().Succeeds()

			read := []string{"-C", "-e", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10", "-f"}
			require.ElementsMatch(t, lines, out.kcat("", append(read, `%k|%s\n`)...))
			read = append(read, `%p %o %h %k %s\n`)
			require.ElementsMatch(t, in.kcat("", read...), out.kcat("", read...))
			for _, side := range []topic{in, out} {
				// A batch that compression would not shrink is written as it is.
				require.True(t, slices.ContainsFunc(side.records(), func(r *kgo.Record) bool { return int(r.Attrs.CompressionType()) == code }))
			}
		})
	}
}
