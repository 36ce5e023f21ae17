package soak_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"time"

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

const topic, partitions = "orders", 4

// proxiedKafka is a cluster with one topic, whose clients are sent through proxies.
type proxiedKafka struct {
	*testserver.Kafka
	proxies []proxy
	// direct has a client go round them.
	direct kgo.Opt
}

func startKafka(t *testing.T, roundTrip time.Duration) *proxiedKafka {
	k, behind := &proxiedKafka{}, map[string]string{}
	k.Kafka = testserver.StartFakeKafka(t, kfake.SeedTopics(partitions, topic), kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		require.NoError(t, err)
		target := listener.Addr().String()
		if roundTrip > 0 {
			target = testserver.StartDistantProxy(t, target, roundTrip)
		}
		p := startProxy(t, target)
		k.proxies, behind[p.Addr] = append(k.proxies, p), listener.Addr().String()
		return proxiedListener{listener, p.address(t)}, nil
	}))
	k.direct = kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, behind[address])
	})
	return k
}

func kafkaSource(t *testing.T, _ *rand.Rand) source {
	cluster := startKafka(t, 0)
	producer := cluster.Client(t, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), cluster.direct)
	return source{
		input: "kafka_consumer", partitions: partitions, proxies: cluster.proxies, refuseCommits: commitRefuser(cluster.Fake),
		fields: fmt.Sprintf("brokers: [%q], topics: [%s], group: soak, instance_id: one, session_timeout: 3s, commit_period: 200ms", cluster.Brokers, topic),
		write: func(changes []change) {
			records := make([]*kgo.Record, len(changes))
			for i, c := range changes {
				value, _ := json.Marshal(c.event()) // these types cannot fail
				records[i] = &kgo.Record{Partition: int32(c.partition(partitions)), Key: fmt.Append(nil, c.id()), Value: value}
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

func kafkaSink(t *testing.T, c *checker, random *rand.Rand) sink {
	cluster := startKafka(t, distance)
	consumer := cluster.Client(t, kgo.ConsumeTopics(topic), cluster.direct)
	go func() {
		for t.Context().Err() == nil {
			for record := range consumer.PollFetches(t.Context()).RecordsAll() {
				c.receive([]event{parseEvent(record.Value)})
			}
		}
	}()
	s := sink{isOwn: true, proxies: cluster.proxies, temper: &temper{random: random}}
	s.output = func() string {
		return fmt.Sprintf("kafka_producer: {brokers: [%q], topic: %s}", cluster.Brokers, topic)
	}
	s.faults = func(*rig) []fault {
		return []fault{{"new leaders", func() func() { cluster.Fake.ShufflePartitionLeaders(); return func() {} }}}
	}
	cluster.Fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Fake.KeepControl()
		if !s.temper.nextFate().refused {
			return nil, nil, false
		}
		return refuseRecords(request.(*kmsg.ProduceRequest)), nil, true
	})
	return s
}

func refuseRecords(request *kmsg.ProduceRequest) kmsg.Response {
	response := request.ResponseKind().(*kmsg.ProduceResponse)
	for _, topic := range request.Topics {
		answer := kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			refusal := kmsg.NewProduceResponseTopicPartition()
			refusal.Partition, refusal.ErrorCode = p.Partition, kerr.NotEnoughReplicas.Code
			answer.Partitions = append(answer.Partitions, refusal)
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}
