package mysqlbinlog

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/mysql/binlog"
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
