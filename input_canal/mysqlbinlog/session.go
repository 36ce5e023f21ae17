package mysqlbinlog

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
	"github.com/sluice/sluice/internal/preflight"
)

const (
	heartbeat = time.Second
	// A scan may need a heartbeat to learn that it has reached its end.
	scanHeartbeat = 50 * time.Millisecond
)

// session is access to one server's binlog, or to the files. All its
// connections lead to the same server.
type session struct {
	*source
	ctx context.Context

	// conn is for the queries at the start. It is nil for files.
	conn      *server.Conn
	variables server.Variables
	host      server.Host
	dialect   schema.Dialect
	// logs are the binlog's files at the start, each with its size.
	logs []binlog.Position
	// purged is MySQL's gtid_purged, which no file's list of earlier GTIDs need hold.
	purged *binlog.GTIDSet
	// ddlShown is a position before which all DDL is known to show in information_schema.
	ddlShown binlog.Position
}

// serverPosition is a position with the server that it belongs to.
type serverPosition struct {
	server string
	binlog.Position
}

func (s *source) openSession(ctx context.Context) (*session, error) {
	opened := &session{source: s, ctx: ctx}
	if err := opened.connect().Err(); err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

func (s *session) connect() (findings preflight.Findings) {
	if s.server == nil {
		findings.Fail(s.listFiles())
		return findings
	}
	conn, err := s.server.Connect(s.ctx)
	if err == nil {
		s.conn, s.variables = conn, conn.Variables
		s.host, err = conn.Host(s.statedRetention)
	}
	if err != nil {
		s.close()
		return preflight.Findings{{Err: err}}
	}
	if findings = conn.CheckLogging(s.host); findings.Err() == nil {
		findings.Fail(s.readServer())
	}
	findings.Fail(conn.CheckColumnGrants(s.follows))
	return findings
}

func (s *session) readServer() (err error) {
	if s.dialect, err = schema.ReadDialect(s.conn.Query); err == nil && !s.dialect.MariaDB {
		s.purged, err = s.conn.Purged()
	}
	if err != nil {
		return err
	}
	return s.listLogs()
}

func (s *session) listLogs() (err error) {
	if s.logs, err = s.conn.Files(); err != nil {
		return err
	}
	// The last file's size may be inside a transaction.
	end, err := s.conn.End()
	if err == nil && end.File != s.lastLog().File {
		return s.listLogs()
	}
	s.logs[len(s.logs)-1] = end
	return err
}

func (s *session) listFiles() error {
	for _, path := range s.files {
		info, err := os.Stat(path)
		if err != nil {
			return failure.Stopf("opening a binlog file: %w", err).WithFix("correct the path in files")
		}
		s.logs = append(s.logs, binlog.Position{File: filepath.Base(path), Offset: uint64(info.Size())})
	}
	format, _, err := s.head(s.logs[0].File)
	s.dialect = schema.DialectOf(format.Version)
	return err
}

func (s *session) lastLog() binlog.Position { return s.logs[len(s.logs)-1] }

// identity is empty for files.
func (s *session) identity() string { return s.variables.Identity() }

func (s *session) close() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}

// dial opens another connection to the session's server.
func (s *session) dial() (*server.Conn, error) {
	conn, err := s.server.Connect(s.ctx)
	if err != nil {
		return nil, err
	}
	if conn.Variables.Identity() != s.identity() {
		conn.Close()
		return nil, failure.Retryf("%s now leads to another server", s.server.Address).WithFix("point dsn at one server, not at a pool of them")
	}
	return conn, nil
}

// open starts reading. wants and waiter may be nil.
func (s *session) open(request binlog.Request, wants func(name []byte) bool, waiter server.Waiter) (*binlog.Assembler, error) {
	request.SpillPath = s.spillPath
	stream, err := s.openStream(request, waiter)
	if err != nil {
		return nil, err
	}
	return binlog.NewAssembler(stream, s.spillPath, wants), nil
}

