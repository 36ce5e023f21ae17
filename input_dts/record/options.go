package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/tablefilter"
)

// Options are what the user says of the source, where its records do not.
type Options struct {
	Tables        tablefilter.Filter
	LogicalTables []LogicalTable
	ShardNames    Naming
	TextColumns   []TextColumns
	// Fallback is for text whose charset is empty or unknown. Nil rejects it.
	Fallback *Encoding
	// Zones replaces the names of time zones. Its keys are in upper case.
	Zones map[string]string
}

// Encoding is a charset, or with none stands for `binary`.
type Encoding struct{ charset *charset.Charset }

// ParseEncoding takes a name that MySQL or Java has for a charset, or `binary`.
func ParseEncoding(name string) (*Encoding, error) {
	if strings.EqualFold(name, "binary") {
		return &Encoding{}, nil
	}
	found, err := charset.LookupJava(name)
	if err != nil {
		return nil, err
	}
	return &Encoding{found}, nil
}

// TextColumns gives the encoding of values that come with none.
type TextColumns struct {
	Tables   tablefilter.Filter
	Columns  []string
	Encoding *Encoding
}

// encodingOf returns nil for a column that the user has not named.
func (o *Options) encodingOf(table *object, column string) *Encoding {
	for _, rule := range o.TextColumns {
		isNamed := slices.ContainsFunc(rule.Columns, func(name string) bool { return strings.EqualFold(name, column) })
		if isNamed && (matches(rule.Tables, table.physical) || table.logical.Database != "" && matches(rule.Tables, table.logical)) {
			return rule.Encoding
		}
	}
	return nil
}

func matches(f tablefilter.Filter, n change.Name) bool {
	return f.MatchInSchema(n.Database, n.Schema, n.Table)
}

// Naming chooses between the two names of a shard.
type Naming int

// The namings.
const (
	// AsConfigured gives the logical name where the config goes by it.
	AsConfigured Naming = iota
	Logical
	Physical
)

// LogicalTable names the shards of a source that sends no tags for them.
type LogicalTable struct {
	Database, Name string
	Shards         tablefilter.Filter
}

// heartbeatTable is what DTS adds to a PostgreSQL source, and keeps updating.
const heartbeatTable = "dts_postgres_heartbeat"

// name is a table, or a database, and what the config makes of it.
type name struct {
	// Name is the one that events bear.
	change.Name
	// logical is zero unless this is a shard.
	physical, logical change.Name
	selected          bool
	// isMerged is set when events bear the name that other shards have too.
	isMerged bool
}

// shardTags are a record's l_db_name and l_tb_name. Either may be empty.
type shardTags struct{ database, table string }

func (s *subject) physicalName() (physical change.Name, err error) {
	parts := strings.Split(string(s.objectName), ".")
	if len(parts) > 3 || !utf8.Valid(s.objectName) {
		return physical, fmt.Errorf("its objectName %q is not database, database.table or database.schema.table in UTF-8", s.objectName)
	}
	if !utf8.Valid(s.logicalDatabase) || !utf8.Valid(s.logicalTable) {
		return physical, fmt.Errorf("the logical name of %s is not UTF-8", s.objectName)
	}
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(part, `\u002E`, ".")
	}
	physical.Database = parts[0]
	if len(parts) > 1 {
		physical.Table = parts[len(parts)-1]
	}
	if len(parts) > 2 {
		physical.Schema = parts[1]
	}
	return physical, nil
}

// nameOf decides on a table whose record has these tags.
func (c *catalog) nameOf(physical change.Name, tags shardTags, isStatement bool) name {
	n := name{Name: physical, physical: physical, selected: c.selects(physical)}
	logical, isConfigured := c.configuredName(physical)
	if !isConfigured {
		logical = c.taggedName(physical, tags, isStatement)
	}
	if logical.Database == "" || logical.Database == physical.Database && logical.Table == physical.Table {
		return n
	}
	n.logical = logical
	n.isMerged = c.ShardNames == Logical || c.ShardNames == AsConfigured && (isConfigured || !n.selected)
	if n.isMerged {
		n.Name = logical
	}
	// Either name brings a shard in, and either keeps it out.
	allowed := tablefilter.Filter{Exclude: c.Tables.Exclude}
	n.selected = (n.selected || c.selects(logical)) && matches(allowed, physical) && matches(allowed, logical)
	return n
}

func (c *catalog) configuredName(physical change.Name) (logical change.Name, found bool) {
	for _, table := range c.LogicalTables {
		if !matches(table.Shards, physical) {
			continue
		}
		logical = change.Name{Database: table.Database, Schema: physical.Schema}
		if physical.Table != "" {
			logical.Table = table.Name
		}
		// A database may hold the shards of several tables, of which only some are followed.
		found = true
		if physical.Table != "" || c.selects(logical) {
			break
		}
	}
	return logical, found
}

// taggedName remembers the tags of rows, since a statement may come without.
func (c *catalog) taggedName(physical change.Name, tags shardTags, isStatement bool) change.Name {
	known, isKnown := c.shards[physical]
	switch {
	case tags == shardTags{} && isKnown:
		tags = known
	case isStatement:
		tags = shardTags{cmp.Or(tags.database, known.database, c.shards[change.Name{Database: physical.Database}].database), cmp.Or(tags.table, known.table)}
	default:
		tags = shardTags{cmp.Or(tags.database, physical.Database), cmp.Or(tags.table, physical.Table)}
		c.shards[physical] = tags
	}
	if tags == (shardTags{}) {
		return change.Name{}
	}
	return change.Name{Database: cmp.Or(tags.database, physical.Database), Schema: physical.Schema, Table: tags.table}
}

// selects lets through a statement that names no database, since it may concern any.
func (c *catalog) selects(s change.Name) bool {
	if strings.EqualFold(s.Table, heartbeatTable) && !c.Tables.Mentions(heartbeatTable) {
		return false
	}
	return s.Database == "" && s.Table == "" || matches(c.Tables, s)
}
