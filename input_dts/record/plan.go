package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/mysql/schema"
)

const (
	// A catalog starts afresh past this many tables and columns, some 30 MB.
	maxCatalogEntries = 100_000
	// A table has several shapes at once where a source lists only some columns.
	maxPlansPerObject = 8
)

// catalog remembers the tables that have been seen.
type catalog struct {
	Options
	objects map[string]*object
	// shards holds the logical names that rows have carried, by table and by database.
	shards  map[change.Name]shardTags
	entries int
}

// object is what the objectName of a row stands for.
type object struct {
	name
	tags  shardTags
	plans []*plan // newest first
}

// plan decodes the rows of one shape of a table.
type plan struct {
	// A record has this shape if it has these bytes; DTS's own tag for the
	// shape, metaVersion, can be absent.
	source       sourceType
	keys, fields []byte

	table   *change.Table
	columns []column
	// refined is set when a value told more of its column than table says.
	refined bool
}

func (c *catalog) object(s *subject) (*object, error) {
	if c.objects == nil || c.entries > maxCatalogEntries {
		c.objects, c.shards, c.entries = map[string]*object{}, map[change.Name]shardTags{}, 0
	}
	known := c.objects[string(s.objectName)]
	if known != nil && known.tags.database == string(s.logicalDatabase) && known.tags.table == string(s.logicalTable) {
		return known, nil
	}
	physical, err := s.physicalName()
	if err != nil {
		return nil, err
	}
	o := &object{name: c.nameOf(physical, s.shardTags(), false), tags: s.shardTags()}
	if o.isMerged && o.selected {
		// From now on a statement on any unknown table of this database may be on a shard.
		c.shards[change.Name{Database: physical.Database}] = shardTags{database: o.Database}
	}
	c.objects[string(s.objectName)] = o
	c.entries++
	return o, nil
}

// plan reads a record's `fields`.
func (c *catalog) plan(o *object, source sourceType, keys []byte, r *reader) (*plan, error) {
	for _, p := range o.plans {
		if p.source == source && bytes.HasPrefix(r.rest(), p.fields) && bytes.Equal(p.keys, keys) {
			r.at += len(p.fields)
			return p, nil
		}
	}
	p, err := c.newPlan(o, source, keys, r)
	if err != nil {
		return nil, err
	}
	o.plans = append([]*plan{p}, o.plans[:min(len(o.plans), maxPlansPerObject-1)]...)
	c.entries += len(p.columns)
	return p, nil
}

func (c *catalog) newPlan(o *object, source sourceType, keys []byte, r *reader) (*plan, error) {
	start := r.at
	switch r.choice(formCount) {
	case formNull:
		return nil, errors.New("the record lists no fields")
	case formString:
		return nil, errStringImages
	}
	p := &plan{source: source, keys: bytes.Clone(keys)}
	for range r.items {
		name, code := r.bytes(), r.int()
		if !utf8.Valid(name) {
			return nil, fmt.Errorf("the column name %q is not UTF-8", name)
		}
		column := newColumn(string(name), source, code)
		column.given = c.encodingOf(o, column.Name)
		if column.given != nil {
			p.setBinary(&column, column.given.charset == nil)
		}
		p.columns = append(p.columns, column)
	}
	if r.err != nil {
		return nil, r.err
	}
	p.fields = bytes.Clone(r.data[start:r.at])
	key, err := primaryKey(keys, p.columns)
	p.compile(change.Shape{Database: o.Database, Schema: o.Schema, Name: o.Table, Key: key})
	return p, err
}

// compile makes a new table, since events that are already out share the old one.
func (p *plan) compile(shape change.Shape) {
	shape.Columns = make([]change.Column, len(p.columns))
	for i := range p.columns {
		shape.Columns[i] = p.columns[i].Column
	}
	p.table, p.refined = change.NewTable(shape), false
}

// primaryKey reads the tag pk_uk_info. A unique key is no substitute: the record
// does not tell whether it may hold NULLs.
func primaryKey(tag []byte, columns []column) ([]int, error) {
	if len(tag) == 0 {
		return nil, nil
	}
	var keys map[string][]string
	if err := json.Unmarshal(tag, &keys); err != nil {
		return nil, fmt.Errorf("its tag pk_uk_info is not a JSON object of column lists: %w", err)
	}
	var key []int
	for _, name := range keys["PRIMARY"] {
		i := slices.IndexFunc(columns, func(c column) bool { return c.Name == name })
		if i < 0 {
			i = slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.Name, name) })
		}
		if i < 0 {
			return nil, nil
		}
		key = append(key, i)
	}
	for _, i := range key {
		columns[i].NotNull = true
	}
	return key, nil
}

