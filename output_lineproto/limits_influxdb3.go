package lineproto

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/httpclient"
)

var errNoInfluxDB3Retention = errors.New("InfluxDB 3 does not tell its retention, as before 3.2 or to a token that may only write, " +
	"and hides older points without an error; fix: if the database has a retention, set " + fieldRetention)

func (s *server) influxDB3Limits(ctx context.Context) (limits, error) {
	text, err := s.ask(ctx, httpclient.Request{Path: "api/v3/query_sql", Query: url.Values{
		"db": {"_internal"}, "format": {"json"}, "q": {"SELECT database_name, retention_period_ns FROM system.databases"},
	}})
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
