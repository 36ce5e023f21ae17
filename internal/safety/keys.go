package safety

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mapping"
)

// StoreKey is what a component is known to put in the name that it writes a change under.
// Lanes keep the order of each source key, which is enough only if no two share a name.
type StoreKey struct {
	User engine.Component
	// origins are the parts of the source's message that the name holds.
	origins [][]string
}

func (k StoreKey) holds(path ...string) bool {
	return slices.ContainsFunc(k.origins, func(origin []string) bool { return slices.Equal(origin, path) })
}

// FitsRows reports whether rows with these key columns, which may be none, never share a name.
func (k StoreKey) FitsRows(keyColumns []string) bool {
	isLeftOut := func(column string) bool {
		return !k.holds(mapping.Body, "key", column) && !k.holds(mapping.Body, "after", column)
	}
	return k.holds(mapping.Metadata, "key") || k.holds(mapping.Body, "key") || len(keyColumns) > 0 && !slices.ContainsFunc(keyColumns, isLeftOut)
}

// FitsRecords is FitsRows for Kafka's. Nothing in a record's body is known to be its key.
func (k StoreKey) FitsRecords() bool { return k.holds(mapping.Metadata, "kafka_key") }

// Misfit explains a key that does not fit.
func (k StoreKey) Misfit() error {
	fix := "name what it writes by the whole key, as in ${! @key } or ${! @key.parse_json().id }, and for Kafka ${! @kafka_key }, or remove " + FieldLanes
	if slices.Contains([]string{"line_protocol", "sql_writer", "inproc"}, k.User.Name) {
		fix = "remove " + FieldLanes
	}
	return failure.Retryf("%s may write changes with different keys under one name, so they are sent in one lane", nameOf(k.User)).WithFix("%s", fix)
}

// HasLanes reports whether one of the stream's inputs asks for several lanes.
func (p *Plan) HasLanes() bool {
	return slices.ContainsFunc(p.Sources, func(c engine.Component) bool { return number(c.Config[FieldLanes]) > 1 })
}

// planLanes warns of the stores that can fit no source.
func (j judge) planLanes(components []engine.Component) {
	j.findKeys(components, mapping.Unchanged())
	for _, key := range j.Keys {
		if len(key.origins) == 0 {
			j.Slowdowns = append(j.Slowdowns, key.Misfit())
		}
	}
}

// keepBody are the processors that leave a message as it is, apart from what their children do.
var keepBody = []string{
	"benchmark", "catch", "change_filter", "for_each", "group_by_value", "log", "metric", "noop", "parallel",
	"processors", "rate_limit", "resource", "retry", "sleep", "split", "switch", "try",
}

var setsMetadata = regexp.MustCompile(`\bmeta\b\s*"?([^"=\s(]*)"?\s*=`)

// findKeys walks components that a change passes in this order.
func (j judge) findKeys(components []engine.Component, done mapping.Copies) mapping.Copies {
	for _, c := range components {
		batching, children := childrenOf(c)
		if c.Kind == engine.Output {
			done = j.findKeys(slices.Concat(c.Processors, batching), done)
		}
		if key, has := keyOf(c, done); has {
			j.Keys = append(j.Keys, key)
		}
		done = j.findKeysBelow(c, children, done)
		if c.Kind == engine.Input {
			done = j.findKeys(slices.Concat(batching, c.Processors), done)
		}
	}
	return done
}

func (j judge) findKeysBelow(c engine.Component, children []engine.Component, before mapping.Copies) mapping.Copies {
	if c.Kind == engine.Input && IsOurs(c) {
		return before // its only child takes dead letters
	}
	if name := (componentName{c.Kind, c.Text}); c.Name == "resource" && !slices.Contains(j.following, name) {
		if target, found := j.resources(c.Kind, c.Text); found {
			j.following, children = append(slices.Clip(j.following), name), []engine.Component{target}
		}
	}
	if c.Kind == engine.Processor {
		before = afterProcessor(c, before)
	}
	after, lists := before, listsOf(children)
	if c.Kind != engine.Processor {
		lists = slices.Collect(slices.Chunk(children, 1))
	}
	for _, list := range lists {
		after = after.Or(before, j.findKeys(list, before))
	}
	return after
}

// afterProcessor leaves out what the processor's children do.
func afterProcessor(c engine.Component, done mapping.Copies) mapping.Copies {
	switch isWrite := c.Name == "cache" && c.Config["operator"] != "get"; {
	case IsMapping(c):
		return done.After(c.Text, c.Name == "mutation")
	case IsForeign(c):
		return done.Forget()
	case !isWrite && !slices.Contains(keepBody, c.Name):
		done = done.Forget(mapping.Body)
	}
	for _, match := range setsMetadata.FindAllStringSubmatch(strings.Join(Texts(c), "\n"), -1) {
		done = done.Forget(append([]string{mapping.Metadata}, strings.Fields(match[1])...)...)
	}
	return done
}

// keyOf returns false for a component whose config names nothing that it overwrites.
func keyOf(c engine.Component, done mapping.Copies) (StoreKey, bool) {
	field := func(name, otherwise string) string {
		if value, isSet := c.Config[name]; isSet {
			return text(value)
		}
		return otherwise
	}
	var name string
	switch c.Kind + " " + c.Name {
	case "output redis_writer":
		if strings.EqualFold(field("mode", "invalidate"), "invalidate") {
			return StoreKey{}, false // deletes may come in any order
		}
		name = field("key", "")
	case "output search_writer":
		name = field("index", "") + "/" + field("id", "${! this.key }")
	case "output kafka_producer":
		name = field("key", "${! @key }/${! @kafka_key }")
	case "output cache", "processor cache":
		if store, _ := storeOf(c); store.isRead {
			return StoreKey{}, false
		}
		name = field("key", "")
	case "output http_client", "processor http":
		name = field("url", "")
		if strings.EqualFold(field("verb", ""), "GET") || !readsRow(name) {
			return StoreKey{}, false
		}
	case "output file":
		if field("codec", "") != "all-bytes" {
			return StoreKey{}, false
		}
		name = field("path", "")
	case "output line_protocol", "output sql_writer", "output inproc":
	default:
		return StoreKey{}, false
	}
	return keyIn(c, name, done), true
}

// readsRow reports whether an address can differ between two rows of a table.
func readsRow(address string) bool {
	isOfTable := func(name string) bool {
		return slices.Contains([]string{"op", "database", "schema", "table", "kafka_topic", "kafka_partition"}, name)
	}
	parts, _ := mapping.Split(address)
	return slices.ContainsFunc(parts, func(part mapping.Part) bool {
		reads := mapping.Analyze(part.Text)
		return part.IsExpression && (slices.ContainsFunc(reads.Metadata, func(name string) bool { return !isOfTable(name) }) ||
			slices.ContainsFunc(reads.Fields, func(f mapping.Field) bool { return len(f.Path) == 0 || !isOfTable(f.Path[0]) }))
	})
}

func keyIn(c engine.Component, name string, done mapping.Copies) StoreKey {
	key := StoreKey{User: c}
	parts, _ := mapping.Split(name)
	parts = slices.DeleteFunc(parts, func(part mapping.Part) bool { return part.Text == "" })
	for i, part := range parts {
		if !part.IsExpression {
			continue
		}
		if i > 0 && parts[i-1].IsExpression {
			key.origins = nil // with nothing between them, 1 and 23 are 12 and 3
		}
		if origin := done.Origin(part.Text); origin != nil {
			key.origins = append(key.origins, origin)
		}
	}
	return key
}
