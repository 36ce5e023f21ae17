package mysqlbinlog

import (
	"errors"
	"regexp"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// survey is the live table definitions, with the DDL that lies between a place
// and them. A live definition holds wherever no later DDL touches it.
type survey struct {
	live *schema.Catalog
	// live reflects all DDL before loaded, and perhaps some between that and end.
	loaded, end binlog.Position
	// touched has the last DDL on each name, emptied that on all of a database's
	// tables, and anything one whose targets could not be told.
	touched, emptied map[schema.Name]*laterDDL
	anything         *laterDDL
}

type laterDDL struct {
	at, end binlog.Position
	sql     string
}

func (s *session) survey(from *place) (*survey, error) {
	conn, err := s.dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	v := &survey{touched: map[schema.Name]*laterDDL{}, emptied: map[schema.Name]*laterDDL{}}
	if v.loaded, err = conn.End(); err == nil {
		err = s.awaitLoggedDDL(conn, v.loaded)
	}
	if err == nil {
		err = conn.CheckColumnGrants(s.follows)
	}
	if err == nil {
		v.live, err = schema.Load(conn.Query, s.dialect, s.follows)
	}
	if err != nil {
		return nil, err
	}
	if v.end, err = conn.End(); err != nil {
		return nil, err
	}
	return v, s.eachStatement(from, v.end, func(g *binlog.Group, statement *schema.Statement, sql string) {
		if statement.Kind == schema.DDL {
			v.note(statement, &laterDDL{at: g.Start, end: g.End, sql: excerpt(sql)})
		}
	})
}

// eachStatement shows visit the statements between a place and a position.
func (s *session) eachStatement(from *place, end binlog.Position, visit func(g *binlog.Group, statement *schema.Statement, sql string)) error {
	if !from.seeking && from.position.Compare(end) >= 0 {
		return nil
	}
	var event binlog.Event
	return s.scan(from.request(), end, nil, func(g *binlog.Group, _ binlog.Format) error {
		return g.Each(&event, func() error {
			statement, sql, err := s.parse(g, &event)
			if err == nil {
				visit(g, statement, sql)
			}
			return err
		})
	})
}

var errFailedPartWay = errors.New("it failed part way")

func (s *session) parse(g *binlog.Group, event *binlog.Event) (*schema.Statement, string, error) {
	query, err := event.Query()
	if err != nil {
		return nil, "", binlog.Damaged(g.Start, "a statement cannot be read: %v", err)
	}
	decoded := query.Decode(s.dialect.MariaDB, g.InTransaction)
	statement := schema.Parse(decoded, s.dialect)
	if query.Failed && statement.Err == nil {
		statement.Err = errFailedPartWay
	}
	return statement, decoded.SQL, nil
}

func (v *survey) note(statement *schema.Statement, ddl *laterDDL) {
	if statement.TargetsUnknown {
		v.anything = ddl
	}
	for _, name := range statement.Targets {
		if v.touched[name] = ddl; statement.DropsDatabase {
			v.emptied[name] = ddl
		}
	}
}

// ddlSince returns a statement at or after a position that touches name.
func (v *survey) ddlSince(position binlog.Position, name schema.Name) *laterDDL {
	name = v.live.Dialect().Fold(name)
	for _, ddl := range []*laterDDL{v.touched[name], v.emptied[schema.Name{Database: name.Database}], v.anything} {
		if ddl != nil && ddl.at.Compare(position) >= 0 {
			return ddl
		}
	}
	return nil
}

func (v *survey) touches(follows func(schema.Name) bool) bool {
	for name := range v.touched {
		if follows(name) {
			return true
		}
	}
	return v.anything != nil
}

// catalogAtStart is what is known at the place that was surveyed from.
func (v *survey) catalogAtStart() *schema.Catalog {
	if v.anything != nil {
		return schema.NewCatalog(v.live.Dialect())
	}
	known := v.live
	for name := range v.touched {
		known = known.Without(name)
	}
	if known == v.live {
		return known
	}
	return v.adoptInto(known, binlog.Position{})
}

// adoptInto adds to a position's catalog the live definitions that hold there.
func (v *survey) adoptInto(catalog *schema.Catalog, position binlog.Position) *schema.Catalog {
	if position.Compare(v.loaded) > 0 {
		position = v.loaded
	}
	return catalog.Adopt(v.live, func(name schema.Name) bool { return v.ddlSince(position, name) == nil })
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
