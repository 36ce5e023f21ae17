package outputkafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
)

// maxBufferedBytes bounds what timed-out writes leave in the client.
const maxBufferedBytes = mostBytes + 32<<20

// mergedBytes is the most that a record batch holds before compression, unless it is one
// record. A broker takes five of a partition at once, so this sets the rate across a network.
const mergedBytes = 4 << 20

// unknownTopicTries, 250 ms apart or more, outlast creationWait.
const unknownTopicTries = 20

var errResized = errors.New("a topic's size limit has changed")

// producer keeps its client for as long as that holds a record. A write that times
// out may still be on its way, and only the client's one queue for each partition
// keeps the resend behind it. The same queue orders the batches that overlap.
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
	// inUse is held exclusively to replace the client. Neither it nor alone is held
	// by a batch that waits for its turn.
	inUse sync.RWMutex
	// alone is held exclusively by a write that must share no batch with another.
	alone sync.RWMutex
	spare sync.Pool // of *[]kgo.Record
	// endFlush is that of the batch that was queued last.
	endFlush atomic.Pointer[context.CancelFunc]
	// isMergingRefused is set once a broker has found a record batch too large.
	isMergingRefused atomic.Bool
	isWarm           atomic.Bool
}

var (
	_ preflight.Checker = (*producer)(nil)
	_ plugin.Overlapper = (*producer)(nil)
	_ plugin.RunReader  = (*producer)(nil)
)

// OverlapsBatches implements plugin.Overlapper.
func (*producer) OverlapsBatches() {}

// ReadsRuns implements plugin.RunReader.
func (*producer) ReadsRuns() {}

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
	if !p.isMergingRefused.Load() {
		options = append(options, kgo.StreamingCompression(), kgo.MaxDecompressBatchBytes(mergedBytes))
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
	turn := plugin.TurnOf(ctx)
	for {
		if err := p.writeOnce(ctx, turn, batch); !errors.Is(err, errResized) {
			return err
		}
		if err := turn.AwaitEarlier(ctx); err != nil {
			return err
		}
		if err := p.retire(ctx); err != nil {
			return err
		}
	}
}

func (p *producer) writeOnce(ctx context.Context, turn plugin.Turn, batch service.MessageBatch) error {
	if !message.HasOneSource(batch) {
		_, err := p.write(ctx, turn, batch, p.alone.RLocker())
		return err
	}
	// A broker refuses a whole record batch, which other batches add to. Only a lone
	// failure proves that this message is the bad one. As it may go twice, it overlaps with none.
	if err := turn.AwaitEarlier(ctx); err != nil {
		return err
	}
	refused, err := p.write(ctx, plugin.Turn{}, batch, p.alone.RLocker())
	if refused {
		_, err = p.write(ctx, plugin.Turn{}, batch, &p.alone)
	}
	return err
}

func (p *producer) write(ctx context.Context, turn plugin.Turn, batch service.MessageBatch, access sync.Locker) (refused bool, err error) {
	buffer, _ := p.spare.Get().(*[]kgo.Record)
	if count := message.Count(batch); buffer == nil || cap(*buffer) < count {
		buffer = new(make([]kgo.Record, 0, count+count/16))
	}
	records, err := p.recordsInTurn(ctx, turn, *buffer, batch)
	if err != nil || len(records) == 0 {
		return false, err
	}
	p.inUse.RLock()
	defer p.inUse.RUnlock()
	if p.topics.isResized.Load() {
		return false, errResized
	}
	client, err := p.open()
	if err != nil {
		return false, err
	}
	access.Lock()
	defer access.Unlock()
	if err := p.send(ctx, turn, client, records); err != nil {
		message.Retain(batch) // the client may still hold the records
		client.ForceMetadataRefresh()
		p.topics.failedAt.Store(time.Now().UnixNano())
		// A broker that stores a topic with another compression measures a batch again after that.
		if errors.Is(err, kerr.MessageTooLarge) && !p.isMergingRefused.Swap(true) {
			p.topics.isResized.Store(true)
		}
		return failure.ClassOf(err) == failure.Reject, err
	}
	clear(records)
	*buffer = records[:0]
	p.spare.Put(buffer)
	return false, nil
}

// recordsInTurn returns once it is the batch's turn. It makes the records before that if it can.
func (p *producer) recordsInTurn(ctx context.Context, turn plugin.Turn, buffer []kgo.Record, batch service.MessageBatch) (records []kgo.Record, err error) {
	lookUp := func(name string, since time.Time) (*topic, error) {
		if known := p.topics.seenSince(name, since); known != nil {
			return known, nil
		}
		p.inUse.RLock()
		defer p.inUse.RUnlock()
		client, err := p.open()
		if err != nil {
			return nil, err
		}
		found, err := p.topics.lookUp(ctx, client, name, since)
		if err == nil && !p.isWarm.Swap(true) {
			warmUp(client, found)
		}
		return found, err
	}
	changes := p.topics.changes.Load()
	if !p.layout.dependsOnOrder {
		records, err = p.layout.appendRecords(buffer, batch, lookUp)
	}
	if err == nil {
		err = turn.Await(ctx)
	}
	// If an earlier batch has found more partitions, this one may not go back to fewer.
	if err == nil && (p.layout.dependsOnOrder || p.topics.changes.Load() != changes) {
		return p.layout.appendRecords(buffer, batch, lookUp)
	}
	return records, err
}

// warmUp does at once what the client would do step by step for its first records, in
// a round trip or two each. It reports any failure when it gets to that step.
func warmUp(client *kafkaclient.Client, first *topic) {
	leaders := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(first.leaders))), func(id int32) bool { return id < 0 })
	go func() { _, _, _ = client.ProducerID(client.Context()) }()
	go func() { _ = client.EnsureProduceConnectionIsOpen(client.Context(), leaders...) }()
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

// send returns when every record is acknowledged, one has failed, an earlier batch has
// failed or the time is up. The client then drops those that it has not sent yet.
func (p *producer) send(ctx context.Context, turn plugin.Turn, client *kafkaclient.Client, records []kgo.Record) error {
	started := time.Now()
	ctx, finish := context.WithCancelCause(ctx)
	defer finish(nil)
	go p.giveUpInTime(ctx, turn, finish)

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
	// A flush ends the linger, and would have the next batch leave in many small pieces.
	flushing, endFlush := context.WithCancel(ctx)
	defer endFlush()
	if earlier := p.endFlush.Swap(&endFlush); earlier != nil {
		(*earlier)()
	}
	topic, now := records[0].Topic, started.Truncate(time.Millisecond)
	for i := range records {
		if ctx.Err() != nil {
			break
		}
		records[i].Timestamp = now
		client.Produce(ctx, &records[i], promise)
	}
	if ctx.Err() == nil {
		turn.Pass()
		_ = client.Flush(flushing) // it also waits for the records of other batches
	}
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

// giveUpInTime leaves out of the timeout what a batch spends in the queue behind earlier ones.
func (p *producer) giveUpInTime(ctx context.Context, turn plugin.Turn, giveUp context.CancelCauseFunc) {
	// ctx ends with a success too, and a wait that is cut short fails the batch.
	if err := turn.AwaitEarlier(context.WithoutCancel(ctx)); err != nil {
		giveUp(err)
		return
	}
	select {
	case <-time.After(p.timeout):
		giveUp(context.DeadlineExceeded)
	case <-ctx.Done():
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
