// Package fields reads a component's parsed config with one error check at the
// end, and words what is wrong the same way for every component.
package fields

import (
	"fmt"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/bloblang"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mapper"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Reader keeps the first error. A field that is optional and absent reads as
// its zero value.
type Reader struct {
	conf *service.ParsedConfig
	err  *error
	path string
}

// Read starts reading conf.
func Read(conf *service.ParsedConfig) Reader { return Reader{conf: conf, err: new(error)} }

// Object reads the fields of a nested object, and shares the error.
func (r Reader) Object(name string) Reader {
	return Reader{conf: r.conf.Namespace(name), err: r.err, path: r.path + name + "."}
}

// Err returns the first error.
func (r Reader) Err() error { return *r.err }

// Check records err, if it is not nil, as a fault of the named field.
func (r Reader) Check(name string, err error) {
	if err != nil && *r.err == nil {
		*r.err = fmt.Errorf("%s%s: %w", r.path, name, err)
	}
}

// Has reports whether the field is set or has a default.
func (r Reader) Has(name string) bool { return r.conf.Contains(name) }

// Get reads a field with one of ParsedConfig's methods, as in
// Get(r, "headers", (*service.ParsedConfig).FieldStringMap).
func Get[T any](r Reader, name string, read func(*service.ParsedConfig, ...string) (T, error)) (value T) {
	if r.Has(name) {
		var err error
		value, err = read(r.conf, name)
		r.Check(name, err)
	}
	return value
}

// Bool reads a boolean.
func (r Reader) Bool(name string) bool { return Get(r, name, (*service.ParsedConfig).FieldBool) }

// String reads a string.
func (r Reader) String(name string) string { return Get(r, name, (*service.ParsedConfig).FieldString) }

// Strings reads a list of strings.
func (r Reader) Strings(name string) []string {
	return Get(r, name, (*service.ParsedConfig).FieldStringList)
}

// Mapping reads a Bloblang mapping.
func (r Reader) Mapping(name string) *bloblang.Executor {
	return Get(r, name, (*service.ParsedConfig).FieldBloblang)
}

// Mapper is Mapping for one that runs on every row.
func (r Reader) Mapper(name string) *mapper.Mapper {
	if parsed := r.Mapping(name); parsed != nil {
		return mapper.New(engine.MappingOf(parsed), r.String(name), false)
	}
	return nil
}

// Text is Interpolated for a field that is worked out for every row.
func (r Reader) Text(name string) *mapper.Text {
	if parsed := r.Interpolated(name); parsed != nil {
		return mapper.NewText(parsed, r.String(name))
	}
	return nil
}

// Interpolated reads text with Bloblang expressions in it.
func (r Reader) Interpolated(name string) *service.InterpolatedString {
	return Get(r, name, (*service.ParsedConfig).FieldInterpolatedString)
}

// Evaluate works out the named field's text for a message. A failure is a reject.
func Evaluate(name string, field interface {
	TryString(*service.Message) (string, error)
}, msg *service.Message) (string, error) {
	text, err := field.TryString(msg)
	if err != nil {
		return "", failure.Rejectf("evaluating %s: %w", name, err)
	}
	return text, nil
}

// IntAtLeast reads an integer that may not be below least.
func (r Reader) IntAtLeast(name string, least int) int {
	n := Get(r, name, (*service.ParsedConfig).FieldInt)
	if n < least && r.Has(name) {
		r.Check(name, fmt.Errorf("must be at least %d, not %d", least, n))
	}
	return n
}

// Enum reads one of choices. Like Benthos's linter it ignores letter case.
func (r Reader) Enum(name string, choices ...string) string {
	value := r.String(name)
	for _, choice := range choices {
		if strings.EqualFold(value, choice) {
			return choice
		}
	}
	if r.Has(name) {
		r.Check(name, fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", ")))
	}
	return ""
}

// DurationAtLeast reads a duration that may not be below least.
func (r Reader) DurationAtLeast(name string, least time.Duration) time.Duration {
	d := Get(r, name, (*service.ParsedConfig).FieldDuration)
	if d < least && r.Has(name) {
		r.Check(name, fmt.Errorf("must be at least %v, not %v", least, d))
	}
	return d
}

// NewText is a string field that is empty by default.
func NewText(name, description string) *service.ConfigField {
	return service.NewStringField(name).Description(description).Default("")
}

// NewTexts is a list of strings that is empty by default.
func NewTexts(name, description string) *service.ConfigField {
	return service.NewStringListField(name).Description(description).Default([]string{})
}

// NewDuration is service.NewDurationField with a lint rule, so that a mistyped
// value is refused with its line.
func NewDuration(name string) *service.ConfigField {
	return engine.LintRule(service.NewDurationField(name), `
root = if this.string().parse_duration().catch(null) == null {
  [ "%q is not a duration: write a number and one of ms, s, m, h, as in 500ms or 1m30s".format(this.string()) ]
}`)
}

// NewEnum is service.NewStringEnumField with a lint rule that lists the choices.
func NewEnum(name string, choices ...string) *service.ConfigField {
	return engine.LintRule(service.NewStringEnumField(name, choices...), fmt.Sprintf(`
root = if !%q.split(", ").contains(this.string().lowercase()) { [ "%%q is not one of %s".format(this.string()) ] }`,
		strings.ToLower(strings.Join(choices, ", ")), strings.Join(choices, ", ")))
}
