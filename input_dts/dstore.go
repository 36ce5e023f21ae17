package inputdts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
)

const (
	// stepTimeout bounds each step of connecting, so that a diagnosis comes quickly.
	stepTimeout = 5 * time.Second
	// A fetch has this long to arrive, and may hold one row of any size up to the limit.
	requestTimeout   = 30 * time.Second
	maxResponseBytes = 1 << 30
)

// errNoLogin marks a server that took the connection and then gave no answer.
var errNoLogin = errors.New("the user or password is wrong")

// dstore is a connection to the store that DTS serves a topic from at one time.
// Its requests go out one by one, because franz-go's consumer would carry an
// offset over to another store.
type dstore struct {
	*settings
	log     *service.Logger
	client  *kafkaclient.Client
	leader  *kgo.Broker
	cluster string
	// patience is how long the store may answer with no records.
	patience   time.Duration
	fetchBytes int

	// dials counts the connections made. Any of them may lead to another store.
	dials atomic.Int64
	// verifiedDials is how many were made before the cluster id was last confirmed.
	verifiedDials int64
	verifiedAt    time.Time
	// askedToLogIn is set once the server has agreed to take the password.
	askedToLogIn atomic.Bool
}

func (s *settings) openClient(log *service.Logger, options ...kgo.Opt) (*kafkaclient.Client, error) {
	connection := kafkaclient.Connection{
		Brokers: []string{s.broker},
		SASL:    plain.Auth{User: s.account + "-" + s.sid, Pass: s.password}.AsMechanism(),
	}
	return connection.Open(log, append(options, kgo.MaxVersions(s.versions))...)
}

// connect tells apart a broker that is unreachable, a wrong password, and a node
// that the broker names and is unreachable.
func (s *settings) connect(ctx context.Context, log *service.Logger) (*dstore, error) {
	d := &dstore{settings: s, log: log, patience: s.stallTimeout, fetchBytes: leastFetchBytes}
	var err error
	d.client, err = s.openClient(log, kgo.WithHooks(d), kgo.RequestTimeoutOverhead(requestTimeout), kgo.BrokerMaxReadBytes(maxResponseBytes))
	if err != nil {
		return nil, err
	}
	if err := d.findLeader(ctx); err != nil {
		d.client.Close()
		return nil, err
	}
	d.verifiedDials, d.verifiedAt = d.dials.Load(), time.Now()
	return d, nil
}

var (
	_ kgo.HookBrokerConnect = (*dstore)(nil)
	_ kgo.HookBrokerRead    = (*dstore)(nil)
)

func (d *dstore) OnBrokerConnect(kgo.BrokerMetadata, time.Duration, net.Conn, error) { d.dials.Add(1) }

func (d *dstore) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, err error) {
	if key == kmsg.SASLHandshake.Int16() && err == nil {
		d.askedToLogIn.Store(true)
	}
}

func (d *dstore) findLeader(ctx context.Context) error {
	metadata, err := d.metadata(ctx, d.client.SeedBrokers()[0])
	if err != nil {
		return d.diagnoseBroker(ctx, err)
	}
	node, err := d.leaderIn(metadata)
	if err != nil {
		return kafkaclient.Classify("looking up topic "+d.topic, err)
	}
	d.cluster, d.leader = clusterOf(metadata), d.client.Broker(int(node.NodeID))
	metadata, err = d.metadata(ctx, d.leader)
	if err != nil {
		address := net.JoinHostPort(node.Host, strconv.Itoa(int(node.Port)))
		return failure.Retryf("the broker %s answers, but the node that it advertises, %s, is unreachable: %w", d.broker, address, err).
			WithFix("let this machine reach that address too, or use the endpoint for this network (public or VPC)")
	}
	return d.sameCluster(clusterOf(metadata))
}

func (d *dstore) diagnoseBroker(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return cause
	}
	conn, err := (&net.Dialer{Timeout: stepTimeout / 2}).DialContext(ctx, "tcp", d.broker)
	if err != nil {
		return failure.Retryf("the broker address %s is unreachable: %w", d.broker, err).
			WithFix("compare broker with the endpoint in the DTS console, and check this machine's DNS, routes and firewall")
	}
	_ = conn.Close()
	const fix = "compare user, sid and password with the consumer group in the DTS console"
	if errors.Is(cause, kerr.SaslAuthenticationFailed) {
		return failure.Stopf("%w: %s refused %s-%s", errNoLogin, d.broker, d.account, d.sid).WithFix(fix)
	}
	if !d.askedToLogIn.Load() && !errors.Is(cause, context.DeadlineExceeded) {
		return failure.Retryf("%s hung up before the login, so DTS is down or is not there: %w", d.broker, cause).
			WithFix("if it lasts, compare broker with the endpoint in the DTS console")
	}
	// DTS shows a failed login only by not answering.
	return failure.Retryf("%w, or DTS is down: %s accepts connections but does not answer %s-%s (%w)", errNoLogin, d.broker, d.account, d.sid, cause).WithFix(fix)
}

