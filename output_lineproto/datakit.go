package lineproto

import (
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/point"
)

// categories are those of DataKit's write API.
var categories = []string{"metric", "logging", "tracing", "object", "custom_object", "network", "keyevent", "security", "rum"}

// unwritableCategories are known to DataKit, but not to its write API.
var unwritableCategories = []string{"profiling", "unknown", "dynamic_dw"}

// amendment is a change by DataKit that loses nothing, and so is no reject.
type amendment int

const (
	addsStatus amendment = iota
	addsName
	movesTime
)

var amendmentTexts = [...]struct{ reason, warning string }{
	addsStatus: {"status", "DataKit gives a log with no status the status info"},
	addsName:   {"name", "DataKit gives an object with no name the name default; add a name to tell objects apart"},
	movesTime: {"time", "DataKit gives a point that is over two hours from now the time of its arrival, and keeps its own in the field " + originalTime +
		"; to keep times, turn off DataKit's io.auto_timestamp_correction"},
}

// amendments counts the points of a write by amendment.
type amendments [len(amendmentTexts)]int64

// dataKit is what an output needs for that target alone.
type dataKit struct {
	category      string // of a message that names none
	maxPointBytes int

	log     *service.Logger
	amended *service.MetricCounter

	warnedOfCategory sync.Once
	warnedOf         [len(amendmentTexts)]sync.Once
}

func newDataKit(f fields.Reader, res *service.Resources) *dataKit {
	return &dataKit{
		category: f.Enum(fieldCategory, categories...), maxPointBytes: f.IntAtLeast(fieldMaxPointBytes, 2*addedBytes),
		log: res.Logger(), amended: res.Metrics().NewCounter("sluice_line_protocol_amended_total", "reason"),
	}
}

func (d *dataKit) categoryOf(msg *service.Message) (string, error) {
	written, _ := msg.MetaGet(point.MetaCategory)
	switch category := strings.ToLower(written); {
	case category == "":
		return d.category, nil
	case slices.Contains(categories, category):
		return category, nil
	case category == "metrics":
		return "metric", nil
	case !slices.Contains(unwritableCategories, category):
		d.warnedOfCategory.Do(func() {
			d.log.Warnf("DataKit has no category %s, so such points go to tracing, as in its own kafkamq", point.Quote(category))
		})
		return "tracing", nil
	default:
		return "", failure.Rejectf("DataKit takes no writes in the category %s", point.Quote(category)).
			WithFix("set the handle's X-category, or the metadata %s, to one of %s", point.MetaCategory, strings.Join(categories, ", "))
	}
}

func (d *dataKit) report(counts amendments) {
	for kind, count := range counts {
		if count > 0 {
			d.amended.Incr(count, amendmentTexts[kind].reason)
			d.warnedOf[kind].Do(func() { d.log.Warn(amendmentTexts[kind].warning) })
		}
	}
}
