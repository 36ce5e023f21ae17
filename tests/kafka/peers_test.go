package kafka_test

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbench"
)

// The peers are plain franz-go programs. Their arguments start with the brokers
// and a topic.
var peers = testbench.Peers{
	"canal": func(args []string) error {
		out, err := newPlainProducer(args[0], args[1])
		if err != nil {
			return err
		}
		return errors.Join(testbench.ReadWithCanal(args[2:], func(_ string, key, body []byte) error {
			out.send(key, body)
			return nil
		}), out.flush())
	},
	"consume": func(args []string) error {
		out := bufio.NewWriterSize(os.Stdout, 1<<20)
		return consume(args, out.Flush, func(record *kgo.Record) {
			_, _ = out.Write(record.Value) // Flush reports a failure
			_ = out.WriteByte('\n')
		})
	},
	"copy": func(args []string) error {
		out, err := newPlainProducer(args[0], args[4])
		if err != nil {
			return err
		}
		return consume(args, out.flush, func(record *kgo.Record) { out.send(record.Key, record.Value) })
	},
}

// consume takes brokers, topic, group and count. Like Sluice, it commits only
// what is written.
func consume(args []string, flush func() error, write func(*kgo.Record)) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(strings.Split(args[0], ",")...), kgo.ConsumeTopics(args[1]),
		kgo.ConsumerGroup(args[2]), kgo.AutoCommitMarks(), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	defer client.Close()
	for left, _ := strconv.Atoi(args[3]); left > 0; {
		fetches := client.PollFetches(context.Background())
		fetches.EachRecord(write)
		if err := errors.Join(fetches.Err(), flush()); err != nil {
			return err
		}
		client.MarkCommitRecords(fetches.Records()...)
		left -= fetches.NumRecords()
	}
	return nil
}

// plainProducer has franz-go's defaults, which are Sluice's: idempotent, all
// replicas and snappy.
type plainProducer struct {
	client  *kgo.Client
	failed  atomic.Pointer[error]
	promise func(*kgo.Record, error)
}

func newPlainProducer(brokers, topic string) (p *plainProducer, err error) {
	p = &plainProducer{}
	p.promise = func(_ *kgo.Record, err error) {
		if err != nil {
			p.failed.Store(new(err))
		}
	}
	p.client, err = kgo.NewClient(kgo.SeedBrokers(strings.Split(brokers, ",")...), kgo.DefaultProduceTopic(topic))
	return p, err
}

func (p *plainProducer) send(key, value []byte) {
	p.client.Produce(context.Background(), &kgo.Record{Key: key, Value: value}, p.promise)
}

func (p *plainProducer) flush() error {
	err := p.client.Flush(context.Background())
	if failed := p.failed.Load(); failed != nil {
		return *failed
	}
	return err
}
