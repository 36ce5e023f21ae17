package eventfilter

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
)

// addCopy adds a rule's copy of the change at hand. precedes is set for the delete of a row that other rules keep.
func (s *selector) addCopy(index int, v verdict, precedes bool) {
	e := &s.event
	edit := message.Edit{Label: v.label, KeepsBody: v.op == e.Op && (v.keeps == nil || !v.op.IsRow())}
	if !edit.KeepsBody {
		if layout := s.rewrite(v); e.IsVerbatim {
			edit.Layout = layout
		}
	}
	if v.op != e.Op || e.Shape == nil {
		edit.Label = v.relabels[v.op]
	}
	if isReadBack := e.Shape == nil; isReadBack || precedes {
		database, table, key := e.Database, e.Table, e.Key
		edit.Label = &message.Label{Meta: edit.Label.Meta, Then: func(msg *service.Message) {
			if isReadBack {
				identify(msg, database, table, key)
			}
			if precedes {
				precede(msg)
			}
		}}
	}
	s.editor.Add(index, edit)
}

// identify gives a change that was read back from a topic or a file the metadata that it lacks.
func identify(msg *service.Message, database, table, key string) {
	msg.MetaSet(change.MetaDatabase, database)
	msg.MetaSet(change.MetaTable, table)
	if _, keyed := msg.MetaGetMut(change.MetaKey); !keyed {
		msg.MetaSet(change.MetaKey, key)
	}
}

// splice replaces a stretch of a body with a row, or else with text.
type splice struct {
	change.Span
	row  *image
	text string
}

var quotedOps = [...]string{change.Insert: `"insert"`, change.Delete: `"delete"`}

// rewrite changes op, before and after, and leaves all else as it is. The layout
// that it returns is right if the body has both, with after as the second.
func (s *selector) rewrite(v verdict) change.Layout {
	e, splices := &s.event, make([]splice, 0, 3)
	converted := v.op != e.Op
	if converted {
		splices = append(splices, splice{Span: e.OpSpan, text: quotedOps[v.op]})
	}
	switch {
	case e.Before == "":
	case converted && v.op == change.Insert:
		splices = append(splices, splice{Span: e.BeforeSpan, text: "null"})
	default:
		splices = append(splices, splice{Span: e.BeforeSpan, row: &s.before})
	}
	switch {
	case e.After == "":
	case converted && v.op == change.Delete:
		splices = append(splices, splice{Span: e.AfterSpan, text: "null"})
	case converted && e.Partial:
		splices = append(splices, splice{Span: e.AfterSpan, row: s.completedAfter()})
	default:
		splices = append(splices, splice{Span: e.AfterSpan, row: &s.after})
	}
	if !e.IsVerbatim {
		slices.SortFunc(splices, func(a, b splice) int { return cmp.Compare(a.Start, b.Start) })
	}

	layout := change.Layout{Op: v.op, Before: e.BeforeSpan}
	body, text, start, copied := s.input.Item.Body(), s.editor.Text, len(s.editor.Text), uint32(0)
	for _, splice := range splices {
		text, copied = append(append(text, body[copied:splice.Start]...), splice.text...), splice.End
		if splice.row != nil {
			text = splice.row.appendKept(text, v.keeps)
		}
		if splice.Span == e.BeforeSpan {
			layout.Before.End = uint32(len(text) - start)
		}
	}
	s.editor.Text = append(text, body[copied:]...)
	layout.After.Start = e.AfterSpan.Start - e.BeforeSpan.End + layout.Before.End
	layout.After.End = uint32(len(s.editor.Text)-start-len(body)) + e.AfterSpan.End
	return layout
}

// completedAfter is the new row of a partial update that becomes an insert. It
// gains the columns that only the old row has, which the store has never seen.
func (s *selector) completedAfter() *image {
	members, has := slices.Clone(s.after.members), map[string]bool{}
	for _, member := range members {
		has[member.Name] = true
	}
	for _, member := range s.before.members {
		if !has[member.Name] {
			members = append(members, member)
		}
	}
	if shape := s.event.Shape; shape != nil {
		index := map[string]int{}
		for i, column := range shape.Columns {
			index[column.Name] = i
		}
		slices.SortStableFunc(members, func(a, b jsonscan.Member) int { return cmp.Compare(index[a.Name], index[b.Name]) })
	}
	row, texts := &image{members: members}, make([]string, len(members))
	for i, member := range members {
		row.slots, texts[i] = append(row.slots, s.plan.slotOf(member.Name)), member.Text
	}
	row.text = "{" + strings.Join(texts, ",") + "}"
	return row
}

// precede gives the delete of a row that moves to another rule a version below
// that of the row's other copies, so that in a shared store they win however
// they arrive. That is still above the row's previous version.
func precede(msg *service.Message) {
	text, _ := msg.MetaGet(change.MetaVersion) // a Kafka header is text
	if version, err := strconv.ParseInt(text, 10, 64); err == nil && version > 0 {
		msg.MetaSetMut(change.MetaVersion, version-1)
	}
}
