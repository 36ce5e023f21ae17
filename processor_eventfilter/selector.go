package eventfilter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/processor_eventfilter/condition"
)

// maxPlans bounds the memory that ever new table names can take.
const maxPlans = 1 << 16

// selector applies the rules to one change after another.
type selector struct {
	plans map[tableName]*tablePlan

	// The change at hand.
	event              change.Event
	plan               *tablePlan
	before, after, key image
	verdicts           []verdict

	input condition.Input

	// The copies of the shard at hand.
	editor message.Editor
	chosen []choice
}

// verdict is a rule that takes the change, and as what.
type verdict struct {
	*boundRule
	op change.Op
}

// choice is one rule's copy of a change.
type choice struct {
	rule  *rule
	table *tablePlan
	key   string
	op    change.Op
	// opens marks the first copy of a change, and the first after its deletes.
	opens bool
}

// choose adds the copies of the input's item, deletes first. index is its place in the shard.
func (s *selector) choose(rules []*rule, index int) (err error) {
	s.event, err = s.input.Item.ReadChange()
	if err != nil {
		return err
	}
	s.findPlan(rules)
	if len(s.plan.rules) == 0 {
		return nil
	}
	if err := s.readRows(); err != nil {
		return err
	}
	deletes := 0
	s.verdicts = s.verdicts[:0]
	for i := range s.plan.rules {
		r := &s.plan.rules[i]
		op, taken, err := s.judge(r)
		switch {
		case err != nil:
			return fmt.Errorf("rule %s, on %v: %w", r.name, s.plan.name, err)
		case !taken || !r.ops[op]:
		case op == change.Delete:
			s.verdicts = slices.Insert(s.verdicts, deletes, verdict{r, op})
			deletes++
		default:
			s.verdicts = append(s.verdicts, verdict{r, op})
		}
	}
	for i, v := range s.verdicts {
		s.addCopy(index, v, i < deletes && deletes < len(s.verdicts))
		s.chosen = append(s.chosen, choice{rule: v.rule, op: v.op, table: s.plan, key: s.event.Key, opens: i == 0 || i == deletes})
	}
	return nil
}

func (s *selector) findPlan(rules []*rule) {
	name := tableName{s.event.Database, s.event.Schema, s.event.Table}
	if s.plan != nil && s.plan.name == name {
		return
	}
	s.plan = s.plans[name]
	if s.plan != nil {
		return
	}
	if s.plans == nil || len(s.plans) >= maxPlans {
		s.plans = map[tableName]*tablePlan{}
	}
	name = tableName{strings.Clone(name.database), strings.Clone(name.schema), strings.Clone(name.table)}
	s.plan = newTablePlan(name, rules)
	s.plans[name] = s.plan
}

// readRows scans the rows, and checks that they have each column that is named.
func (s *selector) readRows() error {
	e, t := &s.event, s.plan
	if !e.Op.IsRow() {
		return nil
	}
	if !e.HasOwnShape() {
		e.Shape = nil
	}
	t.setShape(e.Shape)
	if len(t.mentions) == 1 && !slices.ContainsFunc(t.rules, func(r boundRule) bool { return r.where != nil }) {
		return nil
	}
	if e.Op != change.Delete && e.After == "" {
		return failure.Rejectf("the %v of %v has no `after` row", e.Op, t.name).
			WithFix("put change_filter before any processor that reshapes the event")
	}
	key := ""
	e.Partial = e.Partial || e.Before == "" && (e.Op == change.Update || e.Op == change.Delete)
	if e.Partial {
		key = e.Key
	}
	var needed jsonscan.Choice
	if e.IsVerbatim && !e.Partial {
		needed.First = t.leading
	}
	if err := cmp.Or(s.key.read(t, key, needed), s.before.read(t, e.Before, needed), s.after.read(t, e.After, needed)); err != nil {
		return failure.Rejectf("a row of %v cannot be read: %w", t.name, err)
	}
	for slot := unmentioned + 1; slot < len(t.mentions); slot++ {
		if s.before.values[slot] == "" && s.after.values[slot] == "" {
			if err := s.checkColumn(t.mentions[slot]); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkColumn is about a column that is in neither row.
func (s *selector) checkColumn(m mention) error {
	var columns []string
	class := failure.Stop
	switch {
	case s.event.Partial && s.event.Shape == nil:
		return nil
	case s.event.Partial:
		if slices.ContainsFunc(s.event.Shape.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, m.column) }) {
			return nil
		}
		for _, column := range s.event.Shape.Columns {
			columns = append(columns, column.Name)
		}
	default:
		if s.event.Shape == nil {
			class = failure.Reject // it may be this one message that is wrong
		}
		row := &s.after
		if row.text == "" {
			row = &s.before
		}
		for _, member := range row.members {
			columns = append(columns, member.Name)
		}
	}
	return &failure.Error{
		Class: class,
		Err: fmt.Errorf("rule %s names the column %q in %s, and %v has only %s",
			m.rule.name, m.column, m.field, s.plan.name, strings.Join(columns, ", ")),
		Fix: "correct the name, or narrow the rule's tables",
	}
}

// judge applies where, and then changed.
func (s *selector) judge(r *boundRule) (op change.Op, taken bool, err error) {
	op = s.event.Op
	if !op.IsRow() {
		return op, true, nil
	}
	was, is := true, true
	if r.where != nil && (op == change.Update || op == change.Delete) {
		was, err = s.satisfies(r, &s.before)
	}
	if r.where != nil && op != change.Delete && err == nil {
		is, err = s.satisfies(r, &s.after)
	}
	switch {
	case err != nil:
		return op, false, err
	case op != change.Update:
		return op, was && is, nil
	case was && is:
		return op, len(r.changedSlots) == 0 || slices.ContainsFunc(r.changedSlots, s.hasChanged), nil
	case was:
		return change.Delete, true, nil
	}
	return change.Insert, is, nil
}

// hasChanged relies on a source leaving out of the new row only what the update
// did not set. A column whose old value is unknown counts as changed.
func (s *selector) hasChanged(slot int) bool {
	return s.after.values[slot] != "" && s.after.values[slot] != s.oldValue(slot)
}

func (s *selector) oldValue(slot int) string {
	if value := s.before.values[slot]; value != "" {
		return value
	}
	return s.key.values[slot]
}

const fixPartial = "have the source send whole rows (in MySQL, binlog_row_image=FULL)"

func (s *selector) satisfies(r *boundRule, row *image) (bool, error) {
	where := r.where
	if s.event.Shape == nil {
		where = r.whereUntyped
	}
	if where.Whole && s.event.Partial {
		return false, failure.Rejectf("where reads the row as a whole, and the source left columns out").
			WithFix("%s, or name each column as this.column", fixPartial)
	}
	in := &s.input
	in.Members, in.Values = row.members, in.Values[:0]
	for i, slot := range r.whereSlots {
		text := row.values[slot]
		if text == "" && s.event.Partial {
			text = s.oldValue(slot)
		}
		if text == "" {
			return false, failure.Rejectf("where needs the column %q, which the source left out of this partial row", where.Fields[i]).
				WithFix(fixPartial)
		}
		value := jsonscan.ValueOf(text)
		if s.plan.decimal[slot] && value.Kind == jsonscan.Text && jsonscan.IsNumber(value.Text) {
			value.Kind = jsonscan.Number
		}
		in.Values = append(in.Values, value)
	}
	holds, err := where.Holds(in)
	if err != nil {
		return false, failure.Rejectf("where failed: %w", err).
			WithFix("make it give true or false for every row; this.column.or(DEFAULT) stands in for NULL")
	}
	return holds, nil
}