func (d *dstore) metadata(ctx context.Context, broker *kgo.Broker) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &d.topic}}
	return request.RequestWith(ctx, broker)
}

func clusterOf(metadata *kmsg.MetadataResponse) string { return *cmp.Or(metadata.ClusterID, new("")) }

func (d *dstore) leaderIn(metadata *kmsg.MetadataResponse) (*kmsg.MetadataResponseBroker, error) {
	for _, topic := range metadata.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, failure.Retryf("%w", err).WithFix("compare topic with the task in the DTS console")
		} else if err != nil {
			return nil, err
		}
		for _, partition := range topic.Partitions {
			for i, node := range metadata.Brokers {
				if partition.Partition == 0 && node.NodeID == partition.Leader {
					return &metadata.Brokers[i], nil
				}
			}
		}
	}
	return nil, kerr.LeaderNotAvailable
}

func (d *dstore) sameCluster(cluster string) error {
	if cluster != d.cluster {
		return fmt.Errorf("DTS switched its DStore from %s to %s", d.cluster, cluster)
	}
	return nil
}

// verify confirms that what has been read so far came from this store. It asks
// on new connections, since an old one may still lead to the old store.
func (d *dstore) verify(ctx context.Context) error {
	dials := d.dials.Load()
	fresh, err := d.connect(ctx, d.log)
	if err != nil {
		return err
	}
	fresh.client.Close()
	d.verifiedDials, d.verifiedAt = dials, time.Now()
	return d.sameCluster(fresh.cluster)
}

const (
	// The times that ListOffsets takes for the two ends of the log.
	logStart, logEnd = -2, -1

	// A fetch asks for more once a large answer has come in good time. On a slow link
	// the most would never arrive within requestTimeout.
	leastFetchBytes, mostFetchBytes = 1 << 20, 4 << 20
	fetchWait                       = time.Second
	// emptyFetchPause keeps a store that ignores fetchWait from being asked in a tight loop.
	emptyFetchPause = 100 * time.Millisecond
	// DTS sends heartbeats, so a store that is silent for this long may have
	// been replaced and left running.
	suspiciousSilence = 10 * time.Second
)

var (
	errNoPartition = errors.New("the answer lacks partition 0")
	decompressor   = kgo.DefaultDecompressor()
)

// offsetAt returns the first offset at or after a time, or -1. Unlike Kafka, DTS
// takes seconds.
func (d *dstore) offsetAt(ctx context.Context, seconds int64) (int64, error) {
	const work = "looking up an offset"
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = seconds
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: d.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, d.leader)
	if err == nil && (len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1) {
		err = errNoPartition
	}
	if err != nil {
		return 0, kafkaclient.Classify(work, err)
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kafkaclient.Classify(work, kerr.ErrorForCode(answer.ErrorCode))
}

// fetch returns records from an offset on, or none after fetchWait, and the offset
// to go on from. They are known to be of this store.
func (d *dstore) fetch(ctx context.Context, offset int64) (records []*kgo.Record, next int64, err error) {
	asked := time.Now()
	records, next, err = d.fetchUnverified(ctx, offset)
	if err == nil && next == offset {
		err = failure.Sleep(ctx, emptyFetchPause-time.Since(asked))
	}
	if err != nil {
		return records, next, kafkaclient.Classify(fmt.Sprintf("fetching offset %d", offset), err)
	}
	if d.dials.Load() != d.verifiedDials || next == offset && time.Since(d.verifiedAt) > suspiciousSilence {
		err = d.verify(ctx)
	}
	return records, next, err
}

func (d *dstore) fetchUnverified(ctx context.Context, offset int64) ([]*kgo.Record, int64, error) {
	for limit := d.fetchBytes; limit <= maxResponseBytes; limit *= 4 {
		asked := time.Now()
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset, partition.PartitionMaxBytes = offset, int32(limit)
		request := kmsg.NewPtrFetchRequest()
		request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(fetchWait.Milliseconds()), 1, int32(limit)
		request.Topics = []kmsg.FetchRequestTopic{{Topic: d.topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		response, err := request.RequestWith(ctx, d.leader)
		if err != nil {
			return nil, 0, err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return nil, 0, errors.Join(kerr.ErrorForCode(response.ErrorCode), errNoPartition)
		}
		answer := &response.Topics[0].Partitions[0]
		if len(answer.RecordBatches) > d.fetchBytes/4 && time.Since(asked) < fetchWait {
			d.fetchBytes = mostFetchBytes
		}
		parsed, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, answer, decompressor, nil)
		// Kafka sends a first batch whole, whatever the limit. DTS is not known to.
		if isCutShort := next == offset && len(answer.RecordBatches) >= limit; !isCutShort || parsed.Err != nil {
			return parsed.Records, next, parsed.Err
		}
	}
	return nil, 0, fmt.Errorf("the record is larger than %d bytes", maxResponseBytes)
}
