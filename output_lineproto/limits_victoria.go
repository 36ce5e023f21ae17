package lineproto

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/point"
)

// The lowest that the defaults have been in any version.
const (
	usualLabels     = 30
	usualLabelKey   = 256
	usualLabelValue = 4096
)

const fixUntoldLabels = "set " + fieldMaxLabels + " and " + fieldMaxLabelValueBytes + " to the server's -maxLabelsPerTimeseries and -maxLabelValueLen"

// labelLimits are VictoriaMetrics's. The zero value checks nothing.
type labelLimits struct {
	count, value limit
	key          int
	// own are the labels that the server adds: the name, and any that the URL gives.
	own int
}

type limit struct {
	most      int
	isAssumed bool
}

func limitOr(told, usual int) limit { return limit{cmp.Or(told, usual), told == 0} }

// exceeded stops past a limit that is only assumed: to send the point may lose
// it, and so may a reject, though the server would have kept it.
func (l limit) exceeded(fault *failure.Error) error {
	if l.isAssumed {
		return failure.Stopf("%w, unless its limit was raised, which it does not tell", fault.Err).WithFix(fixUntoldLabels)
	}
	return fault
}

func (l *labelLimits) check(p *point.Point) error {
	if l.key == 0 {
		return nil
	}
	if room := l.count.most - l.own; len(p.Tags) > room {
		return l.count.exceeded(failure.Rejectf("the point has %d tags, and the server keeps %d", len(p.Tags), room).WithFix("raise the server's -maxLabelsPerTimeseries"))
	}
	const fixLength = "shorten it, or raise the server's -maxLabelValueLen"
	for _, tag := range p.Tags {
		if len(tag.Key) > l.key {
			return failure.Rejectf("the server would cut the tag %s, or drop the point: it keeps %d bytes of a key", point.Quote(tag.Key), l.key).WithFix("shorten it in a mapping")
		}
		if len(tag.Value) > l.value.most {
			return l.value.exceeded(failure.Rejectf("the server would cut the tag %s, or drop the point: it keeps %d bytes of a value", point.Quote(tag.Key), l.value.most).WithFix(fixLength))
		}
	}
	for _, field := range p.Fields {
		if field.Kind != point.Null && len(p.Measurement)+len("_")+len(field.Key) > l.value.most {
			return l.value.exceeded(failure.Rejectf("the server would cut or drop the series of the field %s: it keeps %d bytes of a name", point.Quote(field.Key), l.value.most).WithFix(fixLength))
		}
	}
	return nil
}

// tenantPath ends the URL of a cluster, whose vminsert has its metrics above it.
var tenantPath = regexp.MustCompile(`/insert/[^/]+/influx/?(\?|$)`)

var flagLine = regexp.MustCompile(`(?m)^flag\{name="([\w.]+)", ?value="([^"]*)"`)

// victoriaLimits reads the flags that the server lists among its metrics.
func (p *limitsProbe) victoriaLimits(ctx context.Context) (limits, error) {
	path := "metrics"
	if tenantPath.MatchString(p.address) {
		path = "../../../metrics"
	}
	text, err := p.ask(ctx, path, nil)
	if err != nil {
		return limits{}, err
	}
	for _, match := range flagLine.FindAllSubmatch(text, -1) {
		p.flags[string(match[1])] = string(match[2])
	}
	// An agent's 0 is no limit of its own, and says nothing of the server behind it.
	number := func(flag string) int {
		n, _ := strconv.Atoi(p.flags[flag])
		return max(n, 0)
	}
	retention := parsePeriod(p.flags["retentionPeriod"])
	if backfill := parsePeriod(p.flags["maxBackfillAge"]); backfill > 0 {
		retention = min(retention, backfill)
	}
	found := limits{
		retention: cmp.Or(p.retention, retention), future: cmp.Or(parsePeriod(p.flags["futureRetention"]), 2*day),
		labels: labelLimits{
			count: limitOr(cmp.Or(p.labels, number("maxLabelsPerTimeseries")), usualLabels),
			value: limitOr(cmp.Or(p.labelValue, number("maxLabelValueLen")), usualLabelValue),
			key:   cmp.Or(number("maxLabelNameLen"), usualLabelKey),
			own:   1 + len(p.query["db"]) + strings.Count(p.address, "extra_label="),
		},
	}
	if found.retention == 0 {
		found.risks = append(found.risks, fmt.Errorf("VictoriaMetrics does not tell its retention at /metrics, "+
			"and drops older points without an error; fix: set %s", fieldRetention))
	}
	if found.labels.count.isAssumed || found.labels.value.isAssumed {
		found.risks = append(found.risks, fmt.Errorf("VictoriaMetrics does not tell its limits on labels at /metrics, so a point with over %d labels, "+
			"or with one of over %d bytes, will stop the pipeline; fix: %s", usualLabels, usualLabelValue, fixUntoldLabels))
	}
	for _, flag := range []string{"storage.maxHourlySeries", "storage.maxDailySeries", "remoteWrite.maxHourlySeries", "remoteWrite.maxDailySeries"} {
		if number(flag) > 0 {
			found.risks = append(found.risks, fmt.Errorf("VictoriaMetrics drops new series past its -%s without an error, which Sluice cannot foresee; fix: remove that flag", flag))
		}
	}
	return found, nil
}

// parsePeriod is 0 for text that it cannot read. A bare number counts months.
func parsePeriod(text string) time.Duration {
	units := map[string]time.Duration{"": 31 * day, "M": 31 * day, "s": time.Second, "h": time.Hour, "d": day, "w": 7 * day, "y": 365 * day}
	number := strings.TrimRight(text, "Mshdwy")
	count, _ := strconv.ParseFloat(number, 64)
	return time.Duration(min(count*float64(units[text[len(number):]]), float64(longestRetention)))
}
