package changeformat

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonwrite"
)

const (
	// maxPlannedColumns bounds memory when tables are made or altered without end.
	maxPlannedColumns = 250_000
	// maxAddedColumns is how many columns of users' processors a plan remembers.
	maxAddedColumns = 4096
)

const null = "null"

// valueWriter is the part of a format that knows its form of each type.
type valueWriter interface {
	// appendValue is given JSON text other than null, and fails if that is not of the column's type.
	appendValue(dst []byte, c *column, value string) (_ []byte, ok bool)
}

type column struct {
	change.Column
	label string // `,"name":`
	// numbers gives each of an ENUM's or SET's labels its number, from 1.
	numbers map[string]int
}

// plan converts the rows of one table. A column that a processor added follows
// the table's own, and has no type.
type plan struct {
	table   *change.Table
	columns []column
	byName  map[string]int
	writer  valueWriter

	canalTypes []canalType
}

// plans holds the plan of each table that a format has seen.
type plans struct {
	known   map[*change.Table]*plan
	columns int
}

func (all *plans) of(e *change.Event, writer valueWriter) (*plan, error) {
	if !e.HasOwnShape() {
		return nil, failure.Stopf("change_format lacks the column types of %s.%s, which travel beside a change and not in its JSON", e.Database, e.Table).
			WithFix("put change_format in the pipeline of the mysql_binlog, canal_server or aliyun_dts input, with no archive before it")
	}
	p := all.known[e.Shape]
	if p != nil && len(p.columns) <= len(e.Shape.Columns)+maxAddedColumns {
		return p, nil
	}
	if all.known == nil || all.columns > maxPlannedColumns {
		*all = plans{known: map[*change.Table]*plan{}}
	}
	p = newPlan(e.Shape, writer)
	all.known[e.Shape] = p
	all.columns += len(p.columns) + 1
	return p, nil
}

func newPlan(table *change.Table, writer valueWriter) *plan {
	p := &plan{table: table, byName: map[string]int{}, writer: writer}
	for _, c := range table.Columns {
		p.add(c)
	}
	return p
}

func (p *plan) add(c change.Column) {
	p.byName[c.Name] = len(p.columns)
	label := append(jsonwrite.AppendString([]byte{','}, c.Name), ':')
	numbers := make(map[string]int, len(c.Labels))
	for i, text := range slices.Backward(c.Labels) { // the first of two alike wins
		numbers[text] = i + 1
	}
	p.columns = append(p.columns, column{Column: c, label: string(label), numbers: numbers})
}

// image holds each column's JSON text, or "" for one that the row lacks.
type image []string

// split takes apart a valid JSON object, or "", reusing the memory of into.
func (p *plan) split(object string, into image) image {
	values := slices.Grow(into[:0], len(p.columns))[:len(p.columns)]
	clear(values)
	if object == "" || p.splitInOrder(object, values) {
		return values
	}
	clear(values)
	gjson.Parse(object).ForEach(func(name, value gjson.Result) bool {
		i, known := p.byName[name.Str]
		if !known {
			i, values = len(p.columns), append(values, "")
			p.add(change.Column{Name: strings.Clone(name.Str)})
		}
		values[i] = value.Raw
		return true
	})
	return values
}

// splitInOrder reads an object as sources write it: in table order, with no spaces.
func (p *plan) splitInOrder(object string, values image) (ok bool) {
	rest := object[1:]
	for i := range p.columns {
		after, found := strings.CutPrefix(rest, p.columns[i].label[1:])
		if !found {
			continue
		}
		size := valueSize(after)
		if size == 0 || after[size] != ',' && after[size] != '}' {
			return false
		}
		values[i], rest = after[:size], after[size+1:]
		if rest == "" {
			return true
		}
	}
	return false
}

// valueSize measures the valid JSON value that text starts with.
func valueSize(text string) int {
	switch text[0] {
	case '"':
		return stringSize(text)
	case '{', '[':
		for i, depth := 0, 0; ; i++ {
			switch text[i] {
			case '"':
				i += stringSize(text[i:]) - 1
			case '{', '[':
				depth++
			case '}', ']':
				depth--
				if depth == 0 {
					return i + 1
				}
			}
		}
	}
	size := 0
	for text[size] > ' ' && text[size] != ',' && text[size] != '}' {
		size++
	}
	return size
}

func stringSize(text string) int {
	const short = 16 // below this a loop beats IndexByte
	end := 1
	for end < short && text[end] != '"' && text[end] != '\\' {
		end++
	}
	if text[end] == '"' {
		return end + 1
	}
	for ; ; end++ {
		end += strings.IndexByte(text[end:], '"')
		slashes := 0
		for text[end-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return end + 1
		}
	}
}

// appendObject writes the columns that values has, in table order.
func (p *plan) appendObject(dst []byte, values image) (_ []byte, err error) {
	start := len(dst)
	for i, value := range values {
		dst, err = p.appendMember(dst, i, value)
		if err != nil {
			return nil, err
		}
	}
	return enclose(dst, start, '{', '}'), nil
}

func (p *plan) appendMember(dst []byte, i int, value string) ([]byte, error) {
	c := &p.columns[i]
	switch value {
	case "":
		return dst, nil
	case null:
		return append(append(dst, c.label...), null...), nil
	}
	dst, ok := p.writer.appendValue(append(dst, c.label...), c, value)
	if !ok {
		// The value stays out of the error, which is logged.
		return nil, failure.Rejectf("change_format: column %s of %s.%s holds no valid %.60s", c.Name, p.table.Database, p.table.Name, mysqlType(&c.Column)).
			WithFix("correct the row or the processor that changed the value, or drop the column with change_filter")
	}
	return dst, nil
}

// enclose brackets the items from start on, each of which begins with a comma.
func enclose(dst []byte, start int, open, close byte) []byte {
	if len(dst) == start {
		return append(dst, open, close)
	}
	dst[start] = open
	return append(dst, close)
}
