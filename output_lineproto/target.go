package lineproto

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/fields"
)

// target is what differs between the servers.
type target struct {
	product, path, tokenScheme, precision string
	// parameters maps the settings that the server takes to their query names.
	parameters map[string]string
	required   []string
	// tick is the least difference between two times that the server keeps apart, if it is over a nanosecond.
	tick time.Duration

	noUnsigned bool
	// onlyFloats is a server that keeps every value as a float, by the millisecond.
	onlyFloats bool
	// doublesBackslash is a server that reads \\ in a name as one backslash.
	doublesBackslash bool
	// strictNames is one that may do so, and that ends a name at a tab.
	strictNames bool
	byCategory  bool
	// allOrNothing is a server that can be told to store none of a request with a bad
	// line. It then answers at once, and not after its next flush.
	allOrNothing bool
	// hidesExpired is one that takes a point beyond its retention, and never shows it.
	hidesExpired bool
}

var targets = map[string]target{
	"influxdb_v1": {
		product: "InfluxDB", path: "write", tokenScheme: "Token", precision: "ns", noUnsigned: true,
		parameters: map[string]string{fieldDatabase: "db", fieldRetentionPolicy: "rp"}, required: []string{fieldDatabase},
	},
	"influxdb_v2": {
		product: "InfluxDB", path: "api/v2/write", tokenScheme: "Token", precision: "ns",
		parameters: map[string]string{fieldOrg: "org", fieldBucket: "bucket"}, required: []string{fieldOrg, fieldBucket},
	},
	"influxdb_v3": {
		product: "InfluxDB", path: "api/v3/write_lp", precision: "nanosecond", strictNames: true, allOrNothing: true, hidesExpired: true,
		parameters: map[string]string{fieldDatabase: "db"}, required: []string{fieldDatabase},
	},
	"victoriametrics": {
		product: "VictoriaMetrics", path: "write", precision: "ns", tick: time.Millisecond, noUnsigned: true, onlyFloats: true, doublesBackslash: true,
		parameters: map[string]string{fieldDatabase: "db"},
	},
	"datakit": {product: "DataKit", path: "v1/write", precision: "n", byCategory: true},
	"stdout":  {},
}

var targetNames = slices.Sorted(maps.Keys(targets))

// readQuery takes any setting for stdout, so that a config can be tried by
// changing only its target.
func (t target) readQuery(f fields.Reader) url.Values {
	query := url.Values{"precision": {t.precision}}
	if t.allOrNothing {
		query.Set("accept_partial", "false")
	}
	for _, setting := range []string{fieldDatabase, fieldRetentionPolicy, fieldOrg, fieldBucket} {
		switch value, name := f.String(setting), t.parameters[setting]; {
		case value == "" && slices.Contains(t.required, setting):
			f.Check(setting, fmt.Errorf("the target %s needs it", f.String(fieldTarget)))
		case value != "" && name != "":
			query.Set(name, value)
		case value != "" && t.path != "":
			f.Check(setting, fmt.Errorf("the target %s has no such setting; it takes %v", f.String(fieldTarget), slices.Sorted(maps.Keys(t.parameters))))
		}
	}
	return query
}
