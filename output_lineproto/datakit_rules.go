package lineproto

import (
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/point"
)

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
	// requiredKey is added if it is missing, which is the amendment.
	requiredKey string
	amendment   amendment
	// addedTags give way to a tag of the point, but overwrite a field.
	addedTags []string
}

var rulesByCategory = map[string]categoryRules{
	"metric":  {noText: true},
	"logging": {measurementKey: "source", requiredKey: "status", amendment: addsStatus},
	"object":  {measurementKey: "class", requiredKey: "name", amendment: addsName},
	"rum":     {addedTags: []string{"city", "country", "ip", "isp", "province"}},
}

func wouldChange(format string, args ...any) *failure.Error {
	return failure.Rejectf("DataKit would "+format, args...)
}

// check rejects a point that would lose something, and counts one that would only gain.
// The tags must be sorted and the fields settled.
func (d *dataKit) check(p *point.Point, category string, counts *amendments) error {
	rules := rulesByCategory[category]
	if len(p.Measurement) > dataKitMeasurement {
		return wouldChange("cut the measurement %s to %d bytes", point.Quote(p.Measurement), dataKitMeasurement).WithFix("shorten it in a mapping")
	}
	tagBytes, err := rules.checkTags(p)
	if err != nil {
		return err
	}
	fieldBytes, err := rules.checkFields(p)
	if err != nil {
		return err
	}
	if size := len(p.Measurement) + tagBytes + fieldBytes + addedBytes; size > d.maxPointBytes {
		return wouldChange("drop the point, whose %d bytes are over its limit of %d", size, d.maxPointBytes).
			WithFix("shorten it in a mapping, or raise both DataKit's dataway.max_raw_body_size and %s", fieldMaxPointBytes)
	}
	if rules.requiredKey != "" && !hasKey(p, rules.requiredKey) {
		counts[rules.amendment]++
	}
	if p.Time == 0 || time.Since(time.Unix(0, p.Time)).Abs() <= dataKitTimeRange {
		return nil
	}
	if p.Time < 0 || hasKey(p, originalTime) {
		return wouldChange("replace the point's time, %s, and keep no trace of it", time.Unix(0, p.Time).UTC().Format(time.RFC3339)).
			WithFix("give it a time after 1970, and no key %s", originalTime)
	}
	counts[movesTime]++
	return nil
}

func (r *categoryRules) checkTags(p *point.Point) (size int, err error) {
	count := len(p.Tags)
	for _, key := range r.addedTags {
		if !hasTag(p, key) {
			count++
		}
	}
	if count > dataKitTags {
		return 0, wouldChange("drop tags: it keeps %d, and the point would have %d", dataKitTags, count).WithFix("make some of them fields")
	}
	for _, tag := range p.Tags {
		if err := r.checkKey(p, tag.Key, point.Value{Kind: point.String, Text: tag.Value}); err != nil {
			return 0, err
		}
		if len(tag.Value) > dataKitTagValue {
			return 0, wouldChange("cut the value of the tag %s to %d bytes", point.Quote(tag.Key), dataKitTagValue).WithFix("shorten it in a mapping, or make it a field")
		}
		size += bytesPerKey + len(tag.Key) + len(tag.Value)
	}
	return size, nil
}

func (r *categoryRules) checkFields(p *point.Point) (size int, err error) {
	count := 0
	for _, field := range p.Fields {
		if field.Kind == point.Null {
			continue
		}
		if err := r.checkKey(p, field.Key, field.Value); err != nil {
			return 0, err
		}
		isText, valueBytes := field.Kind == point.String || field.Kind == point.Escaped || field.Kind == point.Nested, 8
		if isText {
			valueBytes = textBytes(field.Value)
		}
		count++
		switch {
		case count > dataKitFields:
			return 0, wouldChange("drop fields: it keeps %d", dataKitFields).WithFix("split the point in a mapping")
		case hasTag(p, field.Key), slices.Contains(r.addedTags, field.Key):
			return 0, wouldChange("overwrite the field %s with the tag of that name", point.Quote(field.Key)).WithFix("rename the field in a mapping")
		case isText && r.noText:
			return 0, wouldChange("drop the field %s, since a metric can hold no text", point.Quote(field.Key)).
				WithFix("make it a tag or delete it in a mapping, list it in %s if it is a number, or use another category", fieldFloatFields)
		case valueBytes > dataKitString:
			return 0, wouldChange("cut the field %s to %d MiB", point.Quote(field.Key), dataKitString>>20).WithFix("shorten it in a mapping")
		}
		size += bytesPerKey + len(field.Key) + valueBytes
	}
	return size, nil
}

// textBytes spares a short text the work of undoing its escapes, and may overstate it.
func textBytes(v point.Value) int {
	if len(v.Text) > addedBytes {
		v = v.Unescaped()
	}
	return len(v.Text)
}

func (r *categoryRules) checkKey(p *point.Point, key string, value point.Value) error {
	const fix = "rename it in a mapping"
	switch {
	case len(key) > dataKitKey:
		return wouldChange("cut the key %s to %d bytes", point.Quote(key), dataKitKey).WithFix(fix)
	case r.measurementKey == "":
	case strings.Contains(key, "."):
		return wouldChange("rename the key %s, since in this category a key can hold no dot", point.Quote(key)).WithFix(fix)
	case key == "date", key == r.measurementKey && value.Unescaped() != point.Value{Kind: point.String, Text: p.Measurement}:
		return wouldChange("drop the key %s, which it keeps for itself in this category", point.Quote(key)).WithFix(fix)
	}
	return nil
}

func hasTag(p *point.Point, key string) bool {
	_, found := slices.BinarySearchFunc(p.Tags, key, func(tag point.Tag, key string) int { return strings.Compare(tag.Key, key) })
	return found
}

func hasKey(p *point.Point, key string) bool {
	return hasTag(p, key) || slices.ContainsFunc(p.Fields, func(f point.Field) bool { return f.Key == key && f.Kind != point.Null })
}
