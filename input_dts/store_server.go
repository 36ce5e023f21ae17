package inputdts

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/kafkaclient"
)

// serverStore is the group's committed offset. As with the SDK, that is the last
// record's own offset, and its metadata is the time.
type serverStore struct {
	*settings
	// client commits as the group's member if it is one, and else with no generation.
	client *kafkaclient.Client
}

func (serverStore) String() string { return "the DTS server" }

func (s serverStore) load(ctx context.Context) (*position, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = s.sid
	request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: s.topic, Partitions: []int32{0}}}
	var answer kmsg.OffsetFetchResponseTopicPartition
	err := s.client.Do(ctx, "reading the position on the DTS server", func(ctx context.Context) error {
		response, err := request.RequestWith(ctx, s.client)
		if err != nil || response.ErrorCode == kerr.GroupIDNotFound.Code {
			return err
		}
		if len(response.Topics) > 0 && len(response.Topics[0].Partitions) > 0 {
			answer = response.Topics[0].Partitions[0]
		}
		return kerr.ErrorForCode(cmp.Or(response.ErrorCode, answer.ErrorCode))
	})
	if err != nil || answer.Metadata == nil || *answer.Metadata == "" {
		return nil, err
	}
	digits, _, _ := strings.Cut(*answer.Metadata, "|")
	timestamp, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || timestamp <= 0 {
		return nil, damaged(s, fmt.Errorf("its metadata %.60q is not a time", *answer.Metadata))
	}
	return &position{seconds: record.Seconds(timestamp), offset: answer.Offset}, nil
}

func (s serverStore) save(ctx context.Context, p position) error {
	// The server has room for one time. If another machine may have nothing else to go by, heartbeats must not move it.
	if s.reliesOnServer() {
		p.seconds = p.safeSeconds()
	}
	partition := kmsg.NewOffsetCommitRequestTopicPartition()
	partition.Offset, partition.Metadata = max(p.offset, 0), new(strconv.FormatInt(p.seconds, 10))
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = s.sid
	request.MemberID, request.Generation = s.client.GroupMetadata()
	request.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: s.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, s.client)
	if err != nil {
		return err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return errNoPartition
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}
