package sqlwriter

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

const recordFormat = 1

// record is what the target remembers of one of its tables. Later releases must read it.
type record struct {
	Format int         `json:"format"`
	Target change.Name `json:"target"`
	// Sources are the tables whose rows it holds. With none, the record is removed.
	Sources []source `json:"sources"`
	// Shape is the source's, as far as the table follows it. IsEdited is set if that
	// is the shape of rows which a mapping or a processor has made.
	Shape    *storedShape `json:"shape,omitempty"`
	IsEdited bool         `json:"edited,omitempty"`
	// Formerly has the new name of each column that was renamed, or "" if it was dropped. Rows
	// of other shards, and rows that come again, may still have the old one.
	Formerly map[string]string `json:"formerly,omitempty"`
	// IsLeftOver is set if the source's table was dropped, and this one kept.
	IsLeftOver bool `json:"left_over,omitempty"`
	// Alters are the statements that a shadow table has had since it was created. It has no table.
	Alters []string `json:"alters,omitempty"`
}

// source is a table of one pipeline's. Pipeline is empty for one that stores no position.
type source struct {
	change.Name
	Pipeline string `json:"pipeline,omitempty"`
}

func (s source) is(other source) bool {
	return s.Name == other.Name && (s.Pipeline == other.Pipeline || s.Pipeline == "" || other.Pipeline == "")
}

func (r *record) has(s source) bool { return r != nil && slices.ContainsFunc(r.Sources, s.is) }

// hasOthers reports whether the table holds rows of another source than s.
func (r *record) hasOthers(s source) bool {
	return r != nil && slices.ContainsFunc(r.Sources, func(other source) bool { return !s.is(other) })
}

func (r *record) shape() *change.Shape {
	if r == nil || r.Shape == nil {
		return nil
	}
	return r.Shape.shape()
}

// recordFor returns a copy of a table's record to edit, in which s is a source.
func (s *session) recordFor(target change.Name, from source) *record {
	r := *cmp.Or(s.records[target], &record{})
	r.Format, r.Target, r.Formerly = recordFormat, target, maps.Clone(r.Formerly)
	if !r.has(from) {
		r.Sources = append(slices.Clip(r.Sources), from)
	}
	return &r
}

func recordID(target change.Name) string { return checkpoint.Digest(target.Database, target.Table) }

func (s *session) loadRecords(ctx context.Context) error {
	records, err := s.readRecords(ctx, "")
	if err == nil {
		s.records = records
		s.forgetTables()
	}
	return err
}

// reloadRecord comes before a change to one, since other pipelines may write to its table too.
func (s *session) reloadRecord(ctx context.Context, target change.Name) error {
	records, err := s.readRecords(ctx, " WHERE id = "+literal(s.server, recordID(target)))
	if err == nil {
		delete(s.records, target)
		maps.Copy(s.records, records)
	}
	return err
}

func (s *session) readRecords(ctx context.Context, where string) (map[change.Name]*record, error) {
	answers, err := s.query(ctx, "SELECT data FROM "+s.stateTable(recordsTable)+where)
	if err != nil {
		return nil, err
	}
	records := map[change.Name]*record{}
	for _, row := range answers[0] {
		r := &record{}
		if err := s.decodeState(recordsTable, row[0], r, &r.Format); err != nil {
			return nil, err
		}
		records[r.Target] = r
	}
	return records, nil
}

// decodeState reads JSON from one of Sluice's own tables into value, of which format is a field.
func (s *session) decodeState(table, data string, value any, format *int) error {
	err := json.Unmarshal(s.server.readBytes(data), value)
	if *format > recordFormat {
		return failure.Stopf("%s.%s has format %d, from a later release than this one", s.stateSchema, table, *format).WithFix("run that release, or a newer one")
	}
	if err != nil {
		return failure.Stopf("a row of %s.%s is damaged: %w", s.stateSchema, table, err).WithFix("restore that table from a backup")
	}
	return nil
}

// putSQL replaces a row of recordsTable or statementsTable. With nil data it removes it.
func (s *session) putSQL(table, id string, data []byte) string {
	text := fmt.Sprintf("DELETE FROM %s WHERE id = %s", s.stateTable(table), literal(s.server, id))
	if data == nil {
		return text
	}
	return text + fmt.Sprintf("; INSERT INTO %s VALUES (%s, %s)", s.stateTable(table), literal(s.server, id), s.bytesLiteral(data))
}

