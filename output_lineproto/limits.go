package lineproto

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/point"
)

const (
	day         = 24 * time.Hour
	limitsLast  = time.Minute
	maxLabelKey = 256
)

var errUnknownRetention = errors.New("VictoriaMetrics does not tell its retention at /metrics, and drops older points without an error; fix: set " + fieldRetention)

// limits are those past which VictoriaMetrics drops or cuts data and still
// answers 204. Zero is no limit.
type limits struct {
	now                   time.Time
	retention, future     time.Duration
	labels, maxLabelValue int
}

func (l *limits) check(p *point.Point) error {
	if l.now.IsZero() {
		return nil
	}
	switch at := time.Unix(0, p.Time).UTC(); {
	case p.Time == 0:
	case l.retention > 0 && at.Before(l.now.Add(-l.retention)):
		return failure.Rejectf("the point's time, %s, is beyond the retention of %v", at.Format(time.RFC3339), l.retention).
			WithFix("raise the server's -retentionPeriod, or correct the time")
	case at.After(l.now.Add(l.future)):
		return failure.Rejectf("the point's time, %s, is more than %v ahead, so the server would drop it", at.Format(time.RFC3339), l.future).
			WithFix("correct the time, or time_unit")
	}
	if l.labels > 0 && len(p.Tags) > l.labels {
		return failure.Rejectf("the point has %d tags, and the server keeps %d", len(p.Tags), l.labels).WithFix("raise the server's -maxLabelsPerTimeseries")
	}
	for _, tag := range p.Tags {
		if len(tag.Key) > maxLabelKey || l.maxLabelValue > 0 && len(tag.Value) > l.maxLabelValue {
			return failure.Rejectf("the server would cut the tag %s: it keeps %d bytes of a key and %d of a value", point.Quote(tag.Key), maxLabelKey, l.maxLabelValue).
				WithFix("shorten it, or raise the server's -maxLabelValueLen")
		}
	}
	return nil
}

// limitsProbe reads the limits from the flags that the server lists among its metrics.
type limitsProbe struct {
	client    *httpclient.Client
	log       *service.Logger
	retention time.Duration // overrides the server's
	// ownLabels are those that the server adds: the name, and maybe the database.
	ownLabels int

	mu    sync.Mutex // guards all below
	known limits
	asked time.Time
}

func (p *limitsProbe) current(ctx context.Context) (limits, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.asked) > limitsLast {
		found, err := p.ask(ctx)
		if err != nil {
			return found, err
		}
		if found.retention == 0 && (p.asked.IsZero() || p.known.retention > 0) {
			p.log.Warn(errUnknownRetention.Error())
		}
		p.known, p.asked = found, time.Now()
	}
	p.known.now = time.Now()
	return p.known, nil
}

var flagLine = regexp.MustCompile(`(?m)^flag\{name="(\w+)", ?value="([^"]*)"`)

func (p *limitsProbe) ask(ctx context.Context) (limits, error) {
	reply, err := p.client.Do(ctx, httpclient.Request{Method: http.MethodGet, Path: "metrics"})
	if err != nil {
		return limits{}, err
	}
	if reply.Status >= http.StatusBadGateway { // a proxy whose server is away
		return limits{}, p.client.Failure(reply)
	}
	flags := map[string]string{}
	for _, match := range flagLine.FindAllSubmatch(reply.Body, -1) {
		flags[string(match[1])] = string(match[2])
	}
	found := limits{retention: cmp.Or(p.retention, parsePeriod(flags["retentionPeriod"])), future: cmp.Or(parsePeriod(flags["futureRetention"]), 2*day)}
	found.maxLabelValue, _ = strconv.Atoi(flags["maxLabelValueLen"])
	found.labels, _ = strconv.Atoi(flags["maxLabelsPerTimeseries"])
	found.labels -= p.ownLabels
	return found, nil
}

// parsePeriod is 0 for text that it cannot read. A bare number counts months.
func parsePeriod(text string) time.Duration {
	units := map[string]time.Duration{"": 31 * day, "M": 31 * day, "s": time.Second, "h": time.Hour, "d": day, "w": 7 * day, "y": 365 * day}
	number := strings.TrimRight(text, "Mshdwy")
	count, _ := strconv.ParseFloat(number, 64)
	return time.Duration(min(count*float64(units[text[len(number):]]), float64(200*365*day)))
}
