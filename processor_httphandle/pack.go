package httphandle

import (
	"encoding/base64"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/kafkaclient"
)

// item is a message as the handle sees it.
type item struct {
	topic string // a JSON string
	value []byte // nil for a tombstone
}

// pack is a run of messages, and their items.
type pack struct {
	messages service.MessageBatch
	items    []item
}

func (p pack) cut(at int) (head, tail pack) {
	return pack{p.messages[:at], p.items[:at]}, pack{p.messages[at:], p.items[at:]}
}

// gather reads the messages that the handle is to see.
func (h *handle) gather(batch service.MessageBatch) pack {
	all := pack{make(service.MessageBatch, 0, len(batch)), make([]item, 0, len(batch))}
	var last origin
	topic := `""`
	for _, msg := range batch {
		value := kafkaclient.ValueOf(msg)
		if h.headerCheck && !hasSpanHeader(value) {
			continue
		}
		if from := originOf(msg); from != last {
			last, topic = from, string(jsonwrite.AppendString(nil, from.topic()))
		}
		all.messages, all.items = append(all.messages, msg), append(all.items, item{topic, value})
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

func originOf(msg *service.Message) origin {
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
	for len(all.items) > 0 {
		count, size := 1, len("[")+all.items[0].size()
		for ; !h.raw && count < min(len(all.items), h.maxCount); count++ {
			size += all.items[count].size()
			if size > h.maxBytes {
				break
			}
		}
		var next pack
		next, all = all.cut(count)
		packs = append(packs, next)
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

func (h *handle) body(items []item) []byte {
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