// What each source's dataTypeNumber stands for.
var (
	mysqlTypes = map[int]string{
		0: "decimal", 1: "tinyint", 2: "smallint", 3: "int", 4: "float", 5: "double", 7: "timestamp", 8: "bigint",
		9: "mediumint", 10: "date", 11: "time", 12: "datetime", 13: "year", 14: "date", 15: "varchar", 16: "bit",
		17: "timestamp", 18: "datetime", 19: "time", 245: "json", 246: "decimal", 247: "enum", 248: "set",
		249: "tinyblob", 250: "mediumblob", 251: "longblob", 252: "blob", 253: "varchar", 254: "char", 255: "geometry",
	}
	postgresTypes = map[int]change.Column{
		16: {Kind: change.KindBoolean}, 17: {Kind: change.KindBlob}, 25: {Kind: change.KindText},
		20: {Kind: change.KindInteger, Size: 8}, 21: {Kind: change.KindInteger, Size: 2}, 23: {Kind: change.KindInteger, Size: 4},
		700: {Kind: change.KindFloat, Size: 4}, 701: {Kind: change.KindFloat, Size: 8},
		1042: {Kind: change.KindChar}, 1043: {Kind: change.KindVarChar}, 114: {Kind: change.KindJSON}, 3802: {Kind: change.KindJSON},
		1082: {Kind: change.KindDate}, 1083: {Kind: change.KindTime}, 1114: {Kind: change.KindDateTime}, 1184: {Kind: change.KindTimestamp},
	}
	oracleTypes = map[int]change.Column{
		1: {Kind: change.KindVarChar}, 96: {Kind: change.KindChar}, 112: {Kind: change.KindText},
		23: {Kind: change.KindVarBinary}, 24: {Kind: change.KindBlob}, 113: {Kind: change.KindBlob},
		100: {Kind: change.KindFloat, Size: 4}, 101: {Kind: change.KindFloat, Size: 8},
	}
)

// The kinds that share a type code and differ by charset, and the words for them in MySQL's type names.
var (
	textKinds   = []change.Kind{change.KindChar, change.KindVarChar, change.KindText}
	binaryKinds = []change.Kind{change.KindBinary, change.KindVarBinary, change.KindBlob}
	toText      = strings.NewReplacer("binary", "char", "blob", "text")
	toBinary    = strings.NewReplacer("char", "binary", "text", "blob")
)

type column struct {
	change.Column

	// charsetName is that of the last Character value; charset is nil for `binary`.
	charsetName string
	charset     *charset.Charset
	// given is what the user says of values that name no charset, or nil.
	given *Encoding

	// typeName is that of the last BinaryObject or TextObject, and says what that holds.
	typeName             string
	holdsText, holdsJSON bool
}

func newColumn(name string, source sourceType, code int) column {
	var c change.Column
	switch {
	case source.isMySQL():
		c = (&schema.Column{Type: mysqlTypes[code]}).Neutral()
		c.MySQLType = mysqlTypes[code] // the record tells no length
	case source.isPostgreSQL():
		c = postgresTypes[code]
	case source == sourceOracle:
		c = oracleTypes[code]
	}
	c.Name, c.IsVague = name, isVague(c.Kind, source)
	// Where the record does not tell a width, the largest loses nothing.
	switch c.Kind {
	case change.KindBits:
		c.Length = 64
	case change.KindTime, change.KindDateTime, change.KindTimestamp:
		c.Scale = 6
	}
	return column{Column: c}
}

// isVague reports whether a type has a length, a sign or labels, none of which a record tells.
func isVague(kind change.Kind, source sourceType) bool {
	switch kind {
	case change.KindBoolean, change.KindFloat, change.KindYear, change.KindDate, change.KindJSON, change.KindGeometry:
		return false
	case change.KindInteger, change.KindText, change.KindBlob:
		return source.isMySQL()
	}
	return true
}

func (c *column) floatBits() int {
	if c.Kind == change.KindFloat && c.Size == 4 {
		return 32
	}
	return 64
}

// setBinary notes whether a column holds bytes or text, which may change its kind.
func (p *plan) setBinary(c *column, isBinary bool) {
	from, to, words := binaryKinds, textKinds, toText
	if isBinary {
		from, to, words = textKinds, binaryKinds, toBinary
	}
	if i := slices.Index(from, c.Kind); i >= 0 {
		c.Kind, c.MySQLType, c.charsetName = to[i], words.Replace(c.MySQLType), ""
		p.refined = true
	}
}
