package outputkafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
)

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
