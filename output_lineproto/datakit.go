package lineproto

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/point"
)

// categories are those of DataKit's write API.
var categories = []string{"metric", "logging", "tracing", "object", "custom_object", "network", "keyevent", "security", "rum"}

// unwritableCategories are known to DataKit, but not to its write API.
var unwritableCategories = []string{"profiling", "unknown", "dynamic_dw"}

// amendmentWarnings are for the changes by DataKit that lose nothing, and so are
// no reject. Each is under the key that it adds or changes.
var amendmentWarnings = map[string]string{
	"status": "DataKit gives a log with no status the status info",
	"name":   "DataKit gives an object with no name the name default; add a name to tell objects apart",
	"time": "DataKit gives a point that is over two hours from now the time of its arrival, and keeps its own in the field " + originalTime +
		"; to keep times, turn off DataKit's io.auto_timestamp_correction",
}

// dataKit is what an output needs for that target alone.
type dataKit struct {
	category      string // of a message that names none
	maxPointBytes int

	amended          *service.MetricCounter
	warnedOfCategory sync.Once
}

func newDataKit(f fields.Reader, res *service.Resources) *dataKit {
	return &dataKit{
		category: f.Enum(fieldCategory, categories...), maxPointBytes: f.IntAtLeast(fieldMaxPointBytes, 2*addedBytes),
		amended: res.Metrics().NewCounter("sluice_line_protocol_amended_total", "reason"),
	}
}

func (e *encoder) categoryOf(item *message.Item) string {
	written := item.Extra(point.MetaCategory)
	category := cmp.Or(strings.ToLower(written), e.dataKit.category)
	switch {
	case category == "metrics":
		return "metric"
	case slices.Contains(categories, category):
	case slices.Contains(unwritableCategories, category):
		e.fail(failure.Rejectf("DataKit takes no writes in the category %s", point.Quote(category)).
			WithFix("set the handle's X-category, or the metadata %s, to one of %s", point.MetaCategory, strings.Join(categories, ", ")))
	default:
		e.dataKit.warnedOfCategory.Do(func() {
			e.res.Logger().Warnf("DataKit has no category %s, so such points go to tracing, as in its own kafkamq", point.Quote(category))
		})
		return "tracing"
	}
	return category
}

// DataKit cuts a point to these limits, which none of its settings change.
const (
	dataKitMeasurement = 1024
	dataKitKey         = 256
	dataKitTagValue    = 1024
	dataKitString      = 32 << 20
	dataKitTags        = 256
	dataKitFields      = 1024

	dataKitTimeRange = 2 * time.Hour
	originalTime     = "__orig_time"

	// bytesPerKey is what DataKit counts for a key beside its text and its value's.
	bytesPerKey = 13
	// addedBytes is room for the tags and notes that it adds before it measures a point.
	addedBytes = 1024
)

// categoryRules are what the write API does to one category. kafkamq did none of it.
type categoryRules struct {
	noText bool
	// measurementKey is dropped, as is date, and is later filled from the measurement.
	// In such a category, a dot in a key becomes an underscore.
	measurementKey string
	// requiredKey is added if it is missing, which is an amendment.
	requiredKey string
	// addedTags give way to a tag of the point, but overwrite a field.
	addedTags []string
}

var rulesByCategory = map[string]categoryRules{
	"metric":  {noText: true},
	"logging": {measurementKey: "source", requiredKey: "status"},
	"object":  {measurementKey: "class", requiredKey: "name"},
	"rum":     {addedTags: []string{"city", "country", "ip", "isp", "province"}},
}

func wouldChange(format string, args ...any) *failure.Error {
	return failure.Rejectf("DataKit would "+format, args...)
}

