package eventfilter

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/processor_eventfilter/condition"
)

const (
	subscriptionName = "event_subscription"

	fieldNameFields     = "event_name_fields"
	fieldSubscriptions  = "subscriptions"
	fieldEvents         = "events"
	fieldFields         = "fields"
	fieldOptionalFields = "optional_fields"
	fieldValues         = "values"
	fieldWithoutValues  = "without_values"
	fieldFilter         = "filter"

	// otherEvent is the label of every event name that the config does not list.
	otherEvent = "other"
)

func init() {
	valuesField := func(name string) *service.ConfigField {
		return engine.LintRule(service.NewAnyMapField(name).Default(map[string]any{}), `
root = if this.type() == "array" && this.any(v -> ["null", "object", "array"].contains(v.type())) {
  [ "list only strings, numbers and booleans" ]
}`)
	}
	spec := service.NewConfigSpec().
		Categories("Utility").
		Summary("Gives each subscription its own copy of the JSON events that it asks for, with only the fields that it mentions.").
		Description("A copy has the metadata `subscription` and `event_name`. Subscribers run in the order of the messages, and for one message in the order listed. Tombstones, malformed messages and those that match nothing are skipped, and counted in `sluice_skipped_total`. A field name is one literal top-level key, and a null field counts as missing.").
		Fields(
			service.NewStringListField(fieldNameFields).
				Description("Where the event's name is. The first of these that the message has is used, and must be a string.").
				Default([]string{"@event_name"}),
			service.NewObjectListField(fieldSubscriptions,
				service.NewStringField(fieldName).Description("The name in metadata and metrics. The default is the place in the list, from 0.").Optional(),
				fields.NewTexts(fieldEvents, "The event names to take, compared exactly. The default is all."),
				fields.NewTexts(fieldFields, "Fields that must be present."),
				fields.NewTexts(fieldOptionalFields, "Fields to keep if they are present."),
				valuesField(fieldValues).
					Description("For each field, the values of which it must have one. Numbers compare by exact value, and never equal a string.").
					Example(map[string]any{"channel": []any{"web", "app"}}),
				valuesField(fieldWithoutValues).
					Description("For each field, the values that it must not have. A missing field passes.").
					Example(map[string]any{"amount": []any{0}}),
				condition.NewField(fieldFilter).
					Description("A Bloblang condition on the whole message. Comparisons of numbers are exact. The fields that it names are kept. If it fails, the message does not match.").
					Example("this.item.id > 100"),
				service.NewProcessorListField(fieldProcessors).Description("The subscriber. "+handlerErrors).Default([]any{}),
			).Description("A message goes to every subscription whose rules all hold."),
		)
	plugin.RegisterRunWriter(subscriptionName, spec, newSubscriptions)
	engine.KeepSource(subscriptionName)
}

// writtenValues has the listed values as typed, so that no digit is lost.
type writtenValues struct {
	Allowed  map[string]yaml.Node `yaml:"values"`
	Rejected map[string]yaml.Node `yaml:"without_values"`
}

func newSubscriptions(conf *service.ParsedConfig, res *service.Resources) (*subscriptions, error) {
	p := &subscriptions{
		slots: map[string]int{}, routes: map[string]*route{}, log: res.Logger(),
		skipped: plugin.NewSkipCounter(res),
		matched: res.Metrics().NewCounter("sluice_subscription_matches_total", MetaSubscription, MetaEventName),
	}
	f := fields.Read(conf)
	p.nameFields = f.Strings(fieldNameFields)
	if len(p.nameFields) == 0 {
		f.Check(fieldNameFields, errors.New("is empty, so no message would have a name: list at least one field"))
	}
	for _, field := range p.nameFields {
		p.nameSlots = append(p.nameSlots, p.slot(field))
	}
	var written struct{ Subscriptions []writtenValues }
	f.Check(fieldSubscriptions, engine.Source(res).Decode(&written))
	if f.Err() != nil {
		return nil, f.Err()
	}
	var err error
	p.all, err = readList(conf, fieldSubscriptions, func(i int, name string, f fields.Reader) *subscription {
		return p.readSubscription(name, f, written.Subscriptions[i])
	})
	p.buildRoutes()
	p.needed.Names = new(jsonscan.Names)
	for field := range p.slots {
		p.needed.Names.Add(field)
	}
	for _, s := range p.all {
		p.handlers, p.isInOrder = append(p.handlers, s.handler), p.isInOrder || s.filter != nil && s.filter.DependsOnOrder
		if s.filter != nil && s.filter.Whole {
			p.needed.Names = nil
		}
	}
	p.hasHandlers = !p.areEmpty()
	return p, err
}

