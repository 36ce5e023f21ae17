package rowsink

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/message"
)

// Name is an interpolated field that says where a row goes. It differs from
// Benthos's interpolation in three ways: the usual expressions need no parsing
// of the event; a null is refused, where Benthos would send every such row to
// the name "null"; and it is worked out for one image of the row at a time.
type Name struct {
	field  string
	pieces []piece
}

// piece is literal text, or an expression if it has a value function.
type piece struct {
	text  string
	value func(image) (string, error)
	// reads is empty unless value runs Bloblang.
	reads mapping.Reads
	// byRow is set if the value can differ between the rows of a table, and canMove if
	// an update can change it too. A change of the key comes as a delete and an insert.
	byRow, canMove bool
	// columns, as gjson paths, and readsKey are what the expression reads of a row.
	columns  []string
	readsKey bool
}

// ReadName reads an interpolated field. It is nil if the field is absent.
func ReadName(f fields.Reader, field string) *Name {
	if !f.Has(field) {
		return nil
	}
	name, err := parseName(field, f.String(field))
	f.Check(field, err)
	return name
}

func parseName(field, text string) (*Name, error) {
	name := &Name{field: field}
	if text == "" {
		return name, errors.New("it is empty")
	}
	parts, err := mapping.Split(text)
	for _, part := range parts {
		p := piece{text: part.Text}
		if part.IsExpression && err == nil {
			p, err = compile(part.Text)
		}
		name.pieces = append(name.pieces, p)
	}
	return name, err
}

var keyEscaper = strings.NewReplacer(`\`, `\\`, `:`, `\:`)

// KeyName is the row's key as text: one column as it is, several joined by
// colons, and escaped so that no two keys give one text.
func KeyName(field string) *Name {
	return &Name{field: field, pieces: []piece{{text: "this.key", byRow: true, readsKey: true, value: func(i image) (string, error) {
		values := make([]string, 0, 4)
		gjson.Parse(i.event.Key).ForEach(func(_, value gjson.Result) bool {
			values = append(values, Text(value))
			if value.Type == gjson.Null {
				values = nil
			}
			return values != nil
		})
		switch len(values) {
		case 0:
			return "", errNull
		case 1:
			return values[0], nil
		}
		for n, value := range values {
			values[n] = keyEscaper.Replace(value)
		}
		return strings.Join(values, ":"), nil
	}}}}
}

// has reports whether any piece passes the test. A nil name has no pieces.
func (n *Name) has(test func(piece) bool) bool {
	return n != nil && slices.ContainsFunc(n.pieces, test)
}

// CanMove reports whether an update can give a row another name.
func (n *Name) CanMove() bool { return n.has(func(p piece) bool { return p.canMove }) }

// IsByRow reports whether the rows of one table can get different names.
func (n *Name) IsByRow() bool { return n.has(func(p piece) bool { return p.byRow }) }

// Cut parts the name at the first separator outside its expressions. before is nil if there is none.
func (n *Name) Cut(separator string) (before, after *Name) {
	for i, p := range n.pieces {
		if head, tail, found := strings.Cut(p.text, separator); found && p.value == nil {
			return &Name{n.field, append(slices.Clone(n.pieces[:i]), piece{text: head})}, &Name{n.field, append([]piece{{text: tail}}, n.pieces[i+1:]...)}
		}
	}
	return nil, n
}

// TellsRowsApart returns an error if all rows of a table would get one name.
func (n *Name) TellsRowsApart() error {
	if !n.IsByRow() {
		return errors.New("it is the same for every row, so each would replace the last: add the row's key, as in ${! this.key.id }")
	}
	return nil
}

// Static returns the name if it has no expression.
func (n *Name) Static() (text string, static bool) {
	if len(n.pieces) != 1 {
		return "", false
	}
	return n.pieces[0].text, true
}

// render adds the name to arena, which saves an allocation for each row.
func (n *Name) render(arena *strings.Builder, i image) (string, error) {
	start := arena.Len()
	for at := range n.pieces {
		p := &n.pieces[at]
		text := p.text
		if p.value != nil {
			if i.leavesOut(p) {
				return "", fmt.Errorf("%w, and %s needs one for ${! %s }", errLeftOut, n.field, p.text)
			}
			var err error
			text, err = p.value(i)
			if err != nil {
				return "", n.failure(p, i.event, err)
			}
		}
		arena.WriteString(text)
	}
	if arena.Len() == start {
		return "", failure.Rejectf("%s is empty for the row %s of %s", n.field, i.event.Key, tableOf(i.event)).
			WithFix("give %s a prefix", n.field)
	}
	return arena.String()[start:], nil
}

func (n *Name) failure(p *piece, e *change.Event, err error) error {
	cause := fmt.Errorf("%s cannot be made for a row of %s: ${! %s }: %w", n.field, tableOf(e), p.text, err)
	if e.Key == "" {
		return failure.Rejectf("%w, and the change's key is null", cause).
			WithFix("give the table a primary key, build %s from a unique column as in ${! this.after.sku }, or leave the table out of the input", n.field)
	}
	return failure.Rejectf("%w; the row's key is %.200s", cause, e.Key).
		WithFix("build %s from columns that every followed table has and that are never NULL", n.field)
}

// Pattern matches the first name of every row of the change's table, as for Store.Clear.
// It has a * for each piece that depends on the row, and the rest goes through Layout.Escape.
func (s *Sink) Pattern(msg *service.Message) (pattern string, err error) {
	e, err := message.ReadChange(msg)
	if err != nil {
		return "", err
	}
	name := s.layout.Names[0]
	for _, p := range name.pieces {
		switch {
		case p.value == nil:
			pattern += s.layout.Escape(p.text)
		case p.byRow:
			pattern += "*"
		default:
			text, err := p.value(image{item: message.ItemOf(msg), event: &e, scratch: &scratch{}})
			if err != nil {
				return "", fmt.Errorf("%s: ${! %s }: %w", name.field, p.text, err)
			}
			pattern += s.layout.Escape(text)
		}
	}
	return pattern, nil
}

// hasPrefix reports whether the name starts with something other than a piece of the row.
func (n *Name) hasPrefix() bool {
	first := slices.IndexFunc(n.pieces, func(p piece) bool { return p.text != "" })
	return first >= 0 && !n.pieces[first].byRow
}

func tableOf(e *change.Event) string {
	return strings.TrimPrefix(change.Name{Database: e.Database, Schema: e.Schema, Table: e.Table}.String(), ".")
}
