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
	"github.com/sluice/sluice/internal/tablefilter"
)

const (
	// A catalog starts afresh past this many tables and columns, some 30 MB.
	maxCatalogEntries = 100_000
	// A table has several shapes at once where a source lists only some columns.
	maxPlansPerObject = 8
)

// catalog remembers the tables that have been seen.
type catalog struct {
	filter  tablefilter.Filter
	objects map[string]*object
	entries int
}

// object is what an objectName stands for.
type object struct {
	change.Shape // the names alone
	selected     bool
	plans        []*plan // newest first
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

func (c *catalog) object(name []byte) (*object, error) {
	if c.objects == nil || c.entries > maxCatalogEntries {
		c.objects, c.entries = map[string]*object{}, 0
	}
	if known := c.objects[string(name)]; known != nil {
		return known, nil
	}
	parts := strings.Split(string(name), ".")
	if len(parts) > 3 || !utf8.Valid(name) {
		return nil, fmt.Errorf("its objectName %q is not database, database.table or database.schema.table in UTF-8", name)
	}
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(part, `\u002E`, ".")
	}
	o := &object{Shape: change.Shape{Database: parts[0]}}
	if len(parts) > 1 {
		o.Name = parts[len(parts)-1]
	}
	if len(parts) > 2 {
		o.Schema = parts[1]
	}
	o.selected = c.selects(o.Shape)
	c.objects[string(name)] = o
	c.entries++
	return o, nil
}

// selects lets through a statement that names no database, since it may concern any.
func (c *catalog) selects(s change.Shape) bool {
	return s.Database == "" && s.Name == "" || c.filter.MatchInSchema(s.Database, s.Schema, s.Name)
}

// plan reads a record's `fields`.
func (c *catalog) plan(o *object, source sourceType, keys []byte, r *reader) (*plan, error) {
	for _, p := range o.plans {
		if p.source == source && bytes.HasPrefix(r.rest(), p.fields) && bytes.Equal(p.keys, keys) {
			r.at += len(p.fields)
			return p, nil
		}
	}
	p, err := newPlan(o.Shape, source, keys, r)
	if err != nil {
		return nil, err
	}
	o.plans = append([]*plan{p}, o.plans[:min(len(o.plans), maxPlansPerObject-1)]...)
	c.entries += len(p.columns)
	return p, nil
}

func newPlan(shape change.Shape, source sourceType, keys []byte, r *reader) (*plan, error) {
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
		p.columns = append(p.columns, newColumn(string(name), source, code))
	}
	if r.err != nil {
		return nil, r.err
	}
	p.fields = bytes.Clone(r.data[start:r.at])
	var err error
	shape.Key, err = primaryKey(keys, p.columns)
	p.compile(shape)
	return p, err
}

func (p *plan) compile(shape change.Shape) {
	shape.Columns = make([]change.Column, len(p.columns))
	for i := range p.columns {
		shape.Columns[i] = p.columns[i].Column
	}
	p.table, p.refined = change.NewTable(shape), false
}

// recompile makes a new table if the columns were refined, since events that are
// already out share the old one.
func (p *plan) recompile() bool {
	if !p.refined {
		return false
	}
	p.compile(p.table.Shape)
	return true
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
