package mysqlbinlog

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/timetext"
)

type startKind uint8

const (
	fromLatest startKind = iota
	fromSnapshot
	fromGTIDs
	fromEarliest
	fromPosition
	fromTime
)

// start is where to begin, as a user names it.
type start struct {
	kind startKind
	text string

	position     binlog.Position
	time         timetext.Time
	gtids        *binlog.GTIDSet
	mariaDBGTIDs bool
}

// isAtEnd reports whether s is wherever the binlog ends now.
func (s start) isAtEnd() bool { return s.kind == fromLatest || s.kind == fromSnapshot }

var (
	startWords = map[string]startKind{"latest": fromLatest, "earliest": fromEarliest, "snapshot": fromSnapshot}
	// filePosition also takes an event's `position`, which ends in a row number.
	filePosition = regexp.MustCompile(`^([^:]+\.\d+):(\d+)(?::\d+)?$`)
)

func parseStart(text string, hasServer bool) (s start, err error) {
	s.text = strings.TrimSpace(text)
	if s.text == "" && hasServer {
		s.text = "latest"
	} else if s.text == "" {
		s.text = "earliest"
	}
	kind, isWord := startWords[strings.ToLower(s.text)]
	isSet, mariaDB := binlog.LooksLikeGTIDs(s.text)
	moment, timeErr := timetext.Parse(s.text)
	match := filePosition.FindStringSubmatch(s.text)
	switch {
	case isWord:
		s.kind = kind
	case timeErr == nil: // before GTIDs, since 2026-01-02 could be one of MariaDB's
		s.kind, s.time, s.text = fromTime, moment, moment.String()
	case isSet:
		s.kind, s.mariaDBGTIDs = fromGTIDs, mariaDB
		s.gtids, err = binlog.ParseGTIDs(s.text, mariaDB)
	case match != nil:
		s.kind, s.position.File = fromPosition, match[1]
		s.position.Offset, err = strconv.ParseUint(match[2], 10, 64)
	default:
		err = fmt.Errorf("it is none of latest, earliest, snapshot, file:offset (such as binlog.000003:1540), a GTID set or a time: %w", timeErr)
	}
	if err == nil && !hasServer && (s.isAtEnd() || s.kind == fromGTIDs) {
		err = errors.New("files are read from earliest, file:offset or a time")
	}
	return s, err
}

// latestTries bounds the search for a moment at which no followed table is altered.
const latestTries = 5

// locate finds a start's point, with the table definitions that hold there.
func (s *session) locate(from start) (*resumePoint, error) {
	for try := 1; ; try++ {
		p, err := s.find(from)
		if err != nil || s.conf.server == nil {
			return p, err
		}
		found, err := s.loadLiveSchema(p, !from.isAtEnd(), s.ahead)
		if err != nil {
			return nil, s.explain(p, err)
		}
		isAltered := found.anything != nil || slices.ContainsFunc(slices.Collect(maps.Keys(found.touched)), s.conf.follows)
		if from.isAtEnd() && try < latestTries && isAltered {
			continue
		}
		var tables []schema.Name
		if from.kind == fromSnapshot {
			tables, err = s.followedTables(func(schema.Name) bool { return true })
		}
		p.change(func(f *sharedState) { f.catalog, f.snapshots = found.catalogAtStart(), f.snapshots.withTables(tables) })
		return p, err
	}
}

// newPoint is at a position, or if gtids is not nil, has yet to find the one after those.
func (s *session) newPoint(position binlog.Position, gtids *string) *resumePoint {
	p := &resumePoint{position: position}
	p.adopt(&sharedState{
		server: s.identity(), gtidBase: gtids, seeking: gtids != nil,
		catalog: schema.NewCatalog(s.dialect), snapshots: &snapshotQueue{followed: patternsOf(s.conf.filter)},
	})
	return p
}

