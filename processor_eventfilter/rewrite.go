package eventfilter

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
)

// copyFor makes a rule's copy of the change at hand.
func (s *selector) copyFor(v verdict, last bool) *service.Message {
	e, msg := &s.event, copyOf(s.msg, last)
	if v.op != e.Op || v.keeps != nil && v.op.IsRow() {
		msg.SetBytes(s.rewrite(v))
	}
	msg.MetaSetMut(MetaRule, v.nameMeta)
	if v.op != e.Op || e.Shape == nil {
		msg.MetaSetMut(change.MetaOp, v.op.String())
	}
	if e.Shape == nil {
		// A change that was read back from a topic or a file has none of these.
		msg.MetaSet(change.MetaDatabase, e.Database)
		msg.MetaSet(change.MetaTable, e.Table)
		if _, keyed := msg.MetaGetMut(change.MetaKey); !keyed {
			msg.MetaSet(change.MetaKey, e.Key)
		}
	}
	return msg
}

// edit replaces a stretch of a body with a row, or else with text.
type edit struct {
	change.Span
	row  *image
	text string
}

// rewrite changes op, before and after, and leaves all else as it is.
func (s *selector) rewrite(v verdict) []byte {
	e, edits := &s.event, make([]edit, 0, 3)
	converted := v.op != e.Op
	if converted {
		edits = append(edits, edit{Span: e.OpSpan, text: `"` + v.op.String() + `"`})
	}
	switch {
	case e.Before == "":
	case converted && v.op == change.Insert:
		edits = append(edits, edit{Span: e.BeforeSpan, text: "null"})
	default:
		edits = append(edits, edit{Span: e.BeforeSpan, row: &s.before})
	}
	switch {
	case e.After == "":
	case converted && v.op == change.Delete:
		edits = append(edits, edit{Span: e.AfterSpan, text: "null"})
	case converted && e.Partial:
		edits = append(edits, edit{Span: e.AfterSpan, row: s.completedAfter()})
	default:
		edits = append(edits, edit{Span: e.AfterSpan, row: &s.after})
	}
	slices.SortFunc(edits, func(a, b edit) int { return cmp.Compare(a.Start, b.Start) })

	body, text, copied := message.BodyOf(s.msg), s.text[:0], uint32(0)
	for _, edit := range edits {
		text, copied = append(append(text, body[copied:edit.Start]...), edit.text...), edit.End
		if edit.row != nil {
			text = edit.row.appendKept(text, v.keeps)
		}
	}
	s.text = append(text, body[copied:]...)
	return bytes.Clone(s.text)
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
