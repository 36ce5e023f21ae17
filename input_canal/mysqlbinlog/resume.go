package mysqlbinlog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
)

const (
	// commitWait is how long a transaction may be in the binlog and not yet in
	// the server's own list.
	commitWait = 5 * time.Second
	// rewindMargin covers the skew of two servers' clocks, and long statements.
	rewindMargin = 5 * 60
)

// resume fits a point to the session's server, which may be another than the
// one that it was reached on. An offset is used where it means something, and
// else the GTIDs.
func (s *session) resume(p *resumePoint) error {
	if p.shared.catalog.Dialect().MariaDB != s.dialect.MariaDB {
		return s.otherServer(p)
	}
	if s.conf.server == nil {
		if p.shared.seeking {
			return failure.Stopf("the checkpoint holds GTIDs and no offset, so files cannot be read from it").
				WithFix("move it with `connect checkpoint set CONFIG %s`", rewindTime(p.lastTime()))
		}
		return nil
	}
	byGTID := p.gtids != nil && s.host.Variables.HasGTID()
	i := slices.IndexFunc(s.logs, func(log binlog.Position) bool { return log.File == p.position.File })
	switch sameServer := p.shared.server == s.identity() || p.shared.server == ""; {
	case !sameServer && !byGTID:
		return s.otherServer(p)
	case !sameServer:
		s.log.Warnf("%s now leads to another server (%s, after %s); going on by GTID", s.conf.server.Address, s.identity(), p.shared.server)
	case p.shared.seeking:
	case i >= 0 && p.position.Offset <= s.logs[i].Offset:
		if p.shared.server == "" {
			p.change(func(f *sharedState) { f.server = s.identity() })
		}
		return nil
	case i >= 0 || binlog.FileNumber(p.position.File) >= binlog.FileNumber(s.logs[0].File):
		return s.rewritten(p, fmt.Sprintf("it now runs from %s to %v", s.logs[0].File, s.lastLog()))
	case !byGTID:
		return s.gap(p)
	}
	// A purged file may have had nothing more, which GTIDs can show.
	p.change(func(f *sharedState) { f.server, f.seeking = s.identity(), true })
	return s.checkHasTransactions(p, "that were already delivered")
}

// checkResumable is resume with the server's own verdict, for a dry run.
func (s *session) checkResumable(p *resumePoint) error {
	if err := s.resume(p); err != nil {
		return err
	}
	return s.explain(p, s.scan(p.request(), s.lastLog(), nil, func(g *binlog.Group) error {
		return cmp.Or(s.checkSameFile(p, g.Format), errFound)
	}))
}

// checkSameFile looks at the first format event of a stream that starts at p.
func (s *session) checkSameFile(p *resumePoint, format binlog.Format) error {
	if p.shared.seeking || p.shared.file.File != format.File || p.shared.file.Created == 0 || p.shared.file.Created == format.Created {
		return nil
	}
	return s.rewritten(p, fmt.Sprintf("that file was begun at %s, and the one of that name now at %s",
		timeText(int64(p.shared.file.Created)), timeText(int64(format.Created))))
}

// checkHasTransactions finds a server that is behind us. MySQL would accept
// such a reader without a word.
func (s *session) checkHasTransactions(p *resumePoint, which string) error {
	for deadline := time.Now().Add(commitWait); ; {
		executed, err := s.conn.Executed()
		if err != nil {
			return err
		}
		missing := p.gtids.CountMissingFrom(executed)
		if missing == 0 {
			return s.listLogs()
		}
		if time.Now().After(deadline) {
			return s.behind(p, fmt.Sprintf("%d transactions %s (it has %q, and the position is %q)", missing, which, executed, p.gtids))
		}
		if err := failure.Sleep(s.ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}

// rewindTime is a time to go on from that is safely before one in Unix seconds, which is 0 if unknown.
func rewindTime(known int64) string {
	if known == 0 {
		return "TIME"
	}
	return timeText(known - rewindMargin)
}

const reloadFix = "reload the tables with `connect checkpoint set CONFIG snapshot`"

func (s *session) behind(p *resumePoint, lacks string) error {
	return failure.Stopf("the server at %s (%s) lacks %s, so it is a replica that is behind or another database", s.conf.server.Address, s.identity(), lacks).
		WithFix("point dsn at a server that has them, or let this one catch up. If they are lost for good, the sinks hold changes that the source does not: "+
			"%s, or go on with `connect checkpoint set CONFIG %s`", reloadFix, rewindTime(p.lastTime()))
}

func (s *session) otherServer(p *resumePoint) error {
	return failure.Stopf("the position %v belongs to another server (%s) than this one (%s), and without GTIDs it means nothing here", p, p.shared.server, s.identity()).
		WithFix("if this server replaced that one, resume by time with `connect checkpoint set CONFIG %s`, which repeats a few minutes; "+
			"if it is another database, give it its own checkpoint", rewindTime(p.lastTime()))
}

func (s *session) rewritten(p *resumePoint, detail string) error {
	return failure.Stopf("the binlog no longer has the position %v: %s. It was reset, restored or cut short by a crash", p, detail).
		WithFix("%s, or read what it has with `connect checkpoint set CONFIG %s`", reloadFix, rewindTime(p.lastTime()))
}

// gap is the stop for a purged position.
func (s *session) gap(p *resumePoint) error {
	oldest := s.logs[0].File
	format, previous, err := s.head(oldest)
	if err != nil {
		return err
	}
	var sizes []string
	if files := binlog.FileNumber(oldest) - binlog.FileNumber(p.position.File); p.position.File != "" && files > 0 {
		sizes = append(sizes, fmt.Sprintf("up to %d files", files))
	}
	if previous != nil && p.gtids != nil && s.listsEveryGTID(previous) {
		sizes = append(sizes, fmt.Sprintf("%d transactions", previous.CountMissingFrom(p.gtids)))
	}
	if since := p.lastTime(); since > 0 {
		sizes = append(sizes, fmt.Sprintf("%v from %s", time.Duration(max(int64(format.Created)-since, 0))*time.Second, timeText(since)))
	}
	return failure.Stopf("the binlog after %v was purged, so changes are missing (%s): the oldest file is %s, from %s",
		p, strings.Join(sizes, ", "), oldest, timeText(int64(format.Created))).
		WithFix("read the missing files from a backup, with `files` and this checkpoint; or %s; or accept the gap with "+
			"`connect checkpoint set CONFIG earliest` and reload some with `connect snapshot CONFIG TABLE...`. "+
			"A reload cannot remove rows that were deleted during the gap", reloadFix)
}

// explain words the server's refusal to send the binlog after p.
func (s *session) explain(p *resumePoint, err error) error {
	if server.Code(err) != mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return err
	}
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(err.Error(), text) })
	}
	switch {
	case says("purged required binary logs", "purged binary logs containing", "Could not find GTID state"):
		return s.gap(p)
	case says("more GTIDs than", "not in the master's binlog", "missing the GTID"):
		return s.behind(p, fmt.Sprintf("transactions of the position %v (%v)", p, err))
	case says("Could not find first log file", "ould not find next log", "ould not open log file", "same server_"):
		return err // a purge since the session began, which the next one will find
	}
	return failure.Stopf("the server cannot send its binlog after %v: %w", p, err).
		WithFix("check that file with mysqlbinlog; if it is damaged, point dsn at a replica, or %s", reloadFix)
}
