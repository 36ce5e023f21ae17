package inputdts

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/tablefilter"
)

const (
	fieldLogicalTables   = "logical_tables"
	fieldShardNames      = "shard_names"
	fieldTextColumns     = "text_columns"
	fieldFallbackCharset = "fallback_charset"
	fieldTimeZones       = "time_zones"

	fieldName    = "name"
	fieldShards  = "shards"
	fieldColumns = "columns"
	fieldCharset = "charset"
)

// namings is indexed by record.Naming.
var namings = []string{"auto", "logical", "physical"}

// decodingFields tell what the records leave open.
func decodingFields() []*service.ConfigField {
	return []*service.ConfigField{
		fields.NewEnum(fieldShardNames, namings...).
			Description("Which name the events of a sharded table bear. `auto` gives the logical name to a shard that is in `logical_tables`, or that `tables` selects only by that name.").
			Default(namings[record.AsConfigured]).Advanced(),
		service.NewObjectListField(fieldLogicalTables,
			service.NewStringField(fieldName).Description("The logical name, as `database.table`."),
			service.NewStringListField(fieldShards).Description("The physical tables, in the form of the input's `tables`.")).
			Description("The logical names of shards, for records that do not carry them. The first match is used.").
			Default([]any{}).Advanced(),
		service.NewObjectListField(fieldTextColumns,
			service.NewStringListField(fields.Tables).Description("The tables, in the form of the input's `tables`."),
			service.NewStringListField(fieldColumns).Description("The columns' names."),
			service.NewStringField(fieldCharset).Description("Their charset, or `binary` for base64.").Default("utf8mb4")).
			Description("Columns whose text DTS sends as a binary object, or with an empty or unknown charset. The first match is used.").
			Default([]any{}).Advanced(),
		service.NewStringField(fieldFallbackCharset).
			Description("The charset of any other text that comes with an empty or unknown one, or `binary` for base64. Without it such a record is a reject.").
			Example("gbk").Default("").Advanced(),
		service.NewStringMapField(fieldTimeZones).
			Description("What the source means by a time zone's name that is unknown or has several meanings. The name `\"\"` stands for none.").
			Example(map[string]any{"CST": "Asia/Shanghai"}).Default(map[string]any{}).Advanced(),
	}
}

func readDecoding(f fields.Reader) record.Options {
	options := record.Options{
		Tables:        f.TableFilter(),
		ShardNames:    record.Naming(slices.Index(namings, f.Enum(fieldShardNames, namings...))),
		LogicalTables: readEntries(f, fieldLogicalTables, readLogicalTable),
		TextColumns:   readEntries(f, fieldTextColumns, readTextColumns),
		Zones:         map[string]string{},
	}
	if strings.TrimSpace(f.String(fieldFallbackCharset)) != "" {
		options.Fallback = readEncoding(f, fieldFallbackCharset)
	}
	for name, meaning := range fields.Get(f, fieldTimeZones, (*service.ParsedConfig).FieldStringMap) {
		if strings.TrimSpace(meaning) == "" || record.CheckZone(meaning) != nil {
			f.Check(fieldTimeZones, fmt.Errorf(`%q is no time zone: give a name such as Asia/Shanghai, or an offset such as "+08:00"`, meaning))
		}
		options.Zones[strings.ToUpper(strings.TrimSpace(name))] = meaning
	}
	return options
}

func readEntries[T any](f fields.Reader, field string, read func(fields.Reader) T) (entries []T) {
	for i, conf := range fields.Get(f, field, (*service.ParsedConfig).FieldObjectList) {
		entry := fields.Read(conf)
		entries = append(entries, read(entry))
		f.Check(fmt.Sprintf("%s, entry %d", field, i+1), entry.Err())
	}
	return entries
}

func readLogicalTable(f fields.Reader) record.LogicalTable {
	name := strings.TrimSpace(f.String(fieldName))
	database, table, _ := strings.Cut(name, ".")
	if database == "" || table == "" || strings.ContainsAny(table, ".*") || strings.Contains(database, "*") {
		f.Check(fieldName, fmt.Errorf("%q is not one database.table, such as shop.orders", name))
	}
	return record.LogicalTable{Database: database, Name: table, Shards: readPatterns(f, fieldShards)}
}

func readTextColumns(f fields.Reader) record.TextColumns {
	rule := record.TextColumns{Tables: readPatterns(f, fields.Tables), Columns: f.Strings(fieldColumns), Encoding: readEncoding(f, fieldCharset)}
	if len(rule.Columns) == 0 || slices.Contains(rule.Columns, "*") {
		f.Check(fieldColumns, errors.New("list the columns by name"))
	}
	return rule
}

func readPatterns(f fields.Reader, field string) tablefilter.Filter {
	patterns, err := tablefilter.Compile(f.Strings(field))
	if err == nil && len(patterns) == 0 {
		err = errors.New("it is empty: list at least one table")
	}
	f.Check(field, err)
	return tablefilter.Filter{Include: patterns}
}

func readEncoding(f fields.Reader, field string) *record.Encoding {
	encoding, err := record.ParseEncoding(strings.TrimSpace(f.String(field)))
	if err != nil {
		f.Check(field, fmt.Errorf("%w: give a name such as utf8mb4 or gbk, or binary", err))
	}
	return encoding
}