func (s *session) find(from start) (*resumePoint, error) {
	switch from.kind {
	case fromEarliest:
		return s.findPosition(binlog.Position{File: s.logs[0].File})
	case fromPosition:
		return s.findPosition(from.position)
	case fromTime:
		return s.findTime(from.time.Time)
	case fromGTIDs:
		if !s.host.Variables.HasGTID() || from.mariaDBGTIDs != s.dialect.MariaDB {
			return nil, failure.Stopf("the server does not have GTIDs such as %s", from.text).WithFix("start from file:offset or a time")
		}
		p := s.newPoint(binlog.Position{}, new(from.gtids.String()))
		return p, s.checkHasTransactions(p, "that the start leaves out")
	}
	if !s.host.Variables.HasGTID() {
		err := s.listLogs()
		return s.newPoint(s.lastLog(), nil), err
	}
	// The server does not tell its GTIDs and its offset as of one moment.
	executed, err := s.conn.Executed()
	if err != nil {
		return nil, err
	}
	return s.newPoint(binlog.Position{}, new(executed.String())), s.listLogs()
}

// walk reads from a file's start, which gives the GTIDs on the way, and stops
// before the first transaction for which isFirst holds.
func (s *session) walk(file string, end binlog.Position, isFirst func(*binlog.Group) bool) (*resumePoint, error) {
	p := s.newPoint(binlog.Position{File: file, Offset: binlog.FirstOffset}, nil)
	err := s.scanUntil(p.request(), end, nil, isFirst, func(g *binlog.Group) error {
		next := s.stepPast(p, g)
		p.apply(&next)
		return nil
	})
	return p, s.explain(p, err)
}

func (s *session) findPosition(position binlog.Position) (*resumePoint, error) {
	i := slices.IndexFunc(s.logs, func(log binlog.Position) bool { return log.File == position.File })
	switch {
	case i < 0 && s.conf.server != nil && position.Compare(s.logs[0]) < 0 && binlog.FileNumber(position.File) != binlog.FileNumber(s.logs[0].File):
		return nil, s.gap(s.newPoint(position, nil))
	case i < 0 || position.Offset > s.logs[i].Offset:
		return nil, failure.Stopf("the binlog has no position %v: it runs from %s to %v", position, s.logs[0].File, s.lastLog()).
			WithFix("give a position in that range")
	}
	return s.walk(position.File, s.logs[i], func(g *binlog.Group) bool {
		if g.Start.Compare(position) < 0 && g.End.Compare(position) > 0 {
			s.log.Infof("%v is inside the transaction that starts at %v, so all of that is read", position, g.Start)
		}
		return g.End.Compare(position) > 0
	})
}

func (s *session) findTime(moment time.Time) (*resumePoint, error) {
	var err error
	var oldest uint32
	// Times have whole seconds, so only a file from an earlier second has all of this one.
	earlier := sort.Search(len(s.logs), func(i int) bool {
		format, _, headErr := s.head(s.logs[i].File)
		oldest, err = format.Created, cmp.Or(headErr, err)
		return int64(format.Created) >= moment.Unix()
	})
	if err != nil {
		return nil, err
	}
	if earlier == 0 && s.conf.server != nil && binlog.FileNumber(s.logs[0].File) != 1 {
		return nil, failure.Stopf("the binlog of %s was purged: the oldest file, %s, starts at %s", timeText(moment.Unix()), s.logs[0].File, timeText(int64(oldest))).
			WithFix("start from a later time or earliest, which skips what is gone, or from snapshot")
	}
	if moment.After(time.Now().Add(time.Minute)) {
		return nil, failure.Stopf("%s is in the future", timeText(moment.Unix())).WithFix("a time with no zone is UTC: add yours, as in +08:00")
	}
	return s.walk(s.logs[max(earlier-1, 0)].File, s.lastLog(), func(g *binlog.Group) bool { return int64(g.Time) >= moment.Unix() })
}

func timeText(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }
