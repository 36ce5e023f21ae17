package canalserver

import (
	"errors"
	"fmt"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/tablefilter"
	"github.com/sluice/sluice/internal/timetext"
)

const (
	fieldAddresses         = "addresses"
	fieldDestination       = "destination"
	fieldUser              = "user"
	fieldPassword          = "password"
	fieldKeepServerFilter  = "keep_server_filter"
	fieldTimeZone          = "time_zone"
	fieldSkipBefore        = "skip_before"
	fieldKeys              = "keys"
	fieldKeyTables         = "tables"
	fieldKeyColumns        = "columns"
	fieldCache             = "cache"
	fieldKey               = "key"
	fieldBatchSize         = "batch_size"
	fieldTimeout           = "timeout"
	fieldFetchInterval     = "fetch_interval"
	fieldXAWait            = "xa_wait"
	fieldAcceptReplacement = "accept_replacement_characters"
	fieldClientID          = "client_id"
	fieldNetworkTimeout    = "network_timeout"
	fieldMaxPacketBytes    = "max_packet_bytes"

	defaultPort = "11111"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Reads row changes from a canal server, and acknowledges them once the output has them.").
		Description("The server keeps the position. A destination can have one reader only.").
		Fields(
			service.NewStringListField(fieldAddresses).
				Description("The servers, as `host:port`. The one that runs the destination is used.").
				Example([]string{"canal-1:11111", "canal-2:11111"}),
			service.NewStringField(fieldDestination).Description("The name of the canal instance.").Example("example"),
			service.NewStringField(fieldUser).Description("The server's `canal.user`.").Default(""),
			service.NewStringField(fieldPassword).Description("The password whose hash is the server's `canal.passwd`.").Default("").Secret()).
		Fields(tablefilter.Fields()...).
		Fields(
			service.NewBoolField(fieldKeepServerFilter).
				Description("Leave the destination's filter as it is, and apply `tables` only here. Otherwise `tables` replaces that filter.").
				Default(false),
			service.NewStringField(fieldTimeZone).
				Description("The time zone of the canal server's JVM, in which it writes TIMESTAMP values. Required once one appears.").
				Examples("Asia/Shanghai", "UTC", "+08:00").Optional(),
			service.NewStringField(fieldSkipBefore).
				Description("Acknowledge and drop changes until the first at or after this time: "+timetext.Forms+". It cannot move the cursor back.").
				Optional(),
			service.NewObjectListField(fieldKeys,
				service.NewStringListField(fieldKeyTables).Description("The tables, in the form of the input's `tables`."),
				service.NewStringListField(fieldKeyColumns).Description("The key's columns, in order.")).
				Description("Keys that canal does not tell: it gives a primary key's columns in table order, and may not mark a unique key that stands in for one. The first match is used.").
				Default([]any{}).Advanced(),
			service.NewObjectField(checkpoint.FieldName,
				service.NewStringField(fieldCache).Description("The label of a `redis_checkpoint` cache.").Default(""),
				service.NewStringField(fieldKey).Description("The lease's name in that cache. The default is made of the stream and the input's label.").Default("")).
				Description("A lease for hot standby: of the processes that share it, one reads and the others wait. The position stays on the canal server."),
			service.NewIntField(fieldBatchSize).
				Description("How much to fetch at once: KiB of binlog, or entries if the server's `canal.instance.memory.batch.mode` is ITEMSIZE.").
				Default(256),
			fields.NewDuration(fieldTimeout).
				Description("How long an idle server may hold a fetch, which is the most latency that it adds. After a fetch that found changes, the next never waits.").
				Default("20ms"),
			fields.NewDuration(fieldFetchInterval).Description("A pause after a fetch that found nothing.").Default("0s"),
			fields.NewDuration(fieldXAWait).
				Description("How long the rows of an XA transaction, and all behind them, wait for its commit or rollback. Canal reports neither for a one-phase commit. A later rollback is undone with the opposite changes.").
				Default("1s").Advanced(),
			service.NewBoolField(fieldAcceptReplacement).
				Description("Deliver text that holds U+FFFD. It is otherwise rejected, as the mark of a column that canal read in the wrong charset.").
				Default(false).Advanced(),
			service.NewIntField(fieldClientID).
				Description("The id that the server keeps the cursor under. Canal's Java client always uses 1001. Another id does not make a second reader safe.").
				Default(1001).Advanced(),
			fields.NewDuration(fieldNetworkTimeout).
				Description("How long connecting or one answer may take, on top of `timeout`, before the connection is given up.").
				Default("30s").Advanced(),
			service.NewIntField(fieldMaxPacketBytes).Description("The largest batch that is accepted.").Default(512<<20).Advanced())
}

type keyRule struct {
	tables  tablefilter.Filter
	columns []string
}

type settings struct {
	identity
	addresses      []string
	user, password string

	tables       tablefilter.Filter
	filter       string // for the server; empty keeps its own
	keys         []keyRule
	skipBefore   string
	skipBeforeMS int64

	zone              *time.Location
	acceptReplacement bool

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
		addresses: readAddresses(f), user: f.String(fieldUser), password: f.String(fieldPassword),
		tables: tablefilter.Read(f), keys: readKeys(f),
		acceptReplacement: f.Bool(fieldAcceptReplacement),
		// The server multiplies the size by 1024 in 32 bits.
		batchSize:      intUpTo(f, fieldBatchSize, math.MaxInt32>>10),
		maxPacketBytes: f.IntAtLeast(fieldMaxPacketBytes, 1024),
		timeout:        f.DurationAtLeast(fieldTimeout, 0),
		fetchInterval:  f.DurationAtLeast(fieldFetchInterval, 0),
		networkTimeout: f.DurationAtLeast(fieldNetworkTimeout, time.Millisecond),
		xaWait:         f.DurationAtLeast(fieldXAWait, 0),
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
	if text := f.String(fieldTimeZone); text != "" {
		zone, err := timetext.ParseZone(text)
		f.Check(fieldTimeZone, err)
		s.zone = zone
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

// readAddresses also splits at commas, for a list in one environment variable.
func readAddresses(f fields.Reader) (addresses []string) {
	for _, address := range strings.Fields(strings.ReplaceAll(strings.Join(f.Strings(fieldAddresses), ","), ",", " ")) {
		if !strings.Contains(address, ":") {
			address += ":" + defaultPort
		}
		_, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || strings.ContainsAny(address, "/@") {
			f.Check(fieldAddresses, fmt.Errorf("entry %d is not host:port", len(addresses)+1))
		}
		addresses = append(addresses, strings.ToLower(address))
	}
	if len(addresses) == 0 {
		f.Check(fieldAddresses, errors.New("is empty: list the canal servers, as host:port"))
	}
	return addresses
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
