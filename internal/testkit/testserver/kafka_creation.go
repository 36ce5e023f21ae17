package testserver

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Creation says how a cluster with auto.create.topics.enable creates topics.
type Creation struct {
	Partitions int32
	Configs    map[string]string
	// WithZooKeeper answers as a controller that has ZooKeeper, and not as KRaft.
	WithZooKeeper bool
	// IsDenied answers as to a user who may describe topics and not create them.
	IsDenied bool
	// Lag is how many later requests of each kind reach a broker that has not heard of the topic.
	Lag int
}

// CreateTopicsOnDemand stands in for kfake's AllowAutoTopicCreation, which succeeds
// at once. A broker fails the request that asks for a topic, and creates it afterwards.
func (k *Kafka) CreateTopicsOnDemand(c Creation) {
	taken := map[string]bool{} // with underscores for dots, as Kafka compares names
	create := func(name string) *kerr.Error {
		unified := strings.ReplaceAll(name, ".", "_")
		switch {
		case c.IsDenied:
			return kerr.TopicAuthorizationFailed
		case taken[unified] && c.WithZooKeeper:
			return kerr.InvalidTopicException
		case taken[unified]:
			return kerr.UnknownTopicOrPartition // only the controller learns why
		}
		taken[unified] = k.Fake.CreateTopic(name, c.Partitions, c.Configs) == nil
		if c.WithZooKeeper {
			return kerr.LeaderNotAvailable
		}
		return kerr.UnknownTopicOrPartition
	}
	k.Fake.ControlKey(kmsg.Metadata.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		request := r.(*kmsg.MetadataRequest)
		for _, asked := range request.Topics {
			if !request.AllowAutoTopicCreation || asked.Topic == nil || k.Fake.TopicInfo(*asked.Topic) != nil {
				continue
			}
			name := *asked.Topic
			k.Fake.Fault(kfake.Fault{Topic: name, Err: create(name), When: func(other kmsg.Request) bool { return other == r }})
			if c.Lag > 0 {
				k.Fake.Fault(
					kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: name, Err: kerr.UnknownTopicOrPartition, Count: c.Lag},
					kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: name, Err: kerr.UnknownTopicOrPartition, Count: c.Lag},
					kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Resource: name, Err: kerr.UnknownTopicOrPartition, Count: c.Lag})
			}
		}
		return nil, nil, false
	})
}
