package eventfilter

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/tablefilter"
	"github.com/sluice/sluice/processor_eventfilter/condition"
)

const (
	changeFilterName = "change_filter"

	fieldRules          = "rules"
	fieldWhere          = "where"
	fieldOps            = "ops"
	fieldChanged        = "changed"
	fieldColumns        = "columns"
	fieldExcludeColumns = "exclude_columns"
	fieldLevel          = "level"

	levelBatch     = "batch"
	levelTable     = "table"
	levelOperation = "operation"
)

func init() {
	opNames := strings.Join(change.OpNames[:], ", ")
	rule := slices.Concat(
		[]*service.ConfigField{
			service.NewStringField(fieldName).Description("The name in metadata, metrics and errors. The default is the place in the list, from 0.").Optional(),
		},
		fields.NewTableFilter(),
		[]*service.ConfigField{
			condition.NewField(fieldWhere).
				Description("A Bloblang condition on the row. An update of a row that stops satisfying it becomes a delete, and of one that starts to an insert, whatever `changed` says. Comparisons of DECIMAL and 64-bit values are exact.").
				Example(`this.status == "live" && this.price >= 9.99`),
			engine.LintRule(fields.NewTexts(fieldOps, "The operations to take, as they are after `where`: "+opNames+". `insert` also takes `snapshot`. The default is all."),
				fmt.Sprintf(`root = if this.type() == "string" && !%q.split(", ").contains(this.lowercase()) { [ "%%q is not one of %s".format(this) ] }`, opNames, opNames)),
			fields.NewTexts(fieldChanged, "An update passes only if one of these columns changed."),
			fields.NewTexts(fieldColumns, "The only columns to keep in `before` and `after`. `key` is always kept whole."),
			fields.NewTexts(fieldExcludeColumns, "Columns to drop from `before` and `after`."),
			fields.NewEnum(fieldLevel, levelBatch, levelTable, levelOperation).
				Description("What the processors get at once: the rule's changes in the whole batch, in each run of one table, or in each run of one table and operation.").
				Default(levelBatch),
			service.NewProcessorListField(fieldProcessors).Description("The rule's handler. " + handlerErrors).Default([]any{}),
		})
	spec := service.NewConfigSpec().
		Categories("Utility").
		Summary("Selects database changes by table, condition, operation and column, so that a store that is fed with them stays right.").
		Description("Each rule that takes a change gets its own copy, with the metadata `rule`. Source order is kept, and when a row moves between two rules its delete goes first. Column names ignore letter case. A column that the table lacks, or that a partial row leaves out of `where`, is an error.").
		Field(service.NewObjectListField(fieldRules, rule...).Description("A change that no rule takes is skipped, and counted in `sluice_skipped_total`."))
	plugin.RegisterRunWriter(changeFilterName, spec, newChangeFilter)
}

type rule struct {
	index int
	name  string
	// label is that of its copies, and relabels by op that of those which it gave another op.
	label    *message.Label
	relabels [len(change.OpNames)]*message.Label
	tables   tablefilter.Filter
	// where is for a change whose table shape is known, and whereUntyped for others.
	where, whereUntyped       *condition.Condition
	ops                       [len(change.OpNames)]bool
	changed, columns, exclude []string
	level                     string
	handler                   *handler.Handler
}

func newChangeFilter(conf *service.ParsedConfig, res *service.Resources) (*changeFilter, error) {
	rules, err := readList(conf, fieldRules, readRule)
	p := &changeFilter{rules: rules, skipped: plugin.NewSkipCounter(res), matched: res.Metrics().NewCounter("sluice_rule_matches_total", MetaRule)}
	for _, r := range rules {
		p.handlers, p.isInOrder = append(p.handlers, r.handler), p.isInOrder || r.where != nil && r.where.DependsOnOrder
	}
	p.hasHandlers = !p.areEmpty()
	return p, err
}

func readRule(index int, name string, f fields.Reader) *rule {
	r := &rule{
		index: index, name: name, tables: f.TableFilter(),
		changed: f.Strings(fieldChanged), columns: f.Strings(fieldColumns), exclude: f.Strings(fieldExcludeColumns),
		level: f.Enum(fieldLevel, levelBatch, levelTable, levelOperation), handler: readHandler(f),
	}
	named := message.Meta{Name: MetaRule, Value: name}
	r.label = &message.Label{Meta: []message.Meta{named}}
	for op, opName := range change.OpNames {
		r.relabels[op] = &message.Label{Meta: []message.Meta{named, {Name: change.MetaOp, Value: opName}}}
	}
	if len(r.columns) > 0 && len(r.exclude) > 0 {
		f.Check(fieldExcludeColumns, errors.New("cannot be used with columns: list what to keep or what to drop"))
	}
	r.where, r.whereUntyped = condition.Read(f, fieldWhere, condition.Rows), condition.Read(f, fieldWhere, condition.UntypedRows)
	ops := f.Strings(fieldOps)
	if len(ops) == 0 {
		ops = change.OpNames[:]
	}
	for _, name := range ops {
		if op := slices.Index(change.OpNames[:], strings.ToLower(name)); op >= 0 {
			r.ops[op] = true
		} else {
			f.Check(fieldOps, fmt.Errorf("%q is not one of %s", name, strings.Join(change.OpNames[:], ", ")))
		}
	}
	r.ops[change.Snapshot] = r.ops[change.Snapshot] || r.ops[change.Insert]
	return r
}
