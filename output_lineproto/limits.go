package lineproto

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/point"
)

const (
	day              = 24 * time.Hour
	limitsLast       = time.Minute
	longestRetention = 200 * 365 * day
)

// limits are those past which a server drops, cuts or hides data, and still
// answers 204. Zero is no limit.
type limits struct {
	now               time.Time
	retention, future time.Duration
	labels            labelLimits
	// risks are the limits that cannot be checked.
	risks []error
}

func (l *limits) check(p *point.Point) error {
	switch at := time.Unix(0, p.Time).UTC(); {
	case p.Time == 0:
	case l.retention > 0 && at.Before(l.now.Add(-l.retention)):
		return failure.Rejectf("the point's time, %s, is beyond the retention of %v", at.Format(time.RFC3339), l.retention).
			WithFix("lengthen the server's retention, and %s if it is set, or correct the time", fieldRetention)
	case l.future > 0 && at.After(l.now.Add(l.future)):
		return failure.Rejectf("the point's time, %s, is more than %v ahead, so the server would drop it", at.Format(time.RFC3339), l.future).
			WithFix("correct the time, or time_unit")
	}
	return l.labels.check(p)
}

// limitsProbe asks the server for its limits, now and then.
type limitsProbe struct {
	*server
	// These three are settings, which override what the server tells.
	retention          time.Duration
	labels, labelValue int
	address            string
	// flags are VictoriaMetrics's. They outlast an answer that has none, as from a proxy in trouble.
	flags map[string]string

	mu    sync.Mutex // guards all below
	known limits
	asked time.Time
}

// newLimitsProbe is nil for a server that tells when it refuses a point.
func newLimitsProbe(f fields.Reader, s *server) *limitsProbe {
	for _, setting := range []string{fieldMaxLabels, fieldMaxLabelValueBytes} {
		if f.Has(setting) && !s.target.onlyFloats {
			f.Check(setting, errors.New("it is only for victoriametrics"))
		}
	}
	retention := f.DurationAtLeast(fieldRetention, 1)
	if retention == 0 && !s.target.onlyFloats && !s.target.hidesExpired {
		return nil
	}
	return &limitsProbe{
		server: s, retention: retention, labels: f.IntAtLeast(fieldMaxLabels, 1), labelValue: f.IntAtLeast(fieldMaxLabelValueBytes, 1),
		address: strings.TrimSpace(f.String(fieldURL)), flags: map[string]string{},
	}
}

func (p *limitsProbe) current(ctx context.Context) (limits, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.asked) > limitsLast {
		found, err := p.find(ctx)
		if err != nil {
			return found, err
		}
		if p.asked.IsZero() || len(found.risks) > len(p.known.risks) {
			for _, risk := range found.risks {
				p.res.Logger().Warn(risk.Error())
			}
		}
		p.known, p.asked = found, time.Now()
	}
	p.known.now = time.Now()
	return p.known, nil
}

func (p *limitsProbe) find(ctx context.Context) (limits, error) {
	switch {
	case p.target.onlyFloats:
		return p.victoriaLimits(ctx)
	case p.retention > 0:
		return limits{retention: p.retention}, nil
	}
	return p.influxDB3Limits(ctx)
}

// ask returns no text if the server will not tell.
func (s *server) ask(ctx context.Context, path string, query url.Values) ([]byte, error) {
	reply, err := s.client.Do(ctx, httpclient.Request{Method: http.MethodGet, Path: path, Query: query})
	switch {
	case err != nil:
		return nil, err
	case reply.Status >= http.StatusBadGateway: // a proxy whose server is away
		return nil, s.client.Failure(reply)
	case !reply.OK():
		return nil, nil
	}
	return reply.Body, nil
}

var errNoInfluxDB3Retention = errors.New("InfluxDB 3 does not tell its retention, as before 3.2 or to a token that may only write, " +
	"and hides older points without an error; fix: if the database has a retention, set " + fieldRetention)

func (s *server) influxDB3Limits(ctx context.Context) (limits, error) {
	text, err := s.ask(ctx, "api/v3/query_sql", url.Values{
		"db": {"_internal"}, "format": {"json"}, "q": {"SELECT database_name, retention_period_ns FROM system.databases"},
	})
	if err != nil {
		return limits{}, err
	}
	databases := gjson.ParseBytes(text)
	if !databases.IsArray() || !gjson.ValidBytes(text) {
		return limits{risks: []error{errNoInfluxDB3Retention}}, nil
	}
	for _, database := range databases.Array() {
		if database.Get("database_name").Str == s.query.Get("db") {
			return limits{retention: time.Duration(min(database.Get("retention_period_ns").Num, float64(longestRetention)))}, nil
		}
	}
	return limits{}, nil
}
