package mysqlbinlog

import (
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
)

// liveSchema is the server's present table definitions, with the DDL that lies
// between an earlier position and them. A definition holds wherever no later DDL touches it.
type liveSchema struct {
	catalog *schema.Catalog
	// DDL was looked for from start to end. catalog reflects all before loaded, and perhaps some after.
	start, loaded, end binlog.Position
	// touched has the last DDL on each name, emptied that on all of a database's
	// tables, and anything one whose targets could not be told.
	touched, emptied map[schema.Name]*laterDDL
	anything         *laterDDL
}

type laterDDL struct {
	at, end binlog.Position
	sql     string
}

// loadLiveSchema also finds the DDL after a point, which mayBeFar from the binlog's end.
// ahead, which may be nil, keeps what a search from such a point has read and found.
func (s *session) loadLiveSchema(p *resumePoint, mayBeFar bool, ahead *lookAhead) (_ *liveSchema, err error) {
	from := p.request()
	conn := s.conn
	if conn == nil {
		conn, err = s.dialForTables()
		if err != nil {
			return nil, err
		}
		defer conn.Close()
	}
	l := &liveSchema{start: from.Position, touched: map[schema.Name]*laterDDL{}, emptied: map[schema.Name]*laterDDL{}}
	l.loaded, err = conn.End()
	shown := l.loaded
	if mayBeFar && ahead != nil && from.GTIDs == nil {
		shown = from.Position // a start takes no definition that later DDL touches
	}
	if err == nil {
		shown, err = s.awaitLoggedDDL(conn, shown, l.loaded)
	}
	if err == nil {
		l.catalog, err = schema.Load(conn.Query, conn.EachRow, s.dialect, s.conf.follows)
	}
	if err == nil {
		l.end, err = conn.End()
	}
	if err != nil {
		return nil, err
	}
	if !mayBeFar || from.GTIDs == nil && from.Position.Compare(l.loaded) >= 0 {
		return l, s.eachStatement(from, l.end, nil, l.note)
	}
	proved, err := conn.Redefinitions(s.host)
	if err != nil {
		return nil, err
	}
	err = s.findRedefinitions(l, p, proved, ahead)
	if shown != l.loaded { // DDL after shown may be missing from the catalog, so it serves only up to there
		l.loaded, l.end = shown, shown
	}
	if ahead != nil {
		ahead.live = l
	}
	return l, err
}

// clockMargin is in seconds. It covers their rounding, and small corrections of a clock.
const clockMargin = 2

// findRedefinitions leaves out the stretch of binlog in which the server has proved that there
// are none. A table that is created there has no earlier rows, and keeps its definition.
func (s *session) findRedefinitions(l *liveSchema, p *resumePoint, proved *server.Redefinitions, ahead *lookAhead) error {
	from := p.request()
	search := func(end binlog.Position, until func(*binlog.Group) bool) error {
		if ahead != nil {
			return ahead.search(s, p, end, until, l.note)
		}
		return s.eachStatement(from, end, until, l.note)
	}
	if proved == nil {
		s.log.Infof("Looking for DDL up to the end of the binlog, to know which table definitions hold")
		return search(l.end, nil)
	}
	last := proved.Last
	if from.GTIDs != nil || from.Position.File != l.end.File { // a server begins a new file when it starts
		last = max(last, proved.Started)
	}
	if last > 0 {
		s.log.Infof("Looking for DDL up to %s, to know which table definitions hold", timeText(last))
		if err := search(l.loaded, func(g *binlog.Group) bool { return int64(g.Clock) >= last+clockMargin }); err != nil {
			return err
		}
	}
	return s.eachStatement(binlog.Request{Position: l.loaded}, l.end, nil, l.note)
}

func (l *liveSchema) note(g *binlog.Group, statement *schema.Statement, sql string) {
	if statement.Kind != schema.DDL {
		return
	}
	ddl := &laterDDL{at: g.Start, end: g.End, sql: excerpt(sql)}
	if statement.TargetsUnknown {
		l.anything = ddl
	}
	for _, name := range statement.Targets {
		l.touched[name] = ddl
		if statement.DropsDatabase {
			l.emptied[name] = ddl
		}
	}
}

// ddlSince returns a statement at or after a position that touches name.
func (l *liveSchema) ddlSince(position binlog.Position, name schema.Name) *laterDDL {
	name = l.catalog.Dialect().Fold(name)
	for _, ddl := range []*laterDDL{l.touched[name], l.emptied[schema.Name{Database: name.Database}], l.anything} {
		if ddl != nil && ddl.at.Compare(position) >= 0 {
			return ddl
		}
	}
	return nil
}

// covers is false if loading again could tell more of a table at a position.
func (l *liveSchema) covers(name schema.Name, at binlog.Position) bool {
	return at.Compare(l.start) >= 0 && at.Compare(l.end) < 0 && l.ddlSince(l.loaded, name) == nil
}

