package sqlwriter

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/mapping"
)

// rowMapping is the setting `row`. A nil one leaves each column as it is.
type rowMapping struct {
	mapper *mapper.Mapper
	text   string
	copies mapping.Copies
}

func readMapping(f fields.Reader) *rowMapping {
	parsed := f.Mapper(fieldRow)
	if parsed == nil {
		return nil
	}
	text := f.String(fieldRow)
	return &rowMapping{mapper: parsed, text: text, copies: mapping.Verbatim().After(text, false)}
}

func (m *rowMapping) mapperOrNil() *mapper.Mapper {
	if m == nil {
		return nil
	}
	return m.mapper
}

// originOf names the source's column of which a result's is known to be a plain copy, or else is empty.
func (m *rowMapping) originOf(name string) string {
	if m == nil {
		return name
	}
	if origin := m.copies.Origin("this." + strconv.Quote(name)); len(origin) == 2 && origin[0] == mapping.Body {
		return origin[1]
	}
	return ""
}

// reads reports whether the mapping takes a column's value by its name.
func (m *rowMapping) reads(name string) bool {
	return slices.ContainsFunc(m.mapper.Fields, func(f mapping.Field) bool { return len(f.Path) > 0 && f.Path[0] == name })
}

// names also finds a column that is only left out.
func (m *rowMapping) names(name string) bool {
	return m.reads(name) || regexp.MustCompile(`"`+regexp.QuoteMeta(name)+`"|root\.`+regexp.QuoteMeta(name)+`\b`).MatchString(m.text)
}

// isClosed reports whether a column that the mapping does not name surely has no part in its result.
func (m *rowMapping) isClosed() bool {
	return !slices.ContainsFunc(m.mapper.Fields, func(f mapping.Field) bool { return len(f.Path) == 0 })
}

// keepJSONNulls puts jsonNull back into the columns that were copied from one.
func (m *rowMapping) keepJSONNulls(row, mapped string) string {
	if !strings.Contains(row, jsonNull) {
		return mapped
	}
	source, _ := jsonscan.Members(nil, row) // both have been read before
	result, _ := jsonscan.Members(nil, mapped)
	for i, member := range result {
		if member.Value == "null" && valueIn(source, m.originOf(member.Name), 0) == jsonNull {
			result[i].Text = strings.TrimSuffix(member.Text, "null") + jsonNull
		}
	}
	return objectOf(result)
}

// shapeOf describes a row that is not as its source wrote it. A column that comes from one
// of the source's has that one's type, and any other a type that holds all JSON of its kind.
// source may be nil, and then no type is known.
func (m *rowMapping) shapeOf(source *change.Shape, sourceKey string, row, sourceRow []jsonscan.Member) *change.Shape {
	shape, origins := &change.Shape{}, make([]string, len(row))
	for i, member := range row {
		origin := m.originOf(member.Name)
		isCopy := m != nil && origin != ""
		if origin == "" && valueIn(sourceRow, member.Name, i) == member.Value {
			origin = member.Name
		}
		c := change.Column{IsVague: true}
		if own := columnIn(source, origin); own != nil && isCopy {
			c = *own
		} else if own != nil && isOfKind(member.Value, own.Kind) {
			c = loosened(*own)
		} else if source != nil {
			c = columnFor(member.Value)
		}
		c.Name, c.NotNull = strings.Clone(member.Name), false
		shape.Columns, origins[i] = append(shape.Columns, c), origin
	}
	keyMembers, _ := jsonscan.Members(nil, sourceKey) // there may be none
	for _, member := range keyMembers {
		i := slices.Index(origins, member.Name)
		if i < 0 {
			i = indexIn(shape, member.Name)
		}
		if i < 0 {
			shape.Key = nil
			break
		}
		shape.Key, shape.Columns[i].NotNull = append(shape.Key, i), true
		if own := columnIn(source, origins[i]); own != nil && own.Kind == shape.Columns[i].Kind {
			shape.Columns[i] = *own
			shape.Columns[i].Name = strings.Clone(row[i].Name)
		}
	}
	return shape
}

// loosened is for a column whose values may have been given any length.
func loosened(c change.Column) change.Column {
	if isText(c.Kind) || isLabelled(c.Kind) || c.Kind == change.KindBinary || c.Kind == change.KindVarBinary {
		return change.Column{Kind: c.Kind, IsVague: true}
	}
	return c
}

func isOfKind(value string, kind change.Kind) bool {
	switch isNumber := kind == change.KindInteger || kind == change.KindFloat || kind == change.KindBits || kind == change.KindYear; jsonscan.ValueOf(value).Kind {
	case jsonscan.Null:
		return true
	case jsonscan.Number:
		return isNumber || kind == change.KindJSON
	case jsonscan.Text:
		return !isNumber
	case jsonscan.Bool:
		return kind == change.KindBoolean || kind == change.KindJSON
	}
	return kind == change.KindJSON || kind == change.KindVector
}

func columnFor(value string) change.Column {
	kinds := [...]change.Kind{
		jsonscan.Null: change.KindText, jsonscan.Text: change.KindText, jsonscan.Bool: change.KindBoolean,
		jsonscan.Number: change.KindDecimal, jsonscan.Compound: change.KindJSON,
	}
	return change.Column{Kind: kinds[jsonscan.ValueOf(value).Kind], IsVague: true}
}

// editsOf returns what a statement's edits mean for the columns that the mapping gives. why
// is set if the mapping's result changes in a way that no edit can express.
func (m *rowMapping) editsOf(edits []change.ColumnEdit, t *table) (carried []change.ColumnEdit, why string) {
	if m == nil {
		return edits, ""
	}
	for _, edit := range edits {
		name, isRename := edit.Old, edit.Old != "" && edit.New != "" && edit.Old != edit.New
		if name == "" {
			name = edit.New
		}
		switch passes := m.originOf(name) == name; {
		case isRename && m.names(edit.Old), edit.New == "" && m.reads(edit.Old):
			why = fieldRow + " names the column " + edit.Old + ", which is then gone"
		case edit.Old == "" && m.reads(edit.New) && !passes:
			why = fieldRow + " reads the new column " + edit.New + ", so every row may change"
		case passes && (!isRename || m.originOf(edit.New) == edit.New):
			carried = append(carried, edit)
		case edit.Old == edit.New:
			carried = append(carried, m.editsOfCopies(edit, t)...)
		case !passes && !m.names(name) && !m.isClosed():
			why = "it is not known what " + fieldRow + " makes of the column " + name
		}
	}
	return carried, why
}

func (m *rowMapping) editsOfCopies(edit change.ColumnEdit, t *table) (edits []change.ColumnEdit) {
	for _, c := range t.columns {
		if m.originOf(c.name) == edit.Old {
			edits = append(edits, change.ColumnEdit{Old: c.name, New: c.name, Column: edit.Column, IsComputed: edit.IsComputed})
		}
	}
	return edits
}
