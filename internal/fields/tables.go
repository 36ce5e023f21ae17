package fields

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/tablefilter"
)

// The names of the fields that choose tables.
const (
	Tables        = "tables"
	ExcludeTables = "exclude_tables"
)

// NewTableFilter returns the fields that Reader.TableFilter reads.
func NewTableFilter() []*service.ConfigField {
	return []*service.ConfigField{
		NewTexts(Tables, "The tables to follow, as `database.table` with `*` for any text and in any letter case, or as a `/regular expression/` on that name. The default is all but the system schemas.").
			Example([]string{"shop.*", `/^shard_\d+\.orders$/`}),
		NewTexts(ExcludeTables, "Tables to leave out, in the same form."),
	}
}

// TableFilter reads the fields of NewTableFilter.
func (r Reader) TableFilter() tablefilter.Filter {
	return tablefilter.Filter{Include: r.tablePatterns(Tables), Exclude: r.tablePatterns(ExcludeTables)}
}

// tablePatterns reads a list of table patterns.
func (r Reader) tablePatterns(name string) []tablefilter.Pattern {
	patterns, err := tablefilter.Compile(r.Strings(name))
	r.Check(name, err)
	return patterns
}
