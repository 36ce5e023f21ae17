package sluice

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/channel"
	"github.com/sluice/sluice/internal/jsonscan"
	eventfilter "github.com/sluice/sluice/processor_eventfilter"
)

// Object is the text of a JSON object, or empty for null.
type Object string

// Decode is [json.Unmarshal], except that a number in an `any` keeps its digits,
// as a [json.Number]. An empty object leaves into as it is.
func (o Object) Decode(into any) error {
	if o == "" {
		return nil
	}
	decoder := json.NewDecoder(strings.NewReader(string(o)))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// MarshalJSON gives the object itself.
func (o Object) MarshalJSON() ([]byte, error) {
	if o == "" {
		return []byte("null"), nil
	}
	return []byte(o), nil
}

// Event is a subscription's copy of a message.
type Event struct {
	Name, Subscription string
	// Fields has those that the subscription mentions.
	Fields Object
	// Message has the metadata, such as kafka_key. It must not be changed.
	Message *service.Message `json:"-"`
}

// RegisterSubscriber makes a processor for a subscription's `processors`. It is
// called in order for each partition, and at the same time for different ones.
// An event can come again after a retry or a restart.
func RegisterSubscriber(name string, subscriber func(context.Context, Event) error) {
	register(name, function{call: func(ctx context.Context, one []*copied) error {
		return subscriber(ctx, Event{
			Name: one[0].Extra(eventfilter.MetaEventName), Subscription: one[0].Extra(eventfilter.MetaSubscription),
			Fields: Object(jsonscan.String(one[0].Body())), Message: one[0].Build(),
		})
	}})
}

// Send passes a message through the pipeline of the running kafka_consumer, and
// returns once its subscribers and its output have it. No offset moves, and
// nothing is retried: a failure comes back here, for [IsReject] to sort.
func Send(ctx context.Context, body []byte) error {
	return SendTo(ctx, "", service.NewMessage(append([]byte{}, body...)))
}

// SendTo is [Send] for messages with metadata, or for one of several inputs. The
// label is the input's, or STREAM/LABEL in streams mode; empty means the only one.
func SendTo(ctx context.Context, label string, messages ...*service.Message) error {
	return channel.Send(ctx, label, messages...)
}
