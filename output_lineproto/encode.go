package lineproto

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/point"
)

// lines are encoded points. A string can hold a line break, so only ends tells
// where each of them stops.
type lines struct {
	category string
	text     []byte
	ends     []int
	// sources are the indexes of the points' messages in the batch.
	sources []int
}

// split keeps the order within each part.
func (l *lines) split(isLate []bool) (early, late *lines) {
	early, late = &lines{}, &lines{}
	if isLate == nil {
		return l, late
	}
	early.text, early.ends, early.sources = make([]byte, 0, len(l.text)), make([]int, 0, len(l.ends)), make([]int, 0, len(l.ends))
	start := 0
	for i, end := range l.ends {
		part := early
		if isLate[i] {
			part = late
		}
		part.text = append(part.text, l.text[start:end]...)
		part.ends, part.sources, start = append(part.ends, len(part.text)), append(part.sources, l.sources[i]), end
	}
	return early, late
}

// encoder holds the state of one write.
type encoder struct {
	*output
	bounds  limits
	stamper *stamper
	// awaitTurn comes before anything that depends on order.
	awaitTurn func() error
	// footprint is nil unless the batch may overlap with others.
	footprint *footprint
	hints     map[[2]string]hints // by the two lists of the metadata
	point     point.Point
	row       []point.Field
	// fault is the first that the message at hand has, and ends the write.
	fault error

	groups []*lines
	// room and messages are how much to expect, which only the first group reserves.
	room, messages    int
	skips, amendments map[string]int64 // by reason
}

func (e *encoder) add(item *message.Item, index int) error {
	if isPoint, err := e.read(item); err != nil || !isPoint {
		return err
	}
	hints, group := e.hintsOf(item), e.groupOf(item)
	group.text = e.appendLine(group.text, hints)
	if e.dataKit != nil && e.fault == nil {
		e.checkForDataKit(rulesByCategory[group.category])
	}
	group.ends, group.sources = append(group.ends, len(group.text)), append(group.sources, index)
	return e.fault
}

func (e *encoder) fail(err error) {
	if e.fault == nil {
		e.fault = err
	}
}

func (e *encoder) read(item *message.Item) (isPoint bool, err error) {
	switch body := item.Body(); {
	case len(body) == 0:
		e.skips["empty"]++ // a tombstone too: points cannot be deleted by key
	case e.columns != nil:
		isPoint, err = e.readChange(item)
	default:
		if err := e.point.ParseJSON(jsonscan.String(body), e.times.For(item.Extra(point.MetaTimeUnit))); err != nil {
			return false, failure.Rejectf("the message is not a point: %w", err).WithFix(pointShape)
		}
		isPoint = true
	}
	if isPoint && e.measurement != nil {
		e.point.Measurement, err = fields.Evaluate(fieldMeasurement, e.measurement, item.Message())
	}
	return isPoint, err
}

const pointShape = "map it to {measurement, tags, fields, time}, or set " + fieldFieldColumns + " for a change event"

func (e *encoder) groupOf(item *message.Item) *lines {
	var category string
	if e.dataKit != nil {
		category = e.categoryOf(item)
	}
	for _, group := range e.groups {
		if group.category == category {
			return group
		}
	}
	group := &lines{category: category, text: make([]byte, 0, e.room), ends: make([]int, 0, e.messages), sources: make([]int, 0, e.messages)}
	e.groups, e.room, e.messages = append(e.groups, group), 0, 0
	return group
}

func (e *encoder) appendLine(dst []byte, hints hints) []byte {
	if len(e.point.Fields) == 0 {
		e.fail(failure.Rejectf("the message has no fields").WithFix(pointShape))
	}
	start := len(dst)
	dst = e.appendSeries(dst)
	seriesEnd := len(dst)
	dst = e.appendFields(dst, hints)
	e.fail(e.bounds.check(&e.point))
	at := e.point.Time
	if at == 0 && e.fault == nil {
		e.fail(e.awaitTurn())
	}
	if at == 0 && e.fault == nil {
		at = e.stamper.stamp(dst[start:seriesEnd], dst[start:])
	}
	if e.footprint != nil {
		e.footprint.add(&e.point, dst[start:seriesEnd], at)
	}
	return append(strconv.AppendInt(append(dst, ' '), at, 10), '\n')
}

func (e *encoder) appendSeries(dst []byte) []byte {
	p := &e.point
	dst = e.appendName(dst, p.Measurement, asMeasurement)
	p.Tags = slices.DeleteFunc(p.Tags, func(tag point.Tag) bool { return tag.Value == "" })
	slices.SortFunc(p.Tags, func(a, b point.Tag) int { return strings.Compare(a.Key, b.Key) })
	for i, tag := range p.Tags {
		if i > 0 && tag.Key == p.Tags[i-1].Key {
			e.fail(failure.Rejectf("the tag %s is given twice", point.Quote(tag.Key)))
		}
		dst = e.appendKey(append(dst, ','), tag.Key, asTagKey)
		dst = e.appendName(dst, tag.Value, asTagValue)
	}
	return dst
}

func (e *encoder) appendFields(dst []byte, hints hints) []byte {
	separator := byte(' ')
	for i := range e.point.Fields {
		field := &e.point.Fields[i] // settled in the point itself, for the checks that follow
		if field.Kind == point.Null {
			continue
		}
		e.fail(e.settle(field, hints))
		if field.Kind == point.Null {
			e.skips[skipTextField]++
			continue
		}
		dst = e.appendKey(append(dst, separator), field.Key, asFieldKey)
		dst, separator = appendValue(dst, field.Value), ','
	}
	if separator == ' ' {
		e.fail(failure.Rejectf("the point %s has no field that the server can store: none takes null, and VictoriaMetrics takes no text", point.Quote(e.point.Measurement)).
			WithFix("add a field in a mapping, or drop the point with deleted()"))
	}
	return dst
}

func (e *encoder) appendKey(dst []byte, key string, as role) []byte {
	if e.target.reserves(key, as) {
		e.fail(failure.Rejectf("%s %q is one that the server keeps for itself", as, key).WithFix("rename it in a mapping"))
	}
	return append(e.appendName(dst, key, as), '=')
}
