package mysqlbinlog

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
)

// awaitLoggedDDL waits until information_schema shows all DDL before a position.
// That of MariaDB and of MySQL 5.7 waits for the table's lock by itself.
func (s *session) awaitLoggedDDL(conn *server.Conn, end binlog.Position) error {
	if s.dialect.MariaDB || s.dialect.IsMySQL57() {
		return nil
	}
	if waited, err := conn.AwaitLoggedDDL(s.ctx); waited || err != nil {
		return err
	}
	names, err := s.recentlyAltered(conn, end)
	for i := 0; err == nil && i < len(names); i++ {
		err = conn.AwaitDDLOn(names[i])
	}
	if err == nil {
		s.ddlShown = end
	}
	return err
}

// recentlyAltered names what DDL may still be at work on. That DDL is in the last
// file, because a server finishes its commits before it starts another.
func (s *session) recentlyAltered(conn *server.Conn, end binlog.Position) ([]schema.Name, error) {
	from := s.ddlShown
	if from.File != end.File {
		from = binlog.Position{File: end.File, Offset: binlog.FirstOffset}
		s.log.Infof("performance_schema does not show this account the server's locks, so %s is read to find DDL that is still committing", end.File)
	}
	names, isComplete := map[schema.Name]bool{}, true
	err := s.eachStatement(s.newPlace(from), end, func(_ *binlog.Group, statement *schema.Statement, _ string) {
		if statement.Kind == schema.DDL {
			for _, name := range statement.Targets {
				names[name] = true
			}
			isComplete = isComplete && !statement.TargetsUnknown
		}
	})
	// What cannot be read may lie before the start, where it must not stop anything.
	if !isComplete || failure.ClassOf(err) == failure.Stop {
		return conn.Tables()
	}
	return slices.Collect(maps.Keys(names)), err
}
