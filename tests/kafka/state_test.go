package kafka_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func answers(url string, status int, text string) func() bool {
	return func() bool {
		response, err := http.Get(url)
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return response.StatusCode == status && strings.Contains(string(body), text)
	}
}

func TestAPartitionWithNoLeaderShowsWhileTheOthersAreRead(t *testing.T) {
	t.Parallel()
	in, address := newTopic(t, testserver.StartFakeKafka(t), 2), freeAddress(t)
	process := pipeline(t, "http: {address: "+address+"}", in.input("stall_timeout: 5s"), stdout).Start()
	process.Await("readiness", answers("http://"+address+"/isready", http.StatusOK, ""))

	fault := in.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch, kmsg.ListOffsets}, Partitions: []int32{1}, Err: kerr.LeaderNotAvailable, Count: -1})
	process.Await("a stall", answers("http://"+address+"/isready", http.StatusServiceUnavailable, ""))
	process.AwaitLog("partition 1 failed")
	in.write(1, "held")
	in.write(0, "read")
	process.Await("the position", answers("http://"+address+"/status", http.StatusOK, in.name+":0:1 "+in.name+":1:0"))

	fault.Remove()
	require.Equal(t, []string{"read", "held"}, process.AwaitLines(2))
	process.Await("readiness", answers("http://"+address+"/isready", http.StatusOK, ""))
}

func TestDoctorFindsFaultsWithoutJoiningTheGroup(t *testing.T) {
	t.Parallel()
	in := newTopic(t, testserver.StartFakeKafka(t, kfake.AllowAutoTopicCreation()), 1)
	in.write(0, "record")
	doctor := func(sections ...string) *testbinary.Process {
		return pipeline(t, sections...).Command("doctor", testbinary.ConfigFile)
	}
	absent := topic{in.Kafka, t, "absent"}
	require.Contains(t, doctor(in.input(""), absent.output("")).Succeeds().Log(), "create the topic")
	doctor(absent.input(""), topic{in.Kafka, t, "a/b"}.output("")).FailsWith("none of the topics exists", "is not a legal topic")
	require.Nil(t, in.Fake.GroupInfo(in.name))
	require.Nil(t, in.Fake.TopicInfo(absent.name))
}
