package rowsink

import (
	"fmt"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	fieldOnTruncate   = "on_truncate"
	fieldOnPartial    = "on_partial_row"
	fieldShadowTables = "shadow_tables"

	truncateStop   = "stop"
	truncateIgnore = "ignore"
	truncateClear  = "clear"

	partialStop   = "stop"
	partialIgnore = "ignore"

	defaultShadowTables = `^_.+_(gho|ghc|ghk|del|new|old)$`
)

var (
	truncateChoices = []string{truncateStop, truncateIgnore, truncateClear}
	partialChoices  = []string{partialStop, partialIgnore}
)

// Fields are the settings that New reads. clears says what `clear` deletes.
func Fields(clears string) []*service.ConfigField {
	return []*service.ConfigField{
		fields.NewEnum(fieldOnTruncate, truncateChoices...).
			Description("What to do when rows leave a table with no change for each: TRUNCATE, DROP, RENAME or a dropped partition. " +
				"`stop` ends the pipeline there. `ignore` goes on and keeps the rows. `clear` " + clears).
			Default(truncateStop),
		fields.NewEnum(fieldOnPartial, partialChoices...).
			Description("What to do with a change that cannot be written because the source left columns out of it, as with `binlog_row_image=MINIMAL`. " +
				"`stop` ends the pipeline there, whatever `on_reject` says. `ignore` passes over it, and the copy then differs from its table.").
			Default(partialStop).Advanced(),
		service.NewStringField(fieldShadowTables).
			Description("A regular expression for the working tables of online schema changes; the default fits gh-ost and pt-online-schema-change. " +
				"Their rows are not written, and swapping or dropping them is no removal. Empty matches no table.").
			Default(defaultShadowTables).Advanced(),
	}
}

// New reads Fields. Its faults are in f.
func New(f fields.Reader, res *service.Resources, layout Layout, store Store) *Sink {
	s := &Sink{
		layout: layout, store: store, onTruncate: f.Enum(fieldOnTruncate, truncateChoices...), onPartial: f.Enum(fieldOnPartial, partialChoices...),
		log: res.Logger(), skips: plugin.NewSkipCounter(res),
	}
	if expression := f.String(fieldShadowTables); expression != "" {
		var err error
		s.shadowTables, err = regexp.Compile(expression)
		f.Check(fieldShadowTables, err)
	}
	for _, name := range layout.Names {
		s.canMove = s.canMove || name.has(func(p piece) bool { return p.canMove })
	}
	if first := layout.Names[0]; s.onTruncate == truncateClear && first != nil && !first.hasPrefix() {
		f.Check(fieldOnTruncate, fmt.Errorf("clear would delete everything on the server, since %s starts with a value of the row: give it a prefix", first.field))
	}
	return s
}
