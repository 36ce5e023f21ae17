package upgrade_test

import (
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// startKafka has no topic IDs, so each of its topics passes for the recorded one.
func (f *fixture) startKafka(values ...string) *testserver.Kafka {
	kafka := testserver.StartFakeKafka(f.t, kfake.MaxVersions(kversion.V2_7_0()), kfake.ClusterID("shop"), kfake.SeedTopics(1, "orders"))
	for _, value := range values {
		kafka.Produce(f.t, &kgo.Record{Topic: "orders", Value: []byte(value)})
	}
	f.Configure("input: {kafka_consumer: {brokers: [%q], topics: [orders], group: shop, start_from: latest, stop_at_end: true}}", kafka.Fake.ListenAddrs()[0])
	return kafka
}

func (f *fixture) rename(from, to string) {
	require.NoError(f.t, os.Rename(filepath.Join(f.Dir, from), filepath.Join(f.Dir, to)))
}

func recordKafkaTrail(f *fixture) {
	f.startKafka("a", "b")
	f.Start().Succeeds()
	f.rename("sluice-state", "state")
}

// A new cluster is one whose offsets have expired.
func resumeKafkaTrail(f *fixture) {
	f.rename("state", "sluice-state")
	require.NoError(f.t, f.startKafka("a", "b", "c", "d").Fake.DeleteRecords("orders", 0, 3))
	f.Start().FailsWith("records that it may not have read are gone")
	require.NoError(f.t, f.startKafka("a", "b", "c", "d").Fake.DeleteRecords("orders", 0, 2))
	require.Equal(f.t, []string{"c", "d"}, f.Start().Succeeds().Lines())
}