// catalogAtStart is what is known at the position where the search for DDL began.
func (l *liveSchema) catalogAtStart() *schema.Catalog {
	if l.anything != nil {
		return schema.NewCatalog(l.catalog.Dialect())
	}
	known := l.catalog
	for name := range l.touched {
		known = known.Without(name)
	}
	if known == l.catalog {
		return known
	}
	return l.adoptInto(known, binlog.Position{})
}

// adoptInto adds to a position's catalog the live definitions that hold there.
func (l *liveSchema) adoptInto(catalog *schema.Catalog, position binlog.Position) *schema.Catalog {
	if position.Compare(l.loaded) > 0 {
		position = l.loaded
	}
	return catalog.Adopt(l.catalog, func(name schema.Name) bool { return l.ddlSince(position, name) == nil })
}

// awaitLoggedDDL waits until information_schema shows all DDL before the position that it returns.
// That is the binlog's end, or as little as needed where the binlog has to be read for it.
// That of MariaDB and of MySQL 5.7 waits for the table's lock by itself.
func (s *session) awaitLoggedDDL(conn *server.Conn, needed, end binlog.Position) (shown binlog.Position, err error) {
	if s.dialect.MariaDB || s.dialect.IsMySQL57() {
		return end, nil
	}
	if waited, err := conn.AwaitLoggedDDL(s.ctx); waited || err != nil {
		return end, err
	}
	if needed.File != end.File { // a server finishes its commits before it starts another file
		return binlog.Position{File: end.File, Offset: binlog.FirstOffset}, nil
	}
	names, err := s.recentlyAltered(conn, needed)
	for i := 0; err == nil && i < len(names); i++ {
		err = conn.AwaitDDLOn(names[i])
	}
	if err == nil {
		s.ddlShown = needed
	}
	return needed, err
}

// recentlyAltered names what DDL may still be at work on, up to a position in the last file.
func (s *session) recentlyAltered(conn *server.Conn, end binlog.Position) ([]schema.Name, error) {
	from := s.ddlShown
	if from.File != end.File {
		from = binlog.Position{File: end.File, Offset: binlog.FirstOffset}
		s.log.Infof("performance_schema does not show this account the server's locks, so %s is read to find DDL that is still committing", end.File)
	}
	recent := liveSchema{touched: map[schema.Name]*laterDDL{}, emptied: map[schema.Name]*laterDDL{}}
	err := s.eachStatement(binlog.Request{Position: from}, end, nil, recent.note)
	// What cannot be read may lie before the start, where it must not stop anything.
	if recent.anything != nil || failure.ClassOf(err) == failure.Stop {
		return conn.Tables()
	}
	return slices.Collect(maps.Keys(recent.touched)), err
}

type statementVisitor func(g *binlog.Group, statement *schema.Statement, sql string)

// eachStatement shows visit the statements from a request up to a position, or as scanUntil does.
func (s *session) eachStatement(from binlog.Request, end binlog.Position, until func(*binlog.Group) bool, visit statementVisitor) error {
	if from.GTIDs == nil && from.Position.Compare(end) >= 0 {
		return nil
	}
	var event binlog.Event
	return s.scanUntil(from, end, nil, until, func(g *binlog.Group) error { return s.visitStatements(g, &event, visit) })
}

// visitStatements takes event as space for them.
func (s *session) visitStatements(g *binlog.Group, event *binlog.Event, visit statementVisitor) error {
	return g.Each(event, func() error {
		if !event.IsQuery() {
			return nil
		}
		statement, sql, err := s.parse(g, event)
		if err == nil {
			visit(g, statement, sql)
		}
		return err
	})
}

var errFailedPartWay = errors.New("it failed part way")

func (s *session) parse(g *binlog.Group, event *binlog.Event) (*schema.Statement, string, error) {
	query, err := event.Query()
	if err != nil {
		return nil, "", binlog.Damaged(g.Start, "a statement cannot be read: %v", err)
	}
	decoded := query.Decode(s.dialect.MariaDB, g.InTransaction)
	if s.conf.server != nil {
		decoded.Session.Ask = s.askAboutZone
	}
	statement := schema.Parse(decoded, s.dialect)
	if query.Failed && statement.Err == nil {
		statement.Err = errFailedPartWay
	}
	return statement, decoded.SQL, nil
}

// askAboutZone only warns of a failure, since most outputs do not need the answer.
func (s *session) askAboutZone(sql string) (rows [][]string, err error) {
	conn := s.conn
	if conn == nil {
		conn, err = s.dial()
	}
	if err == nil {
		rows, err = conn.Query(sql)
		if conn != s.conn {
			conn.Close()
		}
	}
	if err != nil {
		s.log.Warnf("The server could not be asked about a time zone, so the value that existing rows got in an added column is unknown: %v", err)
	}
	return rows, err
}

// credentials finds those of a FEDERATED, CONNECT or Spider table.
var credentials = regexp.MustCompile(`(?is)(://|password|pwd).*`)

// excerpt is enough of a statement to recognise it in an error.
func excerpt(sql string) string {
	const most = 200
	if runes := []rune(sql[:min(len(sql), 4*most)]); len(runes) > most {
		sql = string(runes[:most]) + "..."
	}
	return credentials.ReplaceAllString(sql, "$1...")
}
