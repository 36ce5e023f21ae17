package sqlwriter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
)

// Sluice's own tables in the target. Later releases must read them.
const (
	// pipelinesTable has for each checkpoint the number of its present writer, and of that one's last commit.
	pipelinesTable = "sluice_pipelines"
	// entriesTable has the entries of checkpoints, each in parts.
	entriesTable = "sluice_checkpoints"
	// openTable has the first rows of a source transaction whose end has not come.
	openTable = "sluice_open_rows"
	// waitingTable has the rows from a topic that must wait for a unique value.
	waitingTable = "sluice_waiting_rows"
	// recordsTable has a record for each table that is written, and statementsTable a journal for each DDL.
	recordsTable    = "sluice_tables"
	statementsTable = "sluice_statements"

	// partBytes fits in any server's packet, even with every byte escaped.
	partBytes = 256 << 10
)

// stateColumns have the type of an id and the type of bytes as their arguments.
var stateColumns = map[string]string{
	pipelinesTable:  "id %[1]s NOT NULL, epoch bigint NOT NULL, last_commit bigint NOT NULL, PRIMARY KEY (id)",
	entriesTable:    "id %[1]s NOT NULL, entry %[1]s NOT NULL, part integer NOT NULL, data %[2]s NOT NULL, PRIMARY KEY (id, entry, part)",
	openTable:       "id %[1]s NOT NULL, part bigint NOT NULL, data %[2]s NOT NULL, PRIMARY KEY (id, part)",
	waitingTable:    "id %[1]s NOT NULL, data %[2]s NOT NULL, PRIMARY KEY (id)",
	recordsTable:    "id %[1]s NOT NULL, data %[2]s NOT NULL, PRIMARY KEY (id)",
	statementsTable: "id %[1]s NOT NULL, data %[2]s NOT NULL, PRIMARY KEY (id)",
}

func (s *session) stateTable(name string) string {
	return quoteTable(s.server, change.Name{Database: s.stateSchema, Table: name})
}

// missingState lists those of Sluice's own tables that the account does not see.
func (s *session) missingState(ctx context.Context) (missing []string, err error) {
	if s.records != nil {
		return nil, nil
	}
	answers, err := s.query(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = "+literal(s.server, s.stateSchema)+" AND table_name LIKE 'sluice%'")
	if err != nil {
		return nil, err
	}
	for name := range stateColumns {
		if !slices.Contains(slices.Concat(answers[0]...), name) {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// openState creates Sluice's own tables if need be, and reads the records.
func (s *session) openState(ctx context.Context) error {
	missing, err := s.missingState(ctx)
	if err != nil || s.records != nil {
		return err
	}
	if len(missing) > 0 {
		steps, err := s.server.schemaSQL(ctx, s.stateSchema)
		if err != nil {
			return err
		}
		for _, name := range missing {
			steps = append(steps, "CREATE TABLE IF NOT EXISTS "+s.stateTable(name)+" ("+fmt.Sprintf(stateColumns[name], s.idType, s.bytesType)+")"+s.tableOptions)
		}
		if err := s.exec(ctx, strings.Join(steps, ";")); err != nil {
			return fmt.Errorf("creating the tables for positions in %s, which %s names: %w", s.stateSchema, fieldStateSchema, err)
		}
	}
	return s.loadRecords(ctx)
}

func (s *session) bytesLiteral(data []byte) string { return string(s.server.appendBytes(nil, data)) }

// readEntries returns the entries that a condition picks, by id.
func (s *session) readEntries(ctx context.Context, condition string) (map[string]checkpoint.Entries, error) {
	answers, err := s.query(ctx, "SELECT id, entry, data FROM "+s.stateTable(entriesTable)+" WHERE "+condition+" ORDER BY id, entry, part")
	if err != nil {
		return nil, err
	}
	all := map[string]checkpoint.Entries{}
	for _, row := range answers[0] {
		if all[row[0]] == nil {
			all[row[0]] = checkpoint.Entries{}
		}
		all[row[0]][row[1]] = append(all[row[0]][row[1]], s.server.readBytes(row[2])...)
	}
	return all, nil
}

// viewEntries is readEntries for a target that Sluice may never have written to.
func (w *writer) viewEntries(ctx context.Context, field, value string) (all map[string]checkpoint.Entries, err error) {
	err = w.use(ctx, func(s *session) error {
		missing, err := s.missingState(ctx)
		if err == nil && !slices.Contains(missing, entriesTable) {
			all, err = s.readEntries(ctx, field+" = "+literal(s.server, value))
		}
		return err
	})
	return all, err
}

// Keeping implements checkpoint.Keeper.
func (w *writer) Keeping() checkpoint.Keeping {
	destination := strings.Join(strings.Fields(w.tableText), "")
	if w.schemaName == nil {
		destination = w.target.scope() + "." + destination
	}
	return checkpoint.Keeping{
		ID: w.id, IDField: fieldID, Destination: destination,
		Place: fmt.Sprintf("%s.%s on %v", w.stateSchema, entriesTable, w.target),
	}
}

// ReadEntry implements checkpoint.Keeper.
func (w *writer) ReadEntry(ctx context.Context, entry string) (map[string][]byte, error) {
	all, err := w.viewEntries(ctx, "entry", entry)
	byID := map[string][]byte{}
	for id, entries := range all {
		byID[id] = entries[entry]
	}
	return byID, err
}

// ReadEntries implements checkpoint.Keeper.
func (w *writer) ReadEntries(ctx context.Context, id string) (checkpoint.Entries, error) {
	all, err := w.viewEntries(ctx, "id", id)
	return all[id], err
}

// ReadTables implements checkpoint.Keeper.
func (w *writer) ReadTables(ctx context.Context) (map[string][]change.Name, error) {
	byID := map[string][]change.Name{}
	return byID, w.use(ctx, func(s *session) error {
		records, err := s.readRecords(ctx, "")
		for _, r := range records {
			for _, from := range r.Sources {
				byID[from.Pipeline] = append(byID[from.Pipeline], from.Name)
			}
		}
		return err
	})
}

func (sc *script) putEntries(id string, entries checkpoint.Entries) {
	table := sc.stateTable(entriesTable)
	for entry, data := range entries {
		names := [2]string{literal(sc.server, id), literal(sc.server, entry)}
		sc.add(fmt.Sprintf("DELETE FROM %s WHERE id = %s AND entry = %s", table, names[0], names[1]))
		for part := 0; len(data) > 0; part++ {
			size := min(len(data), partBytes)
			sc.add(fmt.Sprintf("INSERT INTO %s VALUES (%s, %s, %d, %s)", table, names[0], names[1], part, sc.bytesLiteral(data[:size])))
			data = data[size:]
		}
	}
}
