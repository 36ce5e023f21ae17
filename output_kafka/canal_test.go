package outputkafka

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
)

func flat(data, old string) string {
	return fmt.Sprintf(`{"data":%s,"database":"shop","isDdl":false,"old":%s,"pkNames":["id","a.b"],"table":"orders"}`, data, old)
}

func assign(t *testing.T, c canalPartitioner, rules, message string, count int) map[int32]string {
	t.Helper()
	var err error
	c.rules, err = parseCanalRules(rules)
	require.NoError(t, err)
	records, err := c.assign(nil, kgo.Record{Value: []byte(message)}, count)
	require.NoError(t, err)
	assigned := map[int32]string{}
	for _, record := range records {
		assigned[record.Partition] = string(record.Value)
	}
	return assigned
}

// The partitions in the first four cases are those that canal's own code gives.
func TestRowsGoWhereCanalSendsThem(t *testing.T) {
	usual, seven := canalPartitioner{databaseHash: true}, flat(`[{"id":"7","a.b":null}]`, "null")
	for _, c := range []struct {
		partitioner    canalPartitioner
		rules, message string
		count          int
		want           int32
	}{
		{usual, `.*\..*:$pk$`, seven, 8, 1},
		{usual, `.*\..*:$pk$`, flat(`[{"id":"1001","a.b":"杭州\ud83d\ude00"}]`, "null"), 6, 4},
		{usual, `shop.orders`, seven, 6, 3},
		{canalPartitioner{}, `.*:$PK$`, flat(`[{"id":"polygenelubricants"}]`, "null"), 6, 2},

		{usual, `.*\\..*:$pk$`, seven, 8, 1},
		{usual, "shop.order; Shop.Orders:x^y,\r\n.*", flat(`[{"id":"7","x":"1001","y":"杭州😀"}]`, "null"), 6, 4},
		{canalPartitioner{databaseHash: true, partitions: 6}, `shop.orders`, seven, 64, 3},
		{usual, `sho..orders:$pk$`, seven, 8, 0},
		{usual, `.*`, `{"data":null,"database":"shop","isDdl":true,"table":"orders"}`, 6, 0},
	} {
		require.Equal(t, map[int32]string{c.want: c.message}, assign(t, c.partitioner, c.rules, c.message, c.count), c.rules)
	}
}

func TestAMessageOfSeveralRowsIsDivided(t *testing.T) {
	require.Equal(t, map[int32]string{
		1: flat(`[{"id":"1"},{"id":"3"}]`, `[{"v":"a"},{"v":"c"}]`),
		0: flat(`[{"id":"2"}]`, `[{"v":"b"}]`),
	}, assign(t, canalPartitioner{}, `.*:id`, flat(`[{"id":"1"},{"id":"2"},{"id":"3"}]`, `[{"v":"a"},{"v":"b"},{"v":"c"}]`), 2))
	require.Equal(t, map[int32]string{
		1: "\n" + `{ "old": [1], "isDdl": false, "data": [{"id":"1"}] }`,
		0: "\n" + `{ "old": [2], "isDdl": false, "data": [{"id":"2"}] }`,
	}, assign(t, canalPartitioner{}, `.*:id`, "\n"+`{ "old": [1, 2], "isDdl": false, "data": [ {"id":"1"}, {"id":"2"} ] }`, 2))
}

func TestWhatCanalCouldNotPlaceIsRefused(t *testing.T) {
	for _, rules := range []string{" , ", "shop.orders:", "shop.(orders"} {
		_, err := parseCanalRules(rules)
		require.Error(t, err, rules)
	}
	_, err := canalPartitioner{}.assign(nil, kgo.Record{Value: []byte(`{"op":"insert"}`)}, 2)
	require.ErrorContains(t, err, "change_format")
	require.Equal(t, failure.Reject, failure.ClassOf(err))
	_, err = canalPartitioner{partitions: 3}.assign(nil, kgo.Record{Value: []byte(flat("null", "null"))}, 2)
	require.Equal(t, failure.Stop, failure.ClassOf(err))
}

func FuzzCanalPartitioner(f *testing.F) {
	f.Add(`.*\..*:$pk$,a.b:c^d`, flat(`[{"id":"1"},{"id":"2"}]`, `[{},{}]`))
	f.Fuzz(func(t *testing.T, text, message string) {
		rules, _ := parseCanalRules(text)
		records, err := canalPartitioner{rules: rules}.assign(nil, kgo.Record{Value: []byte(message)}, 3)
		require.Equal(t, err != nil, len(records) == 0)
		for _, record := range records {
			require.Contains(t, []int32{0, 1, 2}, record.Partition)
		}
	})
}
