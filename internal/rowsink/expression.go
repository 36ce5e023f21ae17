package rowsink

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/message"
)

// image is a change, seen with one of its rows as both `before` and `after`.
type image struct {
	item    message.Item
	event   *change.Event
	row     string
	scratch *scratch
}

var errNull = errors.New("it is null or missing")

// wholeRow stands for the columns of an expression that does not name them.
const wholeRow = ""

// compile works out what an expression depends on, and the quickest way to evaluate it.
func compile(source string) (piece, error) {
	// In a list, the value comes back as it is: null is not the text "null".
	listed := "root = [" + source + "]"
	parsed, err := bloblang.Parse(listed)
	if err != nil {
		return piece{}, err
	}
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
		p.reads, p.value = reads, newQuery(parsed, listed).value
	}
	return p, nil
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
	if text, ok := i.item.LookUp(name); ok {
		return text
	}
	database, table := i.event.Database, i.event.Table
	if own := i.item.Table(); own != nil { // a mapping may have changed the body
		database, table = own.Database, own.Name
	}
	if name == change.MetaTable {
		return table
	}
	return database
}

// query is an expression that needs Bloblang.
type query struct {
	*mapper.Mapper
	// These say which members of the change it may read.
	readsBefore, readsAfter, readsOthers bool
}

func newQuery(parsed *bloblang.Executor, source string) *query {
	q := &query{Mapper: mapper.New(engine.MappingOf(parsed), source, false)}
	for name := range q.Want.Members {
		q.readsBefore, q.readsAfter = q.readsBefore || name == "before", q.readsAfter || name == "after"
		q.readsOthers = q.readsOthers || name != "before" && name != "after"
	}
	if q.Want.Whole || q.Want.Carried {
		q.readsBefore, q.readsAfter, q.readsOthers = true, true, true
	}
	return q
}

func (q *query) appendBody(body []byte, i image) []byte {
	body = append(body, '{')
	row := cmp.Or(i.row, "null")
	if q.readsBefore {
		body = append(append(append(body, `"before":`...), row...), ',')
	}
	if q.readsAfter {
		body = append(append(append(body, `"after":`...), row...), ',')
	}
	if q.readsOthers {
		for name, value := range gjson.Parse(jsonscan.String(i.item.Body())).ForEach {
			if name.Str != "before" && name.Str != "after" {
				body = append(append(append(jsonwrite.AppendString(body, name.Str), ':'), value.Raw...), ',')
			}
		}
	}
	return append(bytes.TrimSuffix(body, []byte(",")), '}')
}

func (q *query) value(i image) (string, error) {
	w := q.Worker()
	defer w.Release()
	i.scratch.body = q.appendBody(i.scratch.body[:0], i)
	isDeleted, err := w.Map(i.viewFor(q.Mapper), engine.Content{Bytes: i.scratch.body})
	if err != nil || isDeleted {
		return "", cmp.Or(err, errNull)
	}
	list, _ := w.Content().Value.([]any)
	if len(list) != 1 || list[0] == nil {
		return "", errNull
	}
	if number, ok := list[0].(float64); ok && math.Abs(number) >= 1<<53 {
		return "", errors.New("the number was rounded on its way, so rows would share a name; name the column plainly, as in this.key.id")
	}
	return bloblang.ValueToString(list[0]), nil
}

// scratch is what the Bloblang of one batch reuses from row to row.
type scratch struct {
	body []byte
	// view has only the metadata of the table that was last asked for.
	view            *service.Message
	database, table string
}

var (
	tableMetadata = []string{change.MetaDatabase, change.MetaTable}
	noMetadata    = service.NewMessage(nil)
)

// viewFor is a message with the metadata that the mapping may read, and always with
// @database and @table among that. It builds the change's own only if it has to.
func (i image) viewFor(m *mapper.Mapper) *service.Message {
	isOther := func(name string) bool { return !slices.Contains(tableMetadata, name) }
	switch {
	case i.item.IsBuilt() && m.Metadata == nil:
		return i.item.Message()
	case m.Metadata == nil:
		return noMetadata
	case i.item.IsBuilt() || slices.ContainsFunc(m.Metadata, isOther):
		return i.withTable(i.item.Message())
	}
	s, database, table := i.scratch, i.tableMeta(change.MetaDatabase), i.tableMeta(change.MetaTable)
	if s.view == nil || s.database != database || s.table != table {
		s.view, s.database, s.table = i.withTable(noMetadata), database, table
	}
	return s.view
}

func (i image) withTable(view *service.Message) *service.Message {
	for _, name := range tableMetadata {
		if _, ok := view.MetaGetMut(name); !ok && i.tableMeta(name) != "" {
			view = view.Copy()
			view.MetaSetMut(name, i.tableMeta(name))
		}
	}
	return view
}