func (s *session) openStream(request binlog.Request, waiter server.Waiter) (binlog.Stream, error) {
	if s.server == nil {
		return binlog.OpenFiles(s.files, request)
	}
	conn, err := s.dial()
	if err != nil {
		return nil, err
	}
	if request.Heartbeat == 0 {
		request.Heartbeat = min(heartbeat, s.server.Timeout/4)
	}
	return conn.Dump(s.dialect.MariaDB, request, waiter)
}

// errFound ends a scan early.
var errFound = errors.New("found")

// scan shows visit the groups from a request on, until one ends at or after
// end. It keeps the rows that wants asks for.
func (s *session) scan(from binlog.Request, end binlog.Position, wants func([]byte) bool, visit func(*binlog.Group, binlog.Format) error) error {
	from.Heartbeat = scanHeartbeat
	groups, err := s.open(from, wants, nil)
	if err != nil {
		return err
	}
	defer groups.Close()
	for s.ctx.Err() == nil {
		g, err := groups.Next()
		if err == nil && hasFormat(g, groups.Format()) {
			if err = visit(g, groups.Format()); err == nil && g.End.Compare(end) >= 0 {
				return nil
			}
		}
		if errors.Is(err, errFound) || isEndOfFiles(err) {
			return nil
		}
		if err != nil {
			return err
		}
	}
	return s.ctx.Err()
}

// hasFormat is false between a rotation and the next file's first event.
func hasFormat(g *binlog.Group, format binlog.Format) bool { return g.End.File == format.File }

// isEndOfFiles is strict, because a lost connection's error may wrap io.EOF.
func isEndOfFiles(err error) bool { return err == io.EOF } //nolint:errorlint // see above

// head reads the start of a file: its format, and the GTIDs before it if it lists them.
func (s *session) head(file string) (format binlog.Format, previous *binlog.GTIDSet, err error) {
	from := binlog.Request{Position: binlog.Position{File: file, Offset: binlog.FirstOffset}}
	err = s.scan(from, s.lastLog(), nil, func(g *binlog.Group, f binlog.Format) error {
		if f.File == file {
			format, previous = f, g.Previous
		}
		if f.File != file || previous != nil || g.Kind != binlog.Progress {
			return errFound
		}
		return nil
	})
	return format, previous, err
}

// stepPast returns the step that takes p to the end of g, with its facts
// brought up to date.
func (s *session) stepPast(p *place, g *binlog.Group, format binlog.Format) step {
	if format != p.file {
		p.change(func(f *facts) { f.file = format })
	}
	// What the server had to skip was in its binlog when the session began.
	if p.seeking && g.End.Compare(s.lastLog()) >= 0 {
		p.change(func(f *facts) { f.seeking = false })
	}
	next := step{kind: groupEnded, position: g.End, gtid: g.GTID, time: g.Time}
	switch {
	case g.Kind != binlog.Progress:
		if g.GTID.Prefix == "" && p.gtids != nil {
			p.change(func(f *facts) { f.gtidBase, f.seeking = nil, false })
		}
	case g.Idle:
		next.kind = idled
	default:
		if next.kind = moved; g.Previous != nil && p.gtids == nil && s.listsEveryGTID(g.Previous) {
			p.change(func(f *facts) { f.gtidBase = new(g.Previous.String()) })
		}
	}
	next.facts = p.facts
	return next
}

// listsEveryGTID completes a file's list of earlier GTIDs, and reports whether
// it stands for all earlier transactions.
func (s *session) listsEveryGTID(previous *binlog.GTIDSet) bool {
	if s.server == nil || s.dialect.MariaDB {
		return s.dialect.MariaDB
	}
	// GTIDs that are turned on later show by not being empty.
	return (s.variables.HasGTID() || previous.String() != "") && previous.Merge(s.purged) == nil
}
