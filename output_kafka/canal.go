package outputkafka

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/jsonscan"
)

const (
	fieldCanal        = "canal_partitioning"
	fieldHash         = "partition_hash"
	fieldDatabaseHash = "database_hash"
	fieldPartitions   = "partitions"
)

func canalField() *service.ConfigField {
	return service.NewObjectField(fieldCanal,
		fields.NewText(fieldHash, "canal's `canal.mq.partitionHash`: rules with commas between, each a table's name or regular expression, then `:$pk$`, `:column^column`, or nothing to hash the table's name. DDL and tables with no rule go to partition 0. If empty, canal's partitioning is off.").
			Example(`.*\..*:$pk$`),
		service.NewBoolField(fieldDatabaseHash).Description("canal's `canal.mq.database.hash`.").Default(true),
		service.NewIntField(fieldPartitions).Description("canal's `canal.mq.partitionsNum`. 0 means all that the topic has.").Default(0),
	).Description("Picks the partition as canal does, for messages in canal's flat JSON. A message whose rows belong to several partitions is divided.").Advanced()
}

type canalRule struct {
	table *regexp.Regexp
	// With neither of these, the table's name is hashed.
	byPrimaryKey bool
	columns      []string
}

type canalPartitioner struct {
	rules        []canalRule
	databaseHash bool
	partitions   int
}

func readCanal(f fields.Reader) *canalPartitioner {
	if f.String(fieldHash) == "" {
		return nil
	}
	rules, err := parseCanalRules(f.String(fieldHash))
	f.Check(fieldHash, err)
	return &canalPartitioner{rules, f.Bool(fieldDatabaseHash), f.IntAtLeast(fieldPartitions, 0)}
}

func parseCanalRules(text string) (rules []canalRule, err error) {
	// A value copied from canal's properties file has its backslashes doubled.
	text = strings.NewReplacer(`\\`, `\`, ";", ",").Replace(text)
	for entry := range strings.SplitSeq(text, ",") {
		var rule canalRule
		table := strings.TrimSpace(entry)
		if table == "" {
			continue
		}
		if colon := strings.LastIndexByte(table, ':'); colon > 0 {
			columns := strings.TrimSpace(table[colon+1:])
			rule.byPrimaryKey, rule.columns = strings.EqualFold(columns, "$pk$"), strings.FieldsFunc(columns, func(r rune) bool { return r == '^' })
			table = strings.TrimSpace(table[:colon])
			if len(rule.columns) == 0 {
				return nil, fmt.Errorf("rule %q needs $pk$ or columns after its colon", entry)
			}
		}
		if !strings.ContainsAny(table, `*?+|(){}[]\$^`) {
			table = regexp.QuoteMeta(table)
		}
		rule.table, err = regexp.Compile("(?i)^(?:" + table + ")$")
		if err != nil {
			return nil, fmt.Errorf("rule %q: %w", entry, err)
		}
		rules = append(rules, rule)
	}
	if len(rules) == 0 {
		return nil, errors.New("holds no rule")
	}
	return rules, nil
}

// flatMessage is the part of canal's JSON that decides the partition.
type flatMessage struct {
	database, table    string
	data, old, pkNames gjson.Result
	isDDL              gjson.Result
}

func parseFlat(text string) (m flatMessage) {
	gjson.Parse(text).ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "database":
			m.database = value.Str
		case "table":
			m.table = value.Str
		case "data":
			m.data = value
		case "old":
			m.old = value
		case "pkNames":
			m.pkNames = value
		case "isDdl":
			m.isDDL = value
		}
		return true
	})
	return m
}

func (c canalPartitioner) assign(records []kgo.Record, record kgo.Record, count int) ([]kgo.Record, error) {
	if c.partitions > count {
		return nil, failure.Stopf("topic %s has %d partitions, fewer than %s.%s", record.Topic, count, fieldCanal, fieldPartitions).
			WithFix("add partitions, or lower the setting")
	}
	count = cmp.Or(c.partitions, count)
	text := jsonscan.String(record.Value)
	m := parseFlat(text)
	if !m.isDDL.IsBool() {
		return nil, failure.Rejectf("%s needs messages in canal's flat JSON, and this one has no isDdl", fieldCanal).
			WithFix("end the processors with change_format: {format: canal}")
	}
	name := m.database + "." + m.table
	found := slices.IndexFunc(c.rules, func(rule canalRule) bool { return rule.table.MatchString(name) })
	rows := m.data.Array()
	if m.isDDL.Bool() || found < 0 || len(rows) == 0 || !m.data.IsArray() {
		return append(records, record), nil
	}
	rule := c.rules[found]
	if rule.columns == nil {
		record.Partition = canalPartition(hashCode(m.table), count)
		return append(records, record), nil
	}

	columns := rule.columns
	if rule.byPrimaryKey {
		columns = nil
		for _, column := range m.pkNames.Array() {
			columns = append(columns, column.Str)
		}
	}
	partitions := make([]int32, len(rows))
	for i, row := range rows {
		partitions[i] = canalPartition(c.hashRow(m.database, row, columns), count)
	}
	distinct := slices.Clone(partitions)
	slices.Sort(distinct)
	distinct = slices.Compact(distinct)
	for _, record.Partition = range distinct {
		if len(distinct) > 1 {
			record.Value = m.keepRows(text, func(row int) bool { return row < len(partitions) && partitions[row] == record.Partition })
		}
		records = append(records, record)
	}
	return records, nil
}

func (c canalPartitioner) hashRow(database string, row gjson.Result, columns []string) (hash int32) {
	if c.databaseHash {
		hash = hashCode(database)
	}
	for _, column := range columns {
		hash ^= hashCode(row.Get(gjson.Escape(column)).String())
	}
	return hash
}

// keepRows copies the message, with only some elements of data and old.
func (m flatMessage) keepRows(text string, keep func(row int) bool) (result []byte) {
	lists := []gjson.Result{m.data, m.old}
	if m.old.Index < m.data.Index {
		slices.Reverse(lists)
	}
	copied := 0
	for _, list := range lists {
		if !list.IsArray() {
			continue
		}
		var kept []string
		for i, row := range list.Array() {
			if keep(i) {
				kept = append(kept, row.Raw)
			}
		}
		result = fmt.Appendf(result, "%s[%s]", text[copied:list.Index], strings.Join(kept, ","))
		copied = list.Index + len(list.Raw)
	}
	return append(result, text[copied:]...)
}

// hashCode is that of a Java string.
func hashCode(text string) (hash int32) {
	var units [2]uint16
	for _, r := range text {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + int32(unit)
		}
	}
	return hash
}

func canalPartition(hash int32, count int) int32 {
	return int32(max(int64(hash), -int64(hash)) % int64(count))
}
