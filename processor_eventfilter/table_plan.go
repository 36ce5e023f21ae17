package eventfilter

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonscan"
)

// unmentioned is the slot of every column that no rule names.
const unmentioned = 0

type tableName struct{ database, schema, table string }

func (n tableName) String() string {
	return strings.Join(slices.DeleteFunc([]string{n.database, n.schema, n.table}, func(part string) bool { return part == "" }), ".")
}

// tablePlan is the rules that take one table, with a slot for each column that
// they name.
type tablePlan struct {
	name  tableName
	rules []boundRule
	// slots is by lower-case name.
	slots    map[string]int
	mentions []mention
	// layout is the columns of the last row, which saves looking up the next one's.
	layout []columnSlot

	// shape is the last one seen, and decimal marks its DECIMAL columns by slot.
	shape   *change.Table
	decimal []bool
	// leading is how many of its columns hold all that the rules read or keep. It is 0 for all.
	leading int
}

// mention is where the config first names a column.
type mention struct {
	column, field string
	rule          *rule
}

type columnSlot struct {
	name string
	slot int
}

type boundRule struct {
	*rule
	whereSlots, changedSlots []int
	// keeps is by slot, and nil if the rule keeps every column.
	keeps []bool
}

func newTablePlan(name tableName, rules []*rule) *tablePlan {
	t := &tablePlan{name: name, slots: map[string]int{}, mentions: []mention{unmentioned: {}}}
	for _, r := range rules {
		if !r.tables.MatchInSchema(name.database, name.schema, name.table) {
			continue
		}
		bound := boundRule{rule: r, changedSlots: t.mention(r, fieldChanged, r.changed)}
		if r.where != nil {
			bound.whereSlots = t.mention(r, fieldWhere, r.where.Fields)
		}
		t.mention(r, fieldColumns, r.columns)
		t.mention(r, fieldExcludeColumns, r.exclude)
		t.rules = append(t.rules, bound)
	}
	for i := range t.rules {
		r := &t.rules[i]
		if listed := slices.Concat(r.columns, r.exclude); len(listed) > 0 {
			r.keeps = slices.Repeat([]bool{len(r.exclude) > 0}, len(t.mentions))
			for _, column := range listed {
				r.keeps[t.slotOf(column)] = len(r.columns) > 0
			}
		}
	}
	t.decimal = make([]bool, len(t.mentions))
	return t
}

func (t *tablePlan) mention(r *rule, field string, columns []string) (slots []int) {
	for _, column := range columns {
		if t.slotOf(column) == unmentioned {
			t.slots[strings.ToLower(column)] = len(t.mentions)
			t.mentions = append(t.mentions, mention{column, field, r})
		}
		slots = append(slots, t.slotOf(column))
	}
	return slots
}

func (t *tablePlan) slotOf(column string) int { return t.slots[strings.ToLower(column)] }

// slotAt is slotOf for a row's column i, asked in order.
func (t *tablePlan) slotAt(i int, column string) int {
	if i == len(t.layout) {
		t.layout = append(t.layout, columnSlot{})
	} else if t.layout[i].name == column {
		return t.layout[i].slot
	}
	t.layout[i] = columnSlot{strings.Clone(column), t.slotOf(column)}
	return t.layout[i].slot
}

func (t *tablePlan) setShape(shape *change.Table) {
	if shape == t.shape {
		return
	}
	t.shape = shape
	clear(t.decimal)
	t.leading = 0
	isPresent := make([]bool, len(t.mentions))
	for i := 0; shape != nil && i < len(shape.Columns); i++ {
		if slot := t.slotOf(shape.Columns[i].Name); slot != unmentioned {
			t.decimal[slot], isPresent[slot], t.leading = shape.Columns[i].Kind == change.KindDecimal, true, i+1
		}
	}
	needsAll := func(r boundRule) bool { return len(r.exclude) > 0 || r.where != nil && r.where.Whole }
	// The error for a column that is missing lists all the others.
	if slices.ContainsFunc(t.rules, needsAll) || slices.Contains(isPresent[unmentioned+1:], false) {
		t.leading = 0
	}
}

// image is a row before or after a change, in memory that is used again.
type image struct {
	// text is empty if the change has no such row.
	text    string
	members []jsonscan.Member
	// slots is by member, and values by slot. A column that is left out has "".
	slots  []int
	values []string
}

func (im *image) read(t *tablePlan, text string, needed jsonscan.Choice) (err error) {
	im.text, im.members, im.slots = text, im.members[:0], im.slots[:0]
	im.values = slices.Grow(im.values[:0], len(t.mentions))[:len(t.mentions)]
	clear(im.values)
	if text == "" {
		return nil
	}
	im.members, err = needed.Members(im.members, text)
	for i := range im.members {
		slot := t.slotAt(i, im.members[i].Name)
		im.slots, im.values[slot] = append(im.slots, slot), im.members[i].Value
	}
	return err
}

// appendKept appends the row with only these slots, or with all for nil.
func (im *image) appendKept(dst []byte, keeps []bool) []byte {
	if keeps == nil {
		return append(dst, im.text...)
	}
	separator := byte('{')
	for i, slot := range im.slots {
		if keeps[slot] {
			dst, separator = append(append(dst, separator), im.members[i].Text...), ','
		}
	}
	if separator == '{' {
		dst = append(dst, '{')
	}
	return append(dst, '}')
}
