package condition

import (
	"strings"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fields"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
)

func init() {
	spec := bloblang.NewPluginSpec().Category("Parsing").
		Description("Lists the faults in the text of a `where` or `filter`. `connect lint` uses it.")
	bloblang.MustRegisterMethodV2("sluice_condition_faults", spec, func(*bloblang.ParsedParams) (bloblang.Method, error) {
		return bloblang.StringMethod(func(source string) (any, error) {
			faults := []any{}
			if _, err := Compile(source, Rows); err != nil && strings.TrimSpace(source) != "" {
				faults = append(faults, err.Error())
			}
			return faults, nil
		}), nil
	})
}

// NewField is a config field for a condition. A Bloblang field would refuse a
// number beyond int64.
func NewField(name string) *service.ConfigField {
	return engine.LintRule(service.NewStringField(name), `root = this.string().sluice_condition_faults()`).Optional()
}

// Read compiles a field of NewField. It is nil if the field is blank.
func Read(f fields.Reader, name string, dialect Dialect) *Condition {
	if strings.TrimSpace(f.String(name)) == "" {
		return nil
	}
	compiled, err := Compile(f.String(name), dialect)
	f.Check(name, err)
	return compiled
}
