package sqlwriter

import (
	"cmp"
	"context"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// composed has for each table that a statement renames its first name and its last.
func composed(steps []change.Rename) (moves []change.Rename) {
	for _, step := range steps {
		if i := slices.IndexFunc(moves, func(m change.Rename) bool { return m.To == step.From }); i >= 0 {
			moves[i].To = step.To
		} else {
			moves = append(moves, step)
		}
	}
	return moves
}

// renaming is one statement that renames tables.
type renaming struct {
	*commit
	events []*statement
}

// eventFor makes one up for a name that has none.
func (r renaming) eventFor(name change.Name) (_ *statement, isFollowed bool) {
	if i := slices.IndexFunc(r.events, func(s *statement) bool { return s.name == name }); i >= 0 {
		return r.events[i], true
	}
	made := *r.events[0]
	made.name, made.target = name, r.targetOfName(name, made.msg)
	return &made, false
}

func (c *commit) carryRenames(ctx context.Context, events []*statement) error {
	r, first := renaming{c, events}, events[0]
	moves := composed(first.effect.Steps)
	if len(moves) == 0 {
		return c.cannotCarry(first, "it is not known which tables it renames")
	}
	for _, move := range slices.Clone(moves) {
		retired := slices.IndexFunc(moves, func(m change.Rename) bool { return m.From == move.To && c.shadows.Has(m.To.Table) })
		isSwap := retired >= 0 && c.shadows.Has(move.From.Table)
		var err error
		if isSwap {
			err = r.swapIn(ctx, move)
			gone := moves[retired]
			moves = slices.DeleteFunc(moves, func(m change.Rename) bool { return m == move || m == gone })
		} else if len(moves) == 1 {
			err = r.alterToo(ctx, move)
		}
		if err != nil {
			return err
		}
	}
	moves = slices.DeleteFunc(moves, func(m change.Rename) bool { return m.From == m.To })
	return c.once(ctx, checkpoint.Digest(c.pipeline, first.id), func() (*journal, error) { return r.plan(ctx, moves) })
}

// alterToo carries what an ALTER TABLE that renames its table does beside that.
func (r renaming) alterToo(ctx context.Context, move change.Rename) error {
	from, isFollowed := r.eventFor(move.From)
	to, hasTo := r.eventFor(move.To)
	s, effect := *from, *from.effect
	if !effect.ChangesRows && len(effect.Columns) == 0 || !isFollowed && r.isExact && from.name.Table == r.events[0].name.Table {
		return nil
	}
	effect.Action, effect.Shape = change.Alters, nil
	if hasTo {
		effect.Shape = to.effect.Shape
	}
	s.effect = &effect
	return r.carryOne(ctx, &s)
}

// swapIn carries an online schema change, which has put a shadow table in a real one's place.
func (r renaming) swapIn(ctx context.Context, move change.Rename) error {
	s, isFollowed := r.eventFor(move.To)
	if !isFollowed && r.events[0].name.Table != "" {
		return nil
	}
	alter, effect := *s, *s.effect
	effect.Action, effect.ChangesRows, effect.Steps, effect.Renames = change.Alters, true, nil, nil
	alter.effect = &effect
	name := shadowRecord(source{move.From, r.pipeline})
	if err := r.reloadRecord(ctx, name); err != nil {
		return err
	}
	seen := r.records[name]
	if effect.KnowsColumns || seen == nil {
		return r.carryOne(ctx, &alter)
	}
	for _, sql := range seen.Alters {
		alter.id, alter.effect = checkpoint.Digest(alter.id, sql), schema.EffectOf(&change.Event{SQL: sql, Database: move.From.Database, Table: move.From.Table})
		if err := r.carryOne(ctx, &alter); err != nil {
			return err
		}
	}
	return nil
}

// shadowRecord is where a shadow table's statements are kept. No table has that name.
func shadowRecord(s source) change.Name {
	return change.Name{Table: s.Pipeline + " " + s.String()}
}

// noteShadow remembers what is done to a shadow table, for a source that does not.
func (c *commit) noteShadow(ctx context.Context, s *statement) error {
	from := source{s.name, c.pipeline}
	name := shadowRecord(from)
	if err := c.reloadRecord(ctx, name); err != nil {
		return err
	}
	next := &record{Format: recordFormat, Target: name, Sources: []source{{}}}
	switch known := c.records[name]; {
	case s.effect.Action == change.Creates, s.effect.Action == change.Replaces:
	case known == nil:
		return nil
	case s.effect.Action == change.Drops:
		next.Sources = nil
	case s.effect.Action == change.Alters && s.effect.ChangesRows && !slices.Contains(known.Alters, s.sql):
		next.Alters = append(slices.Clip(known.Alters), s.sql)
	default:
		return nil
	}
	return c.runJournal(ctx, "", &journal{Records: []*record{next}})
}

// plan returns nil if no copy has to do with the moves.
func (r renaming) plan(ctx context.Context, moves []change.Rename) (*journal, error) {
	j := &journal{}
	var renames []change.Rename
	for _, move := range moves {
		from, isFollowed := r.eventFor(move.From)
		to, isWanted := r.eventFor(move.To)
		copies, err := r.copiesOf(ctx, from)
		if err != nil {
			return nil, err
		}
		own := source{move.From, r.pipeline}
		// The events of one statement may come apart, except to a ledger.
		isFollowed = (isFollowed || !r.isExact || r.events[0].name.Table == "") && !r.shadows.Has(move.From.Table)
		copies = slices.DeleteFunc(copies, func(t *table) bool {
			known := r.records[t.name]
			return !known.has(own) && (known.hasOthers(own) || !isFollowed)
		})
		if isWanted && !r.shadows.Has(move.To.Table) && (!isFollowed || !r.isExact && len(copies) == 0) {
			if err := r.cannotCarry(to, "it brings the rows of %v, which were not copied", move.From); err != nil {
				return nil, err
			}
		}
		for _, t := range copies {
			name, err := r.planMove(j, t, from, to)
			if err != nil {
				return nil, err
			}
			if name != t.name {
				renames = append(renames, change.Rename{From: t.name, To: name})
			}
		}
	}
	if len(j.Records) == 0 {
		return nil, nil
	}
	return j, r.planRenames(ctx, j, renames)
}

// planMove adds the record that a copy has afterwards, and returns its name.
func (r renaming) planMove(j *journal, t *table, from, to *statement) (name change.Name, err error) {
	own, name := source{from.name, r.pipeline}, t.name
	next := r.recordFor(t.name, own)
	if i := slices.IndexFunc(j.Records, func(other *record) bool { return other.Target == t.name && other.has(own) && len(other.Sources) > 1 }); i >= 0 {
		next, j.Records = j.Records[i], slices.Delete(j.Records, i, i+1)
	}
	isShared := next.hasOthers(own)
	next.Sources = append(slices.DeleteFunc(slices.Clone(next.Sources), own.is), source{to.name, r.pipeline})
	wanted, wantedErr := r.resolve(to.target)
	expected, _ := r.resolve(cmp.Or(r.targetOfName(from.name, from.msg), to.target))
	switch {
	case to.target.Table != "" && wantedErr != nil:
		return name, wantedErr
	case wanted == t.name && r.isExact && r.events[0].name.Table != "" && !slices.Contains(r.events, to):
		err = r.cannotCarry(from, "it takes the rows of %v out of the tables that are followed", t.name)
	case wanted == t.name:
	case to.target.Table == "" || expected != t.name:
		err = r.cannotCarry(to, "it is not known which name %v should have", t.name)
	case isShared:
		err = r.cannotCarry(to, "%v holds the rows of other tables too, and nothing tells them apart", t.name)
	case from.isUnordered:
		err = r.cannotCarry(to, "its topic has several partitions, where rows from before and after it come in any order")
		name = wanted
	default:
		name = wanted
	}
	next.Target = name
	j.Records = append(j.Records, next)
	return name, err
}

// planRenames adds the steps, in which no name is taken before it is free.
func (r renaming) planRenames(ctx context.Context, j *journal, renames []change.Rename) error {
	isLeft := func(name change.Name) bool {
		return slices.ContainsFunc(renames, func(m change.Rename) bool { return m.From == name })
	}
	isTaken := func(name change.Name) bool {
		return slices.ContainsFunc(renames, func(m change.Rename) bool { return m.To == name })
	}
	var aside, final []change.Rename
	isSwap := true
	for _, m := range renames {
		r.forget(m.To)
		if t, err := r.describe(ctx, m.To); err != nil {
			return err
		} else if t != nil && !isLeft(m.To) {
			return errNameTaken(m)
		}
		steps, err := r.schemaSteps(ctx, m.To.Database)
		if err != nil {
			return err
		}
		j.Steps, j.Tables, isSwap = append(j.Steps, steps...), append(j.Tables, m.From, m.To), isSwap && isLeft(m.To)
		if !isTaken(m.From) {
			j.Records = append(j.Records, &record{Target: m.From})
		} else {
			parked := change.Name{Database: m.From.Database, Table: asideName()}
			aside, m.From = append(aside, change.Rename{From: m.From, To: parked}), parked
		}
		final = append(final, m)
	}
	if len(final) > 0 {
		j.Steps = append(j.Steps, r.server.renameSQL(append(aside, final...), isSwap)...)
	}
	return nil
}

func errNameTaken(m change.Rename) error {
	return failure.Stopf("%v should be renamed to %v, which the target has already", m.From, m.To).WithFix("drop or rename %v there, and restart", m.To)
}