func (p *subscriptions) slot(field string) int {
	if _, known := p.slots[field]; !known {
		p.slots[field] = len(p.slots)
	}
	return p.slots[field]
}

func (p *subscriptions) readSubscription(name string, f fields.Reader, written writtenValues) *subscription {
	s := &subscription{name: name, events: f.Strings(fieldEvents), handler: readHandler(f)}
	mention := func(field string) int {
		slot := p.slot(field)
		if !slices.ContainsFunc(s.kept, func(k keptField) bool { return k.slot == slot }) {
			s.kept = append(s.kept, keptField{slot, string(jsonwrite.AppendString(nil, field)) + ":"})
		}
		return slot
	}
	for _, field := range f.Strings(fieldFields) {
		s.required = append(s.required, mention(field))
	}
	for _, field := range f.Strings(fieldOptionalFields) {
		mention(field)
	}
	addValueRules := func(setting string, lists map[string]yaml.Node) {
		for _, field := range slices.Sorted(maps.Keys(lists)) {
			values, err := readValues(new(lists[field]))
			f.Check(setting+"."+field, err)
			s.valueRules = append(s.valueRules, newValueRule(mention(field), values, setting == fieldValues))
		}
	}
	addValueRules(fieldValues, written.Allowed)
	addValueRules(fieldWithoutValues, written.Rejected)
	s.filter = condition.Read(f, fieldFilter, condition.Events)
	if s.filter != nil {
		for _, field := range s.filter.Fields {
			s.filterSlots = append(s.filterSlots, mention(field))
		}
	}
	return s
}

// readValues takes a list, or one value by itself.
func readValues(node *yaml.Node) (values []jsonscan.Value, err error) {
	items := []*yaml.Node{node}
	if list := configtext.Resolve(node); list.Kind == yaml.SequenceNode {
		items = list.Content
	}
	for _, item := range items {
		value, err := readValue(configtext.Resolve(item))
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, nil
}

func readValue(node *yaml.Node) (jsonscan.Value, error) {
	switch node.ShortTag() {
	case "!!str", "!!timestamp":
		return jsonscan.Value{Kind: jsonscan.Text, Text: node.Value}, nil
	case "!!bool":
		return jsonscan.Value{Kind: jsonscan.Bool, Text: strings.ToLower(node.Value)}, nil
	case "!!int", "!!float":
		text := strings.TrimPrefix(node.Value, "+")
		if whole, ok := new(big.Int).SetString(text, 0); ok && !strings.HasPrefix(text, "0") {
			text = whole.String() // as in 1_000
		}
		if !jsonscan.IsNumber(text) {
			return jsonscan.Value{}, fmt.Errorf("%s is not a number as JSON writes it: write it so, or quote it if it is a string", node.Value)
		}
		return jsonscan.Value{Kind: jsonscan.Number, Text: text}, nil
	}
	return jsonscan.Value{}, errors.New("list only strings, numbers and booleans; a null field counts as missing")
}

func (p *subscriptions) buildRoutes() {
	newRoute := func(label string, takes func(*subscription) bool) *route {
		r := &route{label: label}
		for _, s := range p.all {
			if len(s.events) == 0 || takes(s) {
				to := &recipient{subscription: s, route: r, index: len(p.recipients)}
				r.recipients, p.recipients = append(r.recipients, to), append(p.recipients, to)
			}
		}
		return r
	}
	p.otherRoute = newRoute(otherEvent, func(*subscription) bool { return false })
	for _, s := range p.all {
		for _, event := range s.events {
			if p.routes[event] == nil {
				p.routes[event] = newRoute(event, func(s *subscription) bool { return slices.Contains(s.events, event) })
				for _, to := range p.routes[event].recipients {
					to.label = to.labelFor(event)
				}
			}
		}
	}
}
