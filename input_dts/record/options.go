package record

import (
	"slices"
	"strings"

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
