package outputkafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/delivery"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/preflight"
)

// maxBufferedBytes bounds what timed-out writes leave in the client.
const maxBufferedBytes = mostBytes + 32<<20

// producer keeps one client for its whole life. A write that times out may
// still be on its way, and only the client's one queue for each partition keeps
// the resend behind it.
type producer struct {
	connection kafkaclient.Connection
	log        *service.Logger
	codec      kgo.CompressionCodec
	timeout    time.Duration
	layout     layout
	topics     topics

	opening sync.Mutex // guards client
	client  *kafkaclient.Client
	// alone is held exclusively by a write that must share no batch with another.
	alone sync.RWMutex
	spare sync.Pool // of *[]kgo.Record
}

func (p *producer) open() (_ *kafkaclient.Client, err error) {
	p.opening.Lock()
	defer p.opening.Unlock()
	if p.client == nil {
		// The client is idempotent and waits for all replicas by default.
		p.client, err = p.connection.Open(p.log,
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(p.codec),
			kgo.ProducerBatchMaxBytesFn(p.topics.batchBytes), kgo.AllowAutoTopicCreation(),
			kgo.MaxBufferedBytes(maxBufferedBytes), kgo.MaxBufferedRecords(1<<18))
	}
	return p.client, err
}

func (p *producer) Write(ctx context.Context, batch service.MessageBatch) error {
	client, err := p.open()
	if err != nil {
		return err
	}
	refused, err := p.write(ctx, client, batch, p.alone.RLocker())
	if refused && delivery.HasOneSource(batch) {
		// A broker refuses a whole record batch, which other lanes add to. Only a
		// lone failure proves that this message is the bad one.
		_, err = p.write(ctx, client, batch, &p.alone)
	}
	return err
}

func (p *producer) write(ctx context.Context, client *kafkaclient.Client, batch service.MessageBatch, turn sync.Locker) (refused bool, err error) {
	buffer, _ := p.spare.Get().(*[]kgo.Record)
	if buffer == nil {
		buffer = new(make([]kgo.Record, 0, len(batch)))
	}
	records, err := p.layout.appendRecords(*buffer, batch, func(name string) (*topic, error) {
		return p.topics.lookUp(ctx, client, name)
	})
	if err != nil || len(records) == 0 {
		return false, err
	}
	turn.Lock()
	defer turn.Unlock()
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
		if err != nil {
			finish(kafkaclient.Classify(fmt.Sprintf("writing to topic %s partition %d", record.Topic, record.Partition), err))
		} else if left--; left == 0 {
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
	case errors.Is(cause, context.DeadlineExceeded):
		return kafkaclient.Classify("writing to topic "+topic, client.Explain(cause, started))
	default:
		return cause
	}
}

var errAllWritten = errors.New("all records are written")

// Check reaches a broker, and looks up the topic if it is fixed.
func (p *producer) Check(ctx context.Context) (findings preflight.Findings) {
	client, err := p.open()
	if err == nil {
		err = client.Do(ctx, "reaching the brokers", client.Ping)
	}
	if name, fixed := p.layout.topic.Static(); err == nil && fixed {
		if _, err = describe(ctx, client, name, false); kafkaclient.IsMissingTopic(err) {
			findings.Warn(err) // the brokers may create it
			return findings
		}
	}
	findings.Fail(err)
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
