package testdts

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"
)

// DStore is one store of a task's records, with a cluster id and offsets of its own.
type DStore struct {
	ID   string
	Fake *kfake.Cluster

	tb     testing.TB
	door   *door
	client *kgo.Client
}

// NewDStore makes an empty store, which can be filled before Switch serves it.
func (s *Server) NewDStore() *DStore { return s.NewDStoreAt(s.listener.Addr()) }

// NewDStoreAt is NewDStore for a store that advertises another address.
func (s *Server) NewDStoreAt(advertised net.Addr) *DStore {
	s.tb.Helper()
	s.stores++
	return s.newDStore(fmt.Sprintf("dstore-%d", s.stores), advertised)
}

// NewTwin is NewDStore for a store with the cluster id of the one that is served.
func (s *Server) NewTwin() *DStore { return s.newDStore(s.ID, s.listener.Addr()) }

func (s *Server) newDStore(id string, advertised net.Addr) *DStore {
	s.tb.Helper()
	d := &DStore{
		ID: id, tb: s.tb,
		door: &door{advertised: advertised, conns: make(chan net.Conn), closed: make(chan struct{})},
	}
	var err error
	d.Fake, err = kfake.NewCluster(
		kfake.NumBrokers(1), kfake.ClusterID(d.ID), kfake.SeedTopics(1, Topic), kfake.MaxVersions(kversion.V2_7_0()),
		kfake.EnableSASL(), kfake.Superuser("PLAIN", User+"-"+SID, Password), kfake.GroupMinSessionTimeout(time.Second),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": "100000000"}),
		kfake.ListenFn(func(string, string) (net.Listener, error) { return d.door, nil }),
	)
	require.NoError(s.tb, err)
	s.tb.Cleanup(d.Fake.Close)

	// The store's own client is untouched by outages and switches.
	dial := func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		if !d.door.admit(far) {
			return nil, net.ErrClosed
		}
		return near, nil
	}
	d.client, err = kgo.NewClient(
		kgo.Dialer(dial), kgo.SASL(plain.Auth{User: User + "-" + SID, Pass: Password}.AsMechanism()),
		kgo.DefaultProduceTopic(Topic), kgo.DisableIdempotentWrite(), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(90<<20),
	)
	require.NoError(s.tb, err)
	s.tb.Cleanup(d.client.Close)
	return d
}

// Append adds records.
func (d *DStore) Append(records ...Record) {
	d.tb.Helper()
	entries := make([]Entry, len(records))
	for i, record := range records {
		entries[i] = Entry{Seconds: record.Seconds, Value: record.Encode()}
	}
	d.AppendEntries(entries...)
}

// Entry is any value, and the time by which it is found.
type Entry struct {
	Seconds int64
	Value   []byte
}

// batchBytes is the size past which entries go into another Kafka batch.
const batchBytes = 512 << 10

// AppendEntries adds values.
func (d *DStore) AppendEntries(entries ...Entry) {
	d.tb.Helper()
	for len(entries) > 0 {
		var batch []*kgo.Record
		for size := 0; len(entries) > 0 && size < batchBytes; entries = entries[1:] {
			// Where Kafka looks up milliseconds, DTS looks up seconds.
			batch = append(batch, &kgo.Record{Value: entries[0].Value, Timestamp: time.UnixMilli(entries[0].Seconds)})
			size += len(entries[0].Value)
		}
		require.NoError(d.tb, d.client.ProduceSync(d.tb.Context(), batch...).FirstErr())
	}
}

// Expire drops the records before an offset.
func (d *DStore) Expire(offset int64) {
	d.tb.Helper()
	require.NoError(d.tb, d.Fake.DeleteRecords(Topic, 0, offset))
}

// AnswerEmpty answers a fetch at once, with no records and no error, whenever
// isEmpty says so of its offset.
func (d *DStore) AnswerEmpty(isEmpty func(offset int64) bool) {
	d.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		d.Fake.KeepControl()
		fetch := request.(*kmsg.FetchRequest)
		if !isEmpty(fetch.Topics[0].Partitions[0].FetchOffset) {
			return nil, nil, false
		}
		response := fetch.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: Topic, Partitions: []kmsg.FetchResponseTopicPartition{kmsg.NewFetchResponseTopicPartition()}}}
		return response, nil, true
	})
}

// Commit sets the group's position, as a client in assign mode does.
func (d *DStore) Commit(offset int64, metadata string) {
	d.tb.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: Topic, At: offset, LeaderEpoch: -1, Metadata: metadata})
	require.NoError(d.tb, kadm.NewClient(d.client).CommitAllOffsets(d.tb.Context(), SID, offsets))
}

// Committed returns the group's position. Its metadata is empty if it has none.
func (d *DStore) Committed() (offset int64, metadata string) {
	d.tb.Helper()
	offsets, err := kadm.NewClient(d.client).FetchOffsets(d.tb.Context(), SID)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		require.NoError(d.tb, err)
	}
	committed, _ := offsets.Lookup(Topic, 0)
	return committed.At, committed.Metadata
}
