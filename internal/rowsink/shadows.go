package rowsink

import (
	"regexp"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
)

// Shadows tells the working tables of online schema changes from real ones.
type Shadows struct {
	pattern *regexp.Regexp // or nil
	log     *service.Logger
	known   sync.Map // table name to whether it is a shadow table
}

// ShadowField is the setting that ReadShadows reads.
func ShadowField() *service.ConfigField {
	return service.NewStringField(fieldShadowTables).
		Description("A regular expression for the working tables of online schema changes; the default fits gh-ost and pt-online-schema-change. " +
			"Their rows are not written, and swapping or dropping them is no removal. Empty matches no table.").
		Default(`^_.+_(gho|ghc|ghk|del|new|old)$`).Advanced()
}

// ReadShadows leaves its faults in f.
func ReadShadows(f fields.Reader, res *service.Resources) *Shadows {
	s := &Shadows{log: res.Logger()}
	if expression := f.String(fieldShadowTables); expression != "" {
		var err error
		s.pattern, err = regexp.Compile(expression)
		f.Check(fieldShadowTables, err)
	}
	return s
}

// Has reports whether a table is one, and logs that the first time.
func (s *Shadows) Has(table string) bool {
	if s.pattern == nil || table == "" {
		return false
	}
	if known, ok := s.known.Load(table); ok {
		return known.(bool)
	}
	matches := s.pattern.MatchString(table)
	if _, raced := s.known.LoadOrStore(strings.Clone(table), matches); matches && !raced {
		s.log.Infof("Not writing the table %s: %s takes it for part of an online schema change", table, fieldShadowTables)
	}
	return matches
}
