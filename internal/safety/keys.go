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
	// IsWhole is set if the name holds all of the source's key. Otherwise it holds Columns.
	IsWhole bool
	Columns []string
}

// Misfit is nil if rows with these key columns never share a name. It takes none for a
// table with no key, and for a Kafka record.
func (k StoreKey) Misfit(keyColumns []string) error {
	isLeftOut := func(column string) bool { return !slices.Contains(k.Columns, column) }
	if k.IsWhole || len(keyColumns) > 0 && !slices.ContainsFunc(keyColumns, isLeftOut) {
		return nil
	}
	fix := "name what it writes by the whole key, as in ${! @key }, ${! @key.parse_json().id } or ${! @kafka_key }, or remove " + FieldLanes
	if k.User.Name == "line_protocol" || k.User.Name == "inproc" {
		fix = "remove " + FieldLanes
	}
	return failure.Retryf("%s may write changes with different keys under one name, so they are sent in one lane", nameOf(k.User)).WithFix("%s", fix)
}

// HasLanes reports whether one of the stream's inputs asks for several lanes.
func (p *Plan) HasLanes() bool {
	return slices.ContainsFunc(p.Sources, func(c engine.Component) bool { return number(c.Config[FieldLanes]) > 1 })
}

// planLanes warns of the stores that fit no table.
func (j judge) planLanes(components []engine.Component) {
	j.findKeys(components, rewrites{})
	for _, key := range j.Keys {
		if err := key.Misfit(key.Columns); err != nil {
			j.Slowdowns = append(j.Slowdowns, err)
		}
	}
}

// rewrites says what processors may have done to a change on its way to a component.
type rewrites struct{ body, keyMetadata bool }

// keepBody are the processors that leave a message as it is, apart from what their children do.
var keepBody = []string{
	"benchmark", "catch", "change_filter", "for_each", "group_by_value", "log", "metric", "noop", "parallel",
	"processors", "rate_limit", "resource", "retry", "sleep", "split", "switch", "try",
}

var setsKeyMetadata = regexp.MustCompile(`\bmeta\s*("?(kafka_)?key"?\s*)?=`).MatchString

// findKeys walks components that a change passes in this order.
func (j judge) findKeys(components []engine.Component, done rewrites) rewrites {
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

func (j judge) findKeysBelow(c engine.Component, children []engine.Component, before rewrites) rewrites {
	if c.Kind == engine.Input && IsOurs(c) {
		return before // its only child takes dead letters
	}
	if name := (componentName{c.Kind, c.Text}); c.Name == "resource" && !slices.Contains(j.following, name) {
		if target, found := j.resources(c.Kind, c.Text); found {
			j.following, children = append(slices.Clip(j.following), name), []engine.Component{target}
		}
	}
	if c.Kind == engine.Processor {
		isWrite := c.Name == "cache" && c.Config["operator"] != "get"
		before.body = before.body || !isWrite && !slices.Contains(keepBody, c.Name)
		before.keyMetadata = before.keyMetadata || IsForeign(c) || slices.ContainsFunc(Texts(c), setsKeyMetadata)
	}
	after, lists := before, listsOf(children)
	if c.Kind != engine.Processor {
		lists = slices.Collect(slices.Chunk(children, 1))
	}
	for _, list := range lists {
		done := j.findKeys(list, before)
		after = rewrites{after.body || done.body, after.keyMetadata || done.keyMetadata}
	}
	return after
}

// keyOf returns false for a component whose config names nothing that it overwrites.
func keyOf(c engine.Component, done rewrites) (StoreKey, bool) {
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
		name = field("key", "${! @key }")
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
	case "output line_protocol", "output inproc":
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

// keyExpression matches the usual ways to write the key or a column, followed by methods that
// keep distinct values distinct, or stand in for a missing one. The groups are a key in the metadata, one in the body, and a column.
var keyExpression = regexp.MustCompile(`^(?:` +
	`(@(?:kafka_)?key|meta(?:data)?\("(?:kafka_)?key"\))(?:\.parse_json\(\))?|` +
	`this\.(key)|this\.(?:after|before|after\.or\(this\.before\))` +
	`)(?:\.(\w+))?(?:\.(?:string|escape_url_query|escape_url_path|encode|hash|or|catch)\((?:"\w*"|\d+)?\))*(?: *\| *"\w*")?$`)

var (
	jsonCall    = regexp.MustCompile(`^json\("([\w.]+)"\)`)
	eitherImage = regexp.MustCompile(`^this\.after\.(\w+)\.or\(this\.before\.(\w+)\)`)
)

// plainly rewrites the other spellings of a field.
func plainly(expression string) string {
	expression = jsonCall.ReplaceAllString(strings.TrimSpace(expression), "this.$1")
	if match := eitherImage.FindStringSubmatch(expression); match != nil && match[1] == match[2] {
		return "this.after." + match[1] + expression[len(match[0]):]
	}
	return expression
}

func keyIn(c engine.Component, name string, done rewrites) StoreKey {
	key := StoreKey{User: c}
	parts, _ := mapping.Split(name)
	parts = slices.DeleteFunc(parts, func(part mapping.Part) bool { return part.Text == "" })
	for i, part := range parts {
		if part.IsExpression && i > 0 && parts[i-1].IsExpression {
			key.Columns = nil // with nothing between them, 1 and 23 are 12 and 3
		}
		match := keyExpression.FindStringSubmatch(plainly(part.Text))
		if !part.IsExpression || match == nil {
			continue
		}
		switch inMetadata, column := match[1] != "", match[3]; {
		case inMetadata && done.keyMetadata, !inMetadata && done.body:
		case column != "":
			key.Columns = append(key.Columns, column)
		case inMetadata || match[2] != "":
			key.IsWhole = true
		}
	}
	return key
}
