package soak_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// proxiedListener has a broker advertise its proxy.
type proxiedListener struct {
	net.Listener
	advertised net.Addr
}

func (l proxiedListener) Addr() net.Addr { return l.advertised }

func kafkaSource(t *testing.T, _ *rand.Rand) source {
	const topic, partitions = "orders", 4
	var proxies []proxy
	behind := map[string]string{}
	cluster := testserver.StartFakeKafka(t, kfake.SeedTopics(partitions, topic), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		require.NoError(t, err)
		p := startProxy(t, listener.Addr().String())
		proxies, behind[p.Addr] = append(proxies, p), p.target
		return proxiedListener{listener, p.address(t)}, nil
	}))
	producer := cluster.Client(t, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, behind[address])
		}))
	return source{
		input: "kafka_consumer", partitions: partitions, proxies: proxies, refuseCommits: commitRefuser(cluster.Fake),
		fields: fmt.Sprintf("brokers: [%q], topics: [%s], group: soak, instance_id: one, session_timeout: 3s, commit_period: 200ms", cluster.Brokers, topic),
		write: func(changes []change) {
			records := make([]*kgo.Record, len(changes))
			for i, c := range changes {
				value, _ := json.Marshal(event{c.op(), c.before, c.after}) // these types cannot fail
				records[i] = &kgo.Record{Partition: int32(c.partition(partitions)), Value: value}
			}
			require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
		},
		restart: func() {
			cluster.Fake.ShufflePartitionLeaders()
			cluster.Fake.RehashCoordinators()
		},
	}
}

// commitRefuser answers as a broker does that cannot write its offsets topic.
func commitRefuser(cluster *kfake.Cluster) func(bool) int64 {
	var refusing atomic.Bool
	var refused atomic.Int64
	cluster.ControlKey(kmsg.OffsetCommit.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		if !refusing.Load() {
			return nil, nil, false
		}
		refused.Add(1)
		response := request.ResponseKind().(*kmsg.OffsetCommitResponse)
		for _, topic := range request.(*kmsg.OffsetCommitRequest).Topics {
			answer := kmsg.OffsetCommitResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
			for _, p := range topic.Partitions {
				answer.Partitions = append(answer.Partitions, kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: kerr.NotCoordinator.Code})
			}
			response.Topics = append(response.Topics, answer)
		}
		return response, nil, true
	})
	return func(refuse bool) int64 {
		refusing.Store(refuse)
		return refused.Load()
	}
}