func (s *session) recordSQL(r *record) string {
	if len(r.Sources) == 0 {
		return s.putSQL(recordsTable, recordID(r.Target), nil)
	}
	data, _ := json.Marshal(r) // it has only text and numbers
	return s.putSQL(recordsTable, recordID(r.Target), data)
}

// storedShape is a change.Shape in a form that later releases must read.
type storedShape struct {
	Columns []storedColumn `json:"columns"`
	Key     []int          `json:"key,omitempty"`
	Uniques []storedUnique `json:"uniques"`
}

type storedColumn struct {
	Name      string   `json:"name"`
	Kind      string   `json:"kind"`
	Size      int      `json:"size,omitempty"`
	Length    int      `json:"length,omitempty"`
	Scale     int      `json:"scale,omitempty"`
	Unsigned  bool     `json:"unsigned,omitempty"`
	NotNull   bool     `json:"not_null,omitempty"`
	Labels    []string `json:"labels,omitempty"`
	MySQLType string   `json:"type,omitempty"`
	Charset   string   `json:"charset,omitempty"`
	Collation string   `json:"collation,omitempty"`
	IsVague   bool     `json:"vague,omitempty"`
}

type storedUnique struct {
	IsPrimary bool `json:"primary,omitempty"`
	// Parts have the index of a column, and a prefix.
	Parts [][2]int `json:"parts"`
}

var kindNames = []string{
	change.KindUnknown: "unknown", change.KindBoolean: "boolean", change.KindInteger: "integer", change.KindDecimal: "decimal", change.KindFloat: "float",
	change.KindBits: "bits", change.KindChar: "char", change.KindVarChar: "varchar", change.KindText: "text", change.KindBinary: "binary",
	change.KindVarBinary: "varbinary", change.KindBlob: "blob", change.KindEnum: "enum", change.KindSet: "set", change.KindYear: "year", change.KindDate: "date",
	change.KindTime: "time", change.KindDateTime: "datetime", change.KindTimestamp: "timestamp", change.KindJSON: "json", change.KindPoint: "point",
	change.KindGeometry: "geometry", change.KindVector: "vector", change.KindUUID: "uuid", change.KindAddress: "address",
}

func storeShape(shape *change.Shape) *storedShape {
	stored := &storedShape{Key: shape.Key}
	for _, c := range shape.Columns {
		stored.Columns = append(stored.Columns, storedColumn{c.Name, kindNames[c.Kind], c.Size, c.Length, c.Scale, c.Unsigned, c.NotNull, c.Labels, c.MySQLType, c.Charset, c.Collation, c.IsVague})
	}
	if shape.Uniques != nil {
		stored.Uniques = []storedUnique{}
	}
	for _, u := range shape.Uniques {
		next := storedUnique{IsPrimary: u.IsPrimary}
		for _, part := range u.Parts {
			next.Parts = append(next.Parts, [2]int{part.Column, part.Prefix})
		}
		stored.Uniques = append(stored.Uniques, next)
	}
	return stored
}

func (stored *storedShape) shape() *change.Shape {
	shape := &change.Shape{Key: stored.Key}
	for _, c := range stored.Columns {
		shape.Columns = append(shape.Columns, change.Column{
			Name: c.Name, Kind: change.Kind(max(slices.Index(kindNames, c.Kind), 0)), Size: c.Size, Length: c.Length, Scale: c.Scale,
			Unsigned: c.Unsigned, NotNull: c.NotNull, Labels: c.Labels, MySQLType: c.MySQLType, Charset: c.Charset, Collation: c.Collation, IsVague: c.IsVague,
		})
	}
	if stored.Uniques != nil {
		shape.Uniques = []change.Unique{}
	}
	for _, u := range stored.Uniques {
		next := change.Unique{IsPrimary: u.IsPrimary}
		for _, part := range u.Parts {
			next.Parts = append(next.Parts, change.KeyPart{Column: part[0], Prefix: part[1]})
		}
		shape.Uniques = append(shape.Uniques, next)
	}
	return shape
}
