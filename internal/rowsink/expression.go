package rowsink

import (
	"cmp"
	"errors"
	"math"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// image is a change, seen with one of its rows as both `before` and `after`.
type image struct {
	msg   *service.Message
	event *change.Event
	row   string
}

var errNull = errors.New("it is null or missing")

var (
	tableReference  = regexp.MustCompile(`(?:@|\bthis\.)(?:database|schema|table)\b|\b(?:meta|metadata|json)\("(?:database|schema|table)"\)`)
	otherReference  = regexp.MustCompile(`[@$]|\b(?:this|key|before|after|meta|metadata|json|content)\b`)
	columnReference = regexp.MustCompile(`^(?:this\.|json\(")(key|before|after)\.(\w+)(?:"\))?$`)
	// rowReference has the column as its group, unless a method is called on the row.
	rowReference = regexp.MustCompile(`\b(?:before|after)\b(?:\.(\w+)(?:[^\w(]|$))?`)
	keyReference = regexp.MustCompile(`\bkey\b`)
)

// wholeRow stands for the columns of an expression that does not name them.
const wholeRow = ""

func compile(source string, query *bloblang.Executor) piece {
	p := piece{text: source, value: func(i image) (string, error) { return i.query(query) }, scope: perImage}
	if !otherReference.MatchString(tableReference.ReplaceAllString(source, "")) {
		p.scope = perTable
	}
	p.readsKey = keyReference.MatchString(source)
	for _, reference := range rowReference.FindAllStringSubmatch(source, -1) {
		p.columns = append(p.columns, reference[1])
	}
	switch column := columnReference.FindStringSubmatch(source); {
	case source == "@table" || source == "@database":
		p.value = func(i image) (string, error) {
			if text := i.tableMeta(source[1:]); text != "" {
				return text, nil
			}
			return "", errNull
		}
	case column != nil && column[1] == "key":
		p.scope, p.value = perKey, func(i image) (string, error) { return columnText(gjson.Get(i.event.Key, column[2])) }
	case column != nil:
		p.value = func(i image) (string, error) { return columnText(gjson.Get(i.row, column[2])) }
	default:
		p.runsBloblang = true
	}
	return p
}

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
	row := i.row
	if row == "" {
		row = "null"
	}
	body = append(append(append(append(body, `{"before":`...), row...), `,"after":`...), row...)
	gjson.ParseBytes(original).ForEach(func(name, value gjson.Result) bool {
		if name.Str != "before" && name.Str != "after" {
			body = append(append(jsonwrite.AppendString(append(body, ','), name.Str), ':'), value.Raw...)
		}
		return true
	})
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
