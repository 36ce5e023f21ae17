package binlog

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/change"
)

// GTIDSet is MySQL's set of transactions, or MariaDB's last transaction of each
// domain. It is not safe for concurrent use.
type GTIDSet struct {
	mysql   mysql.GTIDSet     // nil for MariaDB
	domains map[string]string // MariaDB: "0" to "0-1-42"

	// run is consecutive transactions not yet in the set, from first to
	// run.Sequence. It makes Add cost next to nothing.
	run   change.TransactionID
	first uint64
}

var mariaGTID = regexp.MustCompile(`^(\d{1,10})-\d{1,10}-\d{1,20}$`)

// LooksLikeGTIDs tells a GTID set from other kinds of position, and its flavor.
func LooksLikeGTIDs(text string) (isSet, mariaDB bool) {
	first, _, _ := strings.Cut(text, ",")
	first = strings.TrimSpace(first)
	source, _, hasRange := strings.Cut(first, ":")
	mariaDB = mariaGTID.MatchString(first)
	return mariaDB || hasRange && uuid.Validate(source) == nil, mariaDB
}

// ParseGTIDs reads a set as the server prints it. It may be empty.
func ParseGTIDs(text string, mariaDB bool) (*GTIDSet, error) {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, `\n`, "")), "")
	if !mariaDB {
		set, err := mysql.ParseMysqlGTIDSet(strings.ToLower(text))
		return &GTIDSet{mysql: set}, err
	}
	set := &GTIDSet{domains: map[string]string{}}
	for gtid := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		match := mariaGTID.FindStringSubmatch(gtid)
		if match == nil {
			return nil, fmt.Errorf("%q is not a MariaDB GTID such as 0-1-42", gtid)
		}
		set.domains[match[1]] = gtid
	}
	return set, nil
}

// Add adds a transaction that an Assembler returned.
func (s *GTIDSet) Add(gtid change.TransactionID) {
	if gtid.Prefix != s.run.Prefix || gtid.Sequence != s.run.Sequence+1 {
		s.settled()
		s.first = gtid.Sequence
	}
	s.run = gtid
}

// settled moves run into the set, and returns MySQL's form of it.
func (s *GTIDSet) settled() mysql.GTIDSet {
	switch {
	case s.run.Prefix == "":
		return s.mysql
	case s.mysql == nil:
		domain, _, _ := strings.Cut(s.run.Prefix, "-")
		s.domains[domain] = s.run.String()
	default:
		// The Assembler made and checked the text.
		_ = s.mysql.Update(fmt.Sprintf("%s%d-%d", s.run.Prefix, s.first, s.run.Sequence))
	}
	s.run = change.TransactionID{}
	return s.mysql
}

func (s *GTIDSet) String() string {
	if set := s.settled(); set != nil {
		return set.String()
	}
	return strings.Join(slices.Sorted(maps.Values(s.domains)), ",")
}

// Merge adds another of MySQL's sets.
func (s *GTIDSet) Merge(other *GTIDSet) error { return s.settled().Update(other.String()) }

// Clone returns an independent copy.
func (s *GTIDSet) Clone() *GTIDSet {
	if set := s.settled(); set != nil {
		return &GTIDSet{mysql: set.Clone()}
	}
	return &GTIDSet{domains: maps.Clone(s.domains)}
}

// Has reports whether the set holds a transaction that an Assembler returned.
func (s *GTIDSet) Has(gtid change.TransactionID) bool {
	with := s.Clone()
	with.Add(gtid)
	return with.CountMissingFrom(s) == 0
}

// CountMissingFrom counts the transactions of s that other lacks. For MariaDB
// it goes by sequence numbers, so it cannot see that two histories have parted.
func (s *GTIDSet) CountMissingFrom(other *GTIDSet) (missing uint64) {
	s.settled()
	if other.settled() == nil {
		for domain, gtid := range s.domains {
			ours, theirs := sequenceOf(gtid), sequenceOf(other.domains[domain])
			missing += ours - min(ours, theirs)
		}
		return missing
	}
	theirs := *other.mysql.(*mysql.MysqlGTIDSet)
	for source, tags := range *s.mysql.(*mysql.MysqlGTIDSet) {
		for tag, intervals := range tags {
			for _, a := range intervals {
				missing += uint64(a.Stop - a.Start)
				for _, b := range theirs[source][tag] {
					missing -= uint64(max(0, min(a.Stop, b.Stop)-max(a.Start, b.Start)))
				}
			}
		}
	}
	return missing
}