// checkForDataKit rejects a point that would lose something, and counts one that would
// only gain. The tags must be sorted and the fields settled.
func (e *encoder) checkForDataKit(rules categoryRules) {
	p := &e.point
	if len(p.Measurement) > dataKitMeasurement {
		e.fail(wouldChange("cut the measurement %s to %d bytes", point.Quote(p.Measurement), dataKitMeasurement).WithFix("shorten it in a mapping"))
	}
	size := len(p.Measurement) + e.checkTags(&rules) + e.checkFields(&rules) + addedBytes
	if size > e.dataKit.maxPointBytes {
		e.fail(wouldChange("drop the point, whose %d bytes are over its limit of %d", size, e.dataKit.maxPointBytes).
			WithFix("shorten it in a mapping, or raise both DataKit's dataway.max_raw_body_size and %s", fieldMaxPointBytes))
	}
	if rules.requiredKey != "" && !hasKey(p, rules.requiredKey) {
		e.amendments[rules.requiredKey]++
	}
	switch at := time.Unix(0, p.Time); {
	case p.Time == 0 || time.Since(at).Abs() <= dataKitTimeRange:
	case p.Time < 0 || hasKey(p, originalTime):
		e.fail(wouldChange("replace the point's time, %s, and keep no trace of it", at.UTC().Format(time.RFC3339)).
			WithFix("give it a time after 1970, and no key %s", originalTime))
	default:
		e.amendments["time"]++
	}
}

func (e *encoder) checkTags(rules *categoryRules) (size int) {
	count := len(e.point.Tags)
	for _, key := range rules.addedTags {
		if !hasTag(&e.point, key) {
			count++
		}
	}
	if count > dataKitTags {
		e.fail(wouldChange("drop tags: it keeps %d, and the point would have %d", dataKitTags, count).WithFix("make some of them fields"))
	}
	for _, tag := range e.point.Tags {
		e.checkKey(rules, tag.Key, point.Value{Kind: point.String, Text: tag.Value})
		if len(tag.Value) > dataKitTagValue {
			e.fail(wouldChange("cut the value of the tag %s to %d bytes", point.Quote(tag.Key), dataKitTagValue).
				WithFix("shorten it in a mapping, or make it a field"))
		}
		size += bytesPerKey + len(tag.Key) + len(tag.Value)
	}
	return size
}

func (e *encoder) checkFields(rules *categoryRules) (size int) {
	count := 0
	for _, field := range e.point.Fields {
		if field.Kind == point.Null {
			continue
		}
		e.checkKey(rules, field.Key, field.Value)
		isText, valueBytes := field.Kind == point.String || field.Kind == point.Escaped || field.Kind == point.Nested, 8
		if isText {
			valueBytes = textBytes(field.Value)
		}
		count++
		switch {
		case count > dataKitFields:
			e.fail(wouldChange("drop fields: it keeps %d", dataKitFields).WithFix("split the point in a mapping"))
		case hasTag(&e.point, field.Key), slices.Contains(rules.addedTags, field.Key):
			e.fail(wouldChange("overwrite the field %s with the tag of that name", point.Quote(field.Key)).WithFix("rename the field in a mapping"))
		case isText && rules.noText:
			e.fail(wouldChange("drop the field %s, since a metric can hold no text", point.Quote(field.Key)).
				WithFix("make it a tag or delete it in a mapping, list it in %s if it is a number, or use another category", fieldFloatFields))
		case valueBytes > dataKitString:
			e.fail(wouldChange("cut the field %s to %d MiB", point.Quote(field.Key), dataKitString>>20).WithFix("shorten it in a mapping"))
		}
		size += bytesPerKey + len(field.Key) + valueBytes
	}
	return size
}

// textBytes spares a short text the work of undoing its escapes, and may overstate it.
func textBytes(v point.Value) int {
	if len(v.Text) > addedBytes {
		v = v.Unescaped()
	}
	return len(v.Text)
}

func (e *encoder) checkKey(rules *categoryRules, key string, value point.Value) {
	const fix = "rename it in a mapping"
	switch {
	case len(key) > dataKitKey:
		e.fail(wouldChange("cut the key %s to %d bytes", point.Quote(key), dataKitKey).WithFix(fix))
	case rules.measurementKey == "":
	case strings.Contains(key, "."):
		e.fail(wouldChange("rename the key %s, since in this category a key can hold no dot", point.Quote(key)).WithFix(fix))
	case key == "date", key == rules.measurementKey && value.Unescaped() != point.Value{Kind: point.String, Text: e.point.Measurement}:
		e.fail(wouldChange("drop the key %s, which it keeps for itself in this category", point.Quote(key)).WithFix(fix))
	}
}

func hasTag(p *point.Point, key string) bool {
	_, found := slices.BinarySearchFunc(p.Tags, key, func(tag point.Tag, key string) int { return strings.Compare(tag.Key, key) })
	return found
}

func hasKey(p *point.Point, key string) bool {
	return hasTag(p, key) || slices.ContainsFunc(p.Fields, func(f point.Field) bool { return f.Key == key && f.Kind != point.Null })
}
