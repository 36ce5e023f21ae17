package httphandle

import (
	"encoding/base64"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
)

// item is a message as the handle sees it.
type item struct {
	source message.Item
	topic  string // a JSON string
	value  []byte // nil for a tombstone
}

// pack is the items of one request.
type pack []item

// first stands for the pack, in failures and as the origin of its points.
func (p pack) first() *service.Message { return p[0].source.Message() }

// gather reads the messages that the handle is to see.
func (h *handle) gather(batch service.MessageBatch) pack {
	all := make(pack, 0, message.Count(batch))
	var last origin
	topic := `""`
	for _, source := range message.Items(batch) {
		value := source.Body()
		if len(value) == 0 {
			value = kafkaclient.ValueOf(source.Message())
		}
		if h.headerCheck && !hasSpanHeader(value) {
			continue
		}
		if from := originOf(&source); from != last {
			last, topic = from, string(jsonwrite.AppendString(nil, from.topic()))
		}
		all = append(all, item{source, topic, value})
	}
	return all
}

// hasSpanHeader is DataKit's test. Its "or" looks like a slip, but handles have
// been fed by it since the first version.
func hasSpanHeader(b []byte) bool {
	return len(b) >= 4 && (b[0] == 0xEF || b[2] == 0) && (b[3] == 0x28 || b[3] == 0x46)
}

// origin is a Kafka topic, or a database and table.
type origin struct{ name, table string }

func originOf(source *message.Item) origin {
	chunk, index, _ := source.Source()
	if changes := message.ChangesIn(chunk); changes != nil {
		return origin{changes.Table(index).Database, changes.Table(index).Name}
	}
	if consumed, ok := chunk.(kafkaclient.Records); ok {
		return origin{name: consumed.Topic()}
	}
	msg := source.Message()
	if topic, fromKafka := msg.MetaGet(kafkaclient.MetaTopic); fromKafka {
		return origin{name: topic}
	}
	database, _ := msg.MetaGet(change.MetaDatabase)
	table, _ := msg.MetaGet(change.MetaTable)
	return origin{database, table}
}

func (o origin) topic() string {
	if o.table != "" {
		o.name += "." + o.table
	}
	return strings.ToValidUTF8(o.name, "\uFFFD")
}

func (h *handle) split(all pack) (packs []pack) {
	for len(all) > 0 {
		count, size := 1, len("[")+all[0].size()
		for ; !h.raw && count < min(len(all), h.maxCount); count++ {
			size += all[count].size()
			if size > h.maxBytes {
				break
			}
		}
		packs, all = append(packs, all[:count]), all[count:]
	}
	return packs
}

// size includes the comma or bracket after the item.
func (i item) size() int {
	value := len("null")
	if i.value != nil {
		value = len(`""`) + base64.StdEncoding.EncodedLen(len(i.value))
	}
	return len(`{"topic":,"value":},`) + len(i.topic) + value
}

func (h *handle) body(items pack) []byte {
	if h.raw {
		return items[0].value
	}
	size := len("[")
	for _, i := range items {
		size += i.size()
	}
	body := append(make([]byte, 0, size), '[')
	for _, i := range items {
		body = append(append(append(body, `{"topic":`...), i.topic...), `,"value":`...)
		if i.value == nil {
			body = append(body, "null"...)
		} else {
			body = jsonwrite.AppendBase64(body, i.value)
		}
		body = append(body, "},"...)
	}
	body[len(body)-1] = ']'
	return body
}
