package sqlwriter

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// journal is the DDL that carries one of the source's statements, which must run only once.
//
// PostgreSQL runs it in one transaction with the note that it is done. MySQL commits each
// step by itself. So the journal is stored before each, with a digest of the tables as they
// are. Every step changes that digest or can be repeated, which tells a later try where to go on.
// Later releases must read it.
type journal struct {
	Format int      `json:"format"`
	Steps  []string `json:"steps,omitempty"`
	// Tables are those that the steps change, and Before is their digest ahead of the first.
	Tables []change.Name `json:"tables,omitempty"`
	Before string        `json:"before,omitempty"`
	// Records are stored after the last step.
	Records []*record `json:"records,omitempty"`
	IsDone  bool      `json:"done,omitempty"`
}

// once runs the journal that plan gives, unless the statement with this id has been begun. It then finishes that.
func (s *session) once(ctx context.Context, id string, plan func() (*journal, error)) error {
	answers, err := s.query(ctx, "SELECT data FROM "+s.stateTable(statementsTable)+" WHERE id = "+literal(s.server, id))
	if err != nil {
		return err
	}
	if len(answers[0]) > 0 {
		return s.resume(ctx, id, answers[0][0][0])
	}
	j, err := plan()
	if j == nil || err != nil {
		return err
	}
	return s.runJournal(ctx, id, j)
}

func (s *session) resume(ctx context.Context, id, stored string) error {
	begun := &journal{}
	if err := s.decodeState(statementsTable, stored, begun, &begun.Format); err != nil || begun.IsDone {
		return err
	}
	now, err := s.digestOf(ctx, begun.Tables)
	if err != nil {
		return err
	}
	if now != begun.Before {
		begun.Steps = begun.Steps[1:]
	}
	return s.runJournal(ctx, id, begun)
}

// runJournal takes an empty id for steps that were found by looking at the tables, and so need no note.
func (s *session) runJournal(ctx context.Context, id string, j *journal) error {
	defer func() {
		for _, name := range j.Tables {
			s.forget(name)
		}
	}()
	ending := []string{s.begin}
	if s.isPostgres {
		ending = append(ending, j.Steps...)
	} else if err := s.runSteps(ctx, id, j); err != nil {
		return err
	}
	for _, r := range j.Records {
		ending = append(ending, s.recordSQL(r))
	}
	if id != "" {
		ending = append(ending, s.journalSQL(id, &journal{IsDone: true}))
	}
	if err := s.server.exec(ctx, strings.Join(append(ending, "COMMIT"), ";")); err != nil {
		return s.refusal(err, j.Steps)
	}
	for _, r := range j.Records {
		s.records[r.Target] = r
		if len(r.Sources) == 0 {
			delete(s.records, r.Target)
		}
		s.forget(r.Target) // whose bindings depend on its record
	}
	for _, step := range j.Steps {
		s.log.Infof("Ran %.300s", step)
	}
	return nil
}

func (s *session) journalSQL(id string, j *journal) string {
	j.Format = recordFormat
	data, _ := json.Marshal(j) // it has only text and numbers
	return s.putSQL(statementsTable, id, data)
}

func (s *session) runSteps(ctx context.Context, id string, j *journal) (err error) {
	for i, step := range j.Steps {
		if id != "" {
			rest := *j
			rest.Steps = j.Steps[i:]
			rest.Before, err = s.digestOf(ctx, j.Tables)
			if err != nil {
				return err
			}
			step = s.begin + ";" + s.journalSQL(id, &rest) + "; COMMIT;" + step
		}
		err = s.refusal(s.server.exec(ctx, s.server.checksSQL(checks{})+";"+step), j.Steps[i:i+1])
		if failure.ClassOf(err) == failure.Stop && id != "" && i == 0 {
			_ = s.exec(ctx, s.putSQL(statementsTable, id, nil)) // so that it is planned anew. If that fails, the step is tried again
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// refusal is a stop unless DDL has failed for a reason that may pass.
func (s *session) refusal(err error, steps []string) error {
	if err == nil || s.faultOf(err) == faultPassing || len(steps) == 0 {
		return err
	}
	if s.faultOf(err) == faultConflict && strings.Contains(err.Error(), `"pg_`) { // another pipeline is creating the same schema
		return failure.Retryf("%w", err)
	}
	return failure.Stopf("the target has refused `%.500s`: %w", strings.Join(steps, "; "), err).
		WithFix("remove the cause and restart; or make the change there yourself, and restart once with %s: %s on the output", fieldDDL, ddlIgnore)
}

func (s *session) digestOf(ctx context.Context, names []change.Name) (string, error) {
	var parts []string
	for _, name := range names {
		s.forget(name)
		t, err := s.describe(ctx, name)
		if err != nil {
			return "", err
		}
		if t == nil {
			parts = append(parts, "none")
			continue
		}
		for _, c := range t.columns {
			parts = append(parts, fmt.Sprint(c.name, " ", c.sqlType, " ", c.notNull))
		}
		for _, u := range t.uniques {
			parts = append(parts, slices.Concat([]string{u.name, fmt.Sprint(u.prefixes)}, u.key().columns)...)
		}
		parts = append(parts, "")
	}
	return checkpoint.Digest(parts...), nil
}
