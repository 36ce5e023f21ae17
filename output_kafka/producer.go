package outputkafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/preflight"
)

// maxBufferedBytes bounds what timed-out writes leave in the client.
const maxBufferedBytes = mostBytes + 32<<20

// unknownTopicTries, 250 ms apart or more, outlast creationWait.
const unknownTopicTries = 20

var errResized = errors.New("a topic's size limit has changed")

// producer keeps its client for as long as that holds a record. A write that times
// out may still be on its way, and only the client's one queue for each partition
// keeps the resend behind it.
type producer struct {
	connection kafkaclient.Connection
	log        *service.Logger
	codec      kgo.CompressionCodec
	timeout    time.Duration
	idempotent bool
	layout     layout
	topics     topics

	opening sync.Mutex // guards client
	client  *kafkaclient.Client
	// inUse is held exclusively to replace the client.
	inUse sync.RWMutex
	// alone is held exclusively by a write that must share no batch with another.
	alone sync.RWMutex
	spare sync.Pool // of *[]kgo.Record
}

var _ preflight.Checker = (*producer)(nil)

func (p *producer) open() (_ *kafkaclient.Client, err error) {
	p.opening.Lock()
	defer p.opening.Unlock()
	if p.client != nil {
		return p.client, nil
	}
	// The client is idempotent and waits for all replicas by default.
	options := []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(p.codec),
		kgo.ProducerBatchMaxBytesFn(p.topics.batchBytes), kgo.UnknownTopicRetries(unknownTopicTries),
		kgo.MaxBufferedBytes(maxBufferedBytes), kgo.MaxBufferedRecords(1 << 18),
	}
	if !p.idempotent {
		options = append(options, kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(1))
	}
	p.client, err = p.connection.Open(p.log, options...)
	return p.client, err
}

// retire closes a client that has an old size limit. Making it forget just the topic
// would reset its sequence numbers, and the broker could take new records for repeats.
func (p *producer) retire(ctx context.Context) error {
	p.inUse.Lock()
	defer p.inUse.Unlock()
	if !p.topics.isResized.Load() {
		return nil
	}
	client, err := p.open()
	if err == nil {
		err = client.Do(ctx, "finishing earlier writes", client.Flush)
	}
	if err != nil {
		return err
	}
	p.opening.Lock()
	defer p.opening.Unlock()
	client.Close()
	p.client = nil
	p.topics.isResized.Store(false)
	return nil
}

// Write starts over only if it finds, before it has sent anything, that the client
// must be replaced. Every failure goes to the lane.
func (p *producer) Write(ctx context.Context, batch service.MessageBatch) error {
	for {
		if err := p.writeOnce(ctx, batch); !errors.Is(err, errResized) {
			return err
		}
		if err := p.retire(ctx); err != nil {
			return err
		}
	}
}

func (p *producer) writeOnce(ctx context.Context, batch service.MessageBatch) error {
	p.inUse.RLock()
	defer p.inUse.RUnlock()
	client, err := p.open()
	if err != nil {
		return err
	}
	refused, err := p.write(ctx, client, batch, p.alone.RLocker())
	if refused && message.HasOneSource(batch) {
		// A broker refuses a whole record batch, which other lanes add to. Only a
		// lone failure proves that this message is the bad one.
		_, err = p.write(ctx, client, batch, &p.alone)
	}
	return err
}

func (p *producer) write(ctx context.Context, client *kafkaclient.Client, batch service.MessageBatch, access sync.Locker) (refused bool, err error) {
	buffer, _ := p.spare.Get().(*[]kgo.Record)
	if buffer == nil {
		buffer = new(make([]kgo.Record, 0, len(batch)))
	}
	records, err := p.layout.appendRecords(*buffer, batch, func(name string, since time.Time) (*topic, error) {
		return p.topics.lookUp(ctx, client, name, since)
	})
	if err != nil || len(records) == 0 {
		return false, err
	}
	if p.topics.isResized.Load() {
		return false, errResized
	}
	access.Lock()
	defer access.Unlock()
	if err := p.send(ctx, client, records); err != nil {
		client.ForceMetadataRefresh()
		p.topics.failedAt.Store(time.Now().UnixNano())
		return failure.ClassOf(err) == failure.Reject, err
	}
	// After a failure the client may still hold the records.
	clear(records)
	*buffer = records[:0]
	p.spare.Put(buffer)
	return false, nil
}

// Check reaches a broker, and looks up the topic if it is fixed.
func (p *producer) Check(ctx context.Context) (findings preflight.Findings) {
	client, err := p.open()
	if err == nil {
		err = client.Do(ctx, "reaching the brokers", client.Ping)
	}
	if name, fixed := p.layout.topic.Static(); err == nil && fixed {
		_, err = describe(ctx, client, name, false)
	}
	if kafkaclient.IsMissingTopic(err) {
		findings.Warn(err) // the brokers may create it
	} else {
		findings.Fail(err)
	}
	return findings
}

func (p *producer) Close(context.Context) error {
	p.opening.Lock()
	defer p.opening.Unlock()
	if p.client != nil {
		p.client.Close()
	}
	return nil
}

// send returns when every record is acknowledged, one has failed or the time is
// up. The client then drops those that it has not sent yet.
func (p *producer) send(ctx context.Context, client *kafkaclient.Client, records []kgo.Record) error {
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)

	left := len(records) // the client calls promises one at a time
	promise := func(record *kgo.Record, err error) {
		left--
		switch {
		case ctx.Err() != nil: // the outcome is settled
		case err != nil:
			finish(p.classify(records, record, client.Explain(err, started)))
		case left == 0:
			finish(errAllWritten)
		}
	}
	topic := records[0].Topic
	for i := range records {
		client.Produce(ctx, &records[i], promise)
	}
	_ = client.Flush(ctx) // only to end the linger: it also waits for other lanes' records
	<-ctx.Done()

	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errAllWritten):
		return nil
	case errors.Is(cause, context.DeadlineExceeded) && !failure.IsClassified(cause):
		return kafkaclient.Classify("writing to topic "+topic, client.Explain(cause, started))
	default:
		return cause
	}
}

var errAllWritten = errors.New("all records are written")

func (p *producer) classify(records []kgo.Record, failed *kgo.Record, err error) error {
	work := fmt.Sprintf("writing to topic %s partition %d", failed.Topic, failed.Partition)
	if errors.Is(err, kerr.CorruptMessage) && p.lacksNeededKey(records, failed.Topic) {
		// Before 2.4 this is how a broker refuses a record with no key.
		return failure.Rejectf("%s: %w", work, err).WithFix("give every record a key if the topic is compacted, or send those with none to another topic")
	}
	return kafkaclient.Classify(work, err)
}

// lacksNeededKey reads only fields that the client leaves alone.
func (p *producer) lacksNeededKey(records []kgo.Record, topic string) bool {
	for i := range records {
		if records[i].Key == nil && records[i].Topic == topic {
			return p.topics.stored(topic).mayNeedKeys
		}
	}
	return false
}