func sequenceOf(gtid string) uint64 {
	n, _ := strconv.ParseUint(gtid[strings.LastIndexByte(gtid, '-')+1:], 10, 64)
	return n
}

var errCutShort = errors.New("it is cut short")

// parsePrevious reads the set that a file says came before it.
func parsePrevious(event *Event) (*GTIDSet, error) {
	if event.Type == replication.PREVIOUS_GTIDS_EVENT {
		var previous replication.PreviousGTIDsEvent
		if err := decodeUnchecked(previous.Decode, event.Body); err != nil {
			return nil, err
		}
		return ParseGTIDs(previous.GTIDSets, false)
	}
	// A domain is listed once for each server, with its last transaction last.
	c := Cursor{Rest: event.Body}
	var gtids []string
	for count := c.Uint(4) & (1<<28 - 1); count > 0 && !c.Short; count-- {
		gtids = append(gtids, fmt.Sprintf("%d-%d-%d", c.Uint(4), c.Uint(4), c.Uint(8)))
	}
	if c.Short {
		return nil, errCutShort
	}
	return ParseGTIDs(strings.Join(gtids, ","), true)
}

// decodeUnchecked runs one of go-mysql's decoders, which index past the end of
// a damaged event.
func decodeUnchecked(decode func([]byte) error, body []byte) (err error) {
	defer func() {
		if recover() != nil {
			err = errCutShort
		}
	}()
	return decode(body)
}

// readGTID takes what a group's first event says of it.
func (a *Assembler) readGTID(event *Event) error {
	switch event.Type {
	case replication.MARIADB_GTID_EVENT:
		return a.readMariaDBGTID(event)
	case replication.GTID_TAGGED_LOG_EVENT:
		return a.readTaggedGTID(event.Body)
	}
	const commitTimeAt, commitTimeMask = 42, 1<<55 - 1
	if len(event.Body) >= commitTimeAt+7 {
		a.noteCommitTime(LittleEndian(event.Body[commitTimeAt:commitTimeAt+7]) & commitTimeMask)
	}
	if event.Type == replication.ANONYMOUS_GTID_EVENT {
		return nil
	}
	if len(event.Body) < 25 {
		return errCutShort
	}
	if source := [16]byte(event.Body[1:]); source != a.source || a.prefix == "" {
		a.source, a.prefix = source, uuid.UUID(source).String()+":"
	}
	a.group.GTID = change.TransactionID{Prefix: a.prefix, Sequence: LittleEndian(event.Body[17:25])}
	return nil
}

func (a *Assembler) noteCommitTime(microseconds uint64) {
	a.group.Clock = uint32(microseconds / 1e6)
	a.group.Time = max(a.group.Time, a.group.Clock)
}

func (a *Assembler) readTaggedGTID(body []byte) error {
	var tagged replication.GtidTaggedLogEvent
	err := decodeUnchecked(tagged.Decode, body)
	source, sourceErr := uuid.FromBytes(tagged.SID)
	a.group.GTID = change.TransactionID{Prefix: source.String() + ":" + tagged.Tag.String() + ":", Sequence: uint64(tagged.GNO)}
	a.noteCommitTime(tagged.ImmediateCommitTimestamp)
	_, textErr := mysql.ParseMysqlGTIDSet(a.group.GTID.String())
	return cmp.Or(err, sourceErr, textErr)
}

func (a *Assembler) readMariaDBGTID(event *Event) error {
	const (
		standalone, hasCommitID, hasXID = 0x01, 0x02, 0x40 | 0x80
		startsOrUndoesAlter             = 0x02 | 0x08 // one that is logged in two phases
	)
	c := Cursor{Rest: event.Body}
	sequence, domain, flags := c.Uint(8), c.Take(4), c.Uint(1)
	if c.Short {
		return errCutShort
	}
	var source [16]byte
	copy(source[:], domain)
	binary.LittleEndian.PutUint32(source[4:], event.ServerID)
	if source != a.source || a.prefix == "" {
		a.source, a.prefix = source, fmt.Sprintf("%d-%d-", LittleEndian(domain), event.ServerID)
	}
	if flags&hasCommitID != 0 {
		c.Take(8)
	}
	a.group.GTID = change.TransactionID{Prefix: a.prefix, Sequence: sequence}
	a.group.InTransaction = flags&standalone == 0 // no BEGIN will follow
	a.void = flags&hasXID == 0 && c.Uint(1)&startsOrUndoesAlter != 0
	return nil
}
