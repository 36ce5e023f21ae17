package canalserver

import (
	"errors"
	"fmt"
	"math"
	"net"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/tablefilter"
	"github.com/sluice/sluice/internal/timetext"
)

type keyRule struct {
	tables  tablefilter.Filter
	columns []string
}

type settings struct {
	identity
	addresses      []string
	ensemble       ensemble
	user, password string
	serverVersion  version

	tables       tablefilter.Filter
	filter       string // for the server; empty keeps its own
	keys         []keyRule
	skipBefore   string
	skipBeforeMS int64

	zone                                     *time.Location
	acceptReplacement, ignoreUnseenRollbacks bool

	batchSize, maxPacketBytes                      int
	timeout, fetchInterval, networkTimeout, xaWait time.Duration
}

func (s *settings) keyOf(database, table string) []string {
	for _, rule := range s.keys {
		if rule.tables.Match(database, table) {
			return rule.columns
		}
	}
	return nil
}

func parseSettings(conf *service.ParsedConfig) (*settings, error) {
	f := fields.Read(conf)
	s := &settings{
		identity:  identity{strings.TrimSpace(f.String(fieldDestination)), strconv.Itoa(intUpTo(f, fieldClientID, math.MaxInt16))},
		addresses: readAddresses(f, fieldAddresses, f.Strings(fieldAddresses), canalPort), ensemble: readEnsemble(f),
		user: f.String(fieldUser), password: f.String(fieldPassword),
		tables: f.TableFilter(), keys: readKeys(f),
		acceptReplacement: f.Bool(fieldAcceptReplacement), ignoreUnseenRollbacks: f.Bool(fieldIgnoreUnseenRollbacks),
		// The server multiplies the size by 1024 in 32 bits.
		batchSize:      intUpTo(f, fieldBatchSize, math.MaxInt32>>10),
		maxPacketBytes: f.IntAtLeast(fieldMaxPacketBytes, 1024),
		timeout:        f.DurationAtLeast(fieldTimeout, 0),
		fetchInterval:  f.DurationAtLeast(fieldFetchInterval, 0),
		networkTimeout: f.DurationAtLeast(fieldNetworkTimeout, time.Millisecond),
		xaWait:         f.DurationAtLeast(fieldXAWait, 0),
	}
	switch hasCluster := s.ensemble.isGiven(); {
	case len(s.addresses) == 0 && !hasCluster:
		f.Check(fieldAddresses, fmt.Errorf("is empty: list the canal servers, as host:port, or give %s", fieldZooKeeper))
	case len(s.addresses) > 0 && hasCluster:
		f.Check(fieldAddresses, fmt.Errorf("remove it, since %s names the servers", fieldZooKeeper))
	case hasCluster && strings.Contains(s.destination, "/"):
		f.Check(fieldDestination, errors.New("holds a slash: give the name alone, not its path in ZooKeeper"))
	}
	if s.destination == "" {
		f.Check(fieldDestination, errors.New("is empty: name one of the server's canal.destinations"))
	}
	if s.timeout < time.Millisecond && s.fetchInterval < time.Millisecond {
		f.Check(fieldTimeout, fmt.Errorf("this or %s must be at least 1ms, or an idle server is asked without pause", fieldFetchInterval))
	}
	if !f.Bool(fieldKeepServerFilter) {
		s.filter = serverFilter(s.tables.Include)
	}
	var err error
	if text := strings.TrimSpace(f.String(fieldServerVersion)); text != "" {
		s.serverVersion, err = parseVersion(text)
		f.Check(fieldServerVersion, err)
	}
	if text := f.String(fieldTimeZone); text != "" {
		s.zone, err = timetext.ParseZone(text)
		f.Check(fieldTimeZone, err)
	}
	if text := f.String(fieldSkipBefore); text != "" && text != "0" {
		t, err := timetext.Parse(text)
		f.Check(fieldSkipBefore, err)
		// The binlog has whole seconds, and a change in the same one may be later.
		s.skipBefore, s.skipBeforeMS = t.String(), t.Truncate(time.Second).UnixMilli()
	}
	return s, f.Err()
}

func intUpTo(f fields.Reader, name string, most int) int {
	n := f.IntAtLeast(name, 1)
	if n > most {
		f.Check(name, fmt.Errorf("must be at most %d, not %d", most, n))
	}
	return n
}

// readAddresses also splits at commas and semicolons, for a list in one environment variable.
func readAddresses(f fields.Reader, field string, entries []string, defaultPort string) (addresses []string) {
	isSeparator := func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) }
	for _, address := range strings.FieldsFunc(strings.Join(entries, ","), isSeparator) {
		if !strings.Contains(address, ":") {
			address += ":" + defaultPort
		}
		if !isAddress(address) {
			f.Check(field, fmt.Errorf("entry %d is not host:port", len(addresses)+1))
		}
		addresses = append(addresses, strings.ToLower(address))
	}
	return addresses
}

func isAddress(text string) bool {
	_, port, _ := net.SplitHostPort(text)
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil && !strings.ContainsAny(text, "/@")
}

func readEnsemble(f fields.Reader) ensemble {
	hosts, chroot, _ := strings.Cut(strings.Join(f.Strings(fieldZooKeeper), ","), "/")
	chroot = strings.TrimSpace(chroot)
	if strings.ContainsAny(chroot, ",:") || hosts == "" && chroot != "" {
		f.Check(fieldZooKeeper, errors.New("is not a list of host:port, with any /chroot once at its end"))
	}
	return ensemble{
		hosts: readAddresses(f, fieldZooKeeper, []string{hosts}, zooKeeperPort), root: path.Join("/", chroot, "otter/canal/destinations"),
		sessionTimeout: f.DurationAtLeast(fieldSessionTimeout, time.Second),
	}
}

func readKeys(f fields.Reader) (rules []keyRule) {
	for _, conf := range fields.Get(f, fieldKeys, (*service.ParsedConfig).FieldObjectList) {
		entry := fields.Read(conf)
		tables, err := tablefilter.Compile(entry.Strings(fieldKeyTables))
		rule := keyRule{tablefilter.Filter{Include: tables}, entry.Strings(fieldKeyColumns)}
		f.Check(fieldKeys, errors.Join(err, entry.Err()))
		if len(tables) == 0 || len(rule.columns) == 0 {
			f.Check(fieldKeys, fmt.Errorf("each entry needs %s and %s", fieldKeyTables, fieldKeyColumns))
		}
		rules = append(rules, rule)
	}
	return rules
}
