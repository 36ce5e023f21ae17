package mysqlbinlog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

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
	ctx  context.Context
	conf *settings
	log  *service.Logger

	// conn is for the queries at the start. It is nil after those, and for files.
	conn *server.Conn
	// spares each give a connection that was opened ahead, or nil.
	spares  []chan *server.Conn
	host    server.Host
	dialect schema.Dialect
	// logs are the binlog's files at the start, each with its size.
	logs []binlog.Position
	// purged is MySQL's gtid_purged, which no file's list of earlier GTIDs need hold.
	purged *binlog.GTIDSet
	// ddlShown is a position before which all DDL is known to show in information_schema.
	ddlShown binlog.Position
	// followed caches wantsRows.
	followed map[string]bool
	// ahead is nil unless a stream will follow.
	ahead *lookAhead
}

func (s *source) openSession(ctx context.Context) (*session, error) {
	opened := &session{ctx: ctx, conf: s.conf, log: s.log}
	if err := opened.connect().Err(); err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// connect leaves conn open after most failures, so that the doctor can find more.
func (s *session) connect() (findings preflight.Findings) {
	if s.conf.server == nil {
		findings.Fail(s.listFiles())
		return findings
	}
	conn, err := s.conf.server.Connect(s.ctx)
	if err == nil {
		s.conn = conn
		s.host, err = conn.Host(s.conf.statedRetention)
	}
	if err != nil {
		s.close()
		return preflight.Findings{{Err: err}}
	}
	findings = conn.CheckLogging(s.host)
	if conn.Variables.HasBinlog() {
		findings.Fail(s.listLogs())
	}
	if findings.Err() == nil {
		findings.Fail(s.readServer())
	}
	findings.Fail(conn.CheckColumnGrants(s.conf.follows))
	return findings
}

func (s *session) readServer() (err error) {
	s.dialect, err = schema.ReadDialect(s.conn.Query)
	if err == nil && !s.dialect.MariaDB {
		s.purged, err = s.conn.Purged()
	}
	return err
}

func (s *session) listLogs() (err error) {
	s.logs, err = s.conn.Files()
	if err != nil {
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
	for _, path := range s.conf.files {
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
func (s *session) identity() string { return s.host.Variables.Identity() }

func (s *session) close() {
	if s.conn != nil {
		s.conn.Close()
		s.conn = nil
	}
}

// dial opens another connection to the session's server.
func (s *session) dial() (*server.Conn, error) {
	conn, err := s.conf.server.Connect(s.ctx)
	if err != nil {
		return nil, err
	}
	if conn.Variables.Identity() != s.identity() {
		conn.Close()
		return nil, failure.Retryf("%s now leads to another server", s.conf.server.Address).WithFix("point dsn at one server, not at a pool of them")
	}
	return conn, nil
}

// dialAhead starts the logins for so many reads of the binlog, since each takes several round trips.
func (s *session) dialAhead(count int) {
	if limit := s.host.MaxConnections; s.conf.server == nil || limit > 0 && limit <= count {
		return
	}
	for range count {
		spare := make(chan *server.Conn, 1)
		s.spares = append(s.spares, spare)
		go func() {
			conn, _ := s.dial() // open tries again, and reports a failure
			spare <- conn
		}()
	}
}

// takeSpare returns nil if there is none.
func (s *session) takeSpare() (conn *server.Conn) {
	for conn == nil && len(s.spares) > 0 {
		conn, s.spares = <-s.spares[0], s.spares[1:]
	}
	return conn
}

func (s *session) closeSpares() {
	for conn := s.takeSpare(); conn != nil; conn = s.takeSpare() {
		conn.Close()
	}
}

// dialForTables is dial for a connection that reads definitions or rows. A grant
// that was narrowed since the start would hide columns from it.
func (s *session) dialForTables() (*server.Conn, error) {
	conn, err := s.dial()
	if err != nil {
		return nil, err
	}
	if err := conn.CheckColumnGrants(s.conf.follows); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// wantsRows reports whether a table, named as in a table map, is followed.
func (s *session) wantsRows(name []byte) bool {
	followed, known := s.followed[string(name)]
	if !known {
		if s.followed == nil || len(s.followed) > maxRemembered {
			s.followed = map[string]bool{}
		}
		followed = s.conf.filter.Match(binlog.SplitTableName(name))
		s.followed[string(name)] = followed
	}
	return followed
}

func (s *session) open(request binlog.Request) (_ binlog.Stream, err error) {
	if s.conf.server == nil {
		return binlog.OpenFiles(s.conf.files, request.Position)
	}
	conn := s.takeSpare()
	if conn == nil {
		conn, err = s.dial()
	}
	if err != nil {
		return nil, err
	}
	request.Heartbeat = cmp.Or(request.Heartbeat, min(heartbeat, s.conf.server.Timeout/4))
	return conn.Dump(request)
}

// errFound ends a scan early.
var errFound = binlog.ErrReached

// scan shows visit the groups from a request on, until one ends at or after
// end. It keeps the rows that wants asks for.
func (s *session) scan(from binlog.Request, end binlog.Position, wants func([]byte) bool, visit func(*binlog.Group) error) error {
	return s.scanUntil(from, end, wants, nil, visit)
}

// scanUntil also ends before the first transaction for which until holds, as soon as it does.
func (s *session) scanUntil(from binlog.Request, end binlog.Position, wants func([]byte) bool, until func(*binlog.Group) bool, visit func(*binlog.Group) error) error {
	groups, err := s.openScan(from, wants, until)
	if err != nil {
		return err
	}
	return s.runScan(groups, end, visit)
}

func (s *session) openScan(from binlog.Request, wants func([]byte) bool, until func(*binlog.Group) bool) (*binlog.Assembler, error) {
	from.Heartbeat = scanHeartbeat
	events, err := s.open(from)
	if err != nil {
		return nil, err
	}
	groups := binlog.NewAssembler(events, s.conf.spillPath, wants)
	groups.Until = until
	return groups, nil
}

// runScan closes groups.
func (s *session) runScan(groups *binlog.Assembler, end binlog.Position, visit func(*binlog.Group) error) error {
	defer groups.Close()
	for s.ctx.Err() == nil {
		g, err := groups.Next()
		if err == nil {
			err = visit(g)
		}
		if errors.Is(err, errFound) || isEndOfFiles(err) || err == nil && g.End.Compare(end) >= 0 {
			return nil
		}
		if err != nil && !errors.Is(err, binlog.ErrWouldWait) {
			return err
		}
	}
	return s.ctx.Err()
}

// isEndOfFiles is strict, because a lost connection's error may wrap io.EOF.
func isEndOfFiles(err error) bool { return err == io.EOF } //nolint:errorlint // see above

// head reads the start of a file: its format, and the GTIDs before it if it lists them.
func (s *session) head(file string) (format binlog.Format, previous *binlog.GTIDSet, err error) {
	from := binlog.Request{Position: binlog.Position{File: file, Offset: binlog.FirstOffset}}
	err = s.scan(from, s.lastLog(), nil, func(g *binlog.Group) error {
		if g.Format.File == file {
			format, previous = g.Format, g.Previous
		}
		if g.Format.File != file || previous != nil || g.Kind != binlog.Progress {
			return errFound
		}
		return nil
	})
	return format, previous, err
}

// stepPast returns the step that takes p to the end of g, and updates p's shared state.
func (s *session) stepPast(p *resumePoint, g *binlog.Group) step {
	if g.Format != p.shared.file {
		p.change(func(f *sharedState) { f.file = g.Format })
	}
	// What the server had to skip was in its binlog when the session began.
	if p.shared.seeking && g.End.Compare(s.lastLog()) >= 0 {
		p.change(func(f *sharedState) { f.seeking = false })
	}
	next := step{kind: groupEnded, position: g.End, gtid: g.GTID, time: g.Time}
	switch {
	case g.Kind != binlog.Progress:
		if g.GTID.Prefix == "" && p.gtids != nil {
			p.change(func(f *sharedState) { f.gtidBase, f.seeking = nil, false })
		}
	case g.Idle:
		next.kind = idled
	default:
		next.kind = moved
		if g.Previous != nil && p.gtids == nil && s.listsEveryGTID(g.Previous) {
			p.change(func(f *sharedState) { f.gtidBase = new(g.Previous.String()) })
		}
	}
	next.shared = p.shared
	return next
}

// listsEveryGTID completes a file's list of earlier GTIDs, and reports whether
// it stands for all earlier transactions.
func (s *session) listsEveryGTID(previous *binlog.GTIDSet) bool {
	if s.conf.server == nil || s.dialect.MariaDB {
		return s.dialect.MariaDB
	}
	// GTIDs that are turned on later show by not being empty.
	return (s.host.Variables.HasGTID() || previous.String() != "") && previous.Merge(s.purged) == nil
}
