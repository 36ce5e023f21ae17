package rowsink

import (
	"cmp"
	"errors"
	"math"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mapping"
)

// image is a change, seen with one of its rows as both `before` and `after`.
type image struct {
	msg   *service.Message
	event *change.Event
	row   string
}

var errNull = errors.New("it is null or missing")

// wholeRow stands for the columns of an expression that does not name them.
const wholeRow = ""

// compile works out what an expression depends on, and the quickest way to evaluate it.
func compile(source string) (piece, error) {
	// In a list, the value comes back as it is: null is not the text "null".
	query, err := bloblang.Parse("root = [" + source + "]")
	list, _ := mapping.Tokenize(source) // mapping.Split has read it already
	p, reads := piece{text: source}, list.Reads()
	for _, field := range reads.Fields {
		path, isAll := field.Path, len(field.Path) == 0
		p.byRow = p.byRow || isAll || !namesTable(path[0])
		p.readsKey = p.readsKey || isAll || path[0] == "key"
		switch isRow := isAll || path[0] == "before" || path[0] == "after"; {
		case isRow && len(path) > 1:
			p.columns = append(p.columns, gjson.Escape(path[1]))
		case isRow:
			p.columns = append(p.columns, wholeRow)
		}
	}
	for _, name := range reads.Metadata {
		p.byRow = p.byRow || !namesTable(name)
		p.readsKey = p.readsKey || name == change.MetaKey || name == ""
	}
	p.canMove = p.byRow
	var object, column string // of an expression that is just this.object.column, or that path in json()
	if field, ok := list.PlainField(); ok && len(field.Path) == 2 && mapping.IsName(field.Path[1]) {
		object, column = field.Path[0], field.Path[1]
	}
	switch {
	case len(list) == 2 && list[0].Is("@") && list[1].Is(change.MetaTable, change.MetaDatabase):
		p.value = func(i image) (string, error) {
			if text := i.tableMeta(list[1].Text); text != "" {
				return text, nil
			}
			return "", errNull
		}
	case object == "key":
		p.canMove, p.value = false, func(i image) (string, error) { return columnText(gjson.Get(i.event.Key, column)) }
	case object == "before" || object == "after":
		p.value = func(i image) (string, error) { return columnText(gjson.Get(i.row, column)) }
	default:
		p.runsBloblang, p.value = true, func(i image) (string, error) { return i.query(query) }
	}
	return p, err
}

func namesTable(name string) bool { return name == "database" || name == "schema" || name == "table" }

func columnText(value gjson.Result) (string, error) {
	if value.Type == gjson.Null {
		return "", errNull
	}
	return Text(value), nil
}

// Text is a string without its quotes, and any other value's JSON.
func Text(value gjson.Result) string {
	if value.Type == gjson.String {
		return value.Str
	}
	return value.Raw
}

// tableMeta is @table or @database, also for a change that lost its metadata in
// a file or a queue.
func (i image) tableMeta(name string) string {
	if text, ok := i.msg.MetaGet(name); ok {
		return text
	}
	if name == change.MetaTable {
		return i.event.Table
	}
	return i.event.Database
}

func (i image) query(query *bloblang.Executor) (string, error) {
	original, _ := i.msg.AsBytes()
	body := make([]byte, 0, len(original)+len(i.row))
	row := cmp.Or(i.row, "null")
	body = append(append(append(append(body, `{"before":`...), row...), `,"after":`...), row...)
	for name, value := range gjson.ParseBytes(original).ForEach {
		if name.Str != "before" && name.Str != "after" {
			body = append(append(jsonwrite.AppendString(append(body, ','), name.Str), ':'), value.Raw...)
		}
	}
	result, err := i.withBody(append(body, '}')).BloblangQuery(query)
	if err != nil || result == nil {
		return "", cmp.Or(err, errNull)
	}
	value, _ := result.AsStructured()
	list, _ := value.([]any)
	if len(list) != 1 || list[0] == nil {
		return "", errNull
	}
	if number, ok := list[0].(float64); ok && math.Abs(number) >= 1<<53 {
		return "", errors.New("the number was rounded on its way, so rows would share a name; name the column plainly, as in this.key.id")
	}
	return bloblang.ValueToString(list[0]), nil
}

func (i image) withBody(body []byte) *service.Message {
	view := i.msg.Copy()
	view.SetBytes(body)
	for _, name := range []string{change.MetaDatabase, change.MetaTable} {
		if _, ok := view.MetaGetMut(name); !ok && i.tableMeta(name) != "" {
			view.MetaSetMut(name, i.tableMeta(name))
		}
	}
	return view
}
