// Package mysqlbinlog is the mysql_binlog input, which reads MySQL's binlog as a replica does.
package mysqlbinlog

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/tablefilter"
	"github.com/sluice/sluice/internal/timetext"
)

const (
	inputName = "mysql_binlog"

	fieldDSN          = "dsn"
	fieldPasswordFile = "password_file"
	fieldTLS          = "tls"
	fieldSkipName     = "skip_name_verify"
	fieldRetention    = "binlog_retention"
	fieldFiles        = "files"
	fieldStartFrom    = "start_from"
	fieldSnapshot     = "snapshot"
	fieldSnapshotRate = "max_rows_per_second"
	fieldChunkRows    = "max_chunk_rows"
	fieldConnections  = "connections"
	fieldTimeout      = "timeout"
	fieldSpillPath    = "spill_path"
	fieldBacklogSpill = "max_backlog_spill"
)

func init() {
	plugin.RegisterInput(inputName, spec(), func(conf *service.ParsedConfig, res *service.Resources) (plugin.Source, error) {
		settings, err := readSettings(conf, res)
		if err != nil {
			return nil, err
		}
		return &source{conf: settings, log: res.Logger()}, nil
	})
}

const maxSnapshotConnections = 32

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Streams row changes from the binlog of MySQL or MariaDB, in commit order.").
		Description("The account needs SELECT, REPLICATION SLAVE and REPLICATION CLIENT. Nothing is written to the server."+change.MetadataDocs).
		Fields(
			service.NewStringField(fieldDSN).
				Description("The server, as `user:password@tcp(host:3306)/`. For TLS add `?tls=true`, `?tls=skip-verify` or `?tls=preferred`.").
				Example("cdc:${MYSQL_PASSWORD}@tcp(db:3306)/").Secret().Optional(),
			service.NewStringField(fieldPasswordFile).
				Description("A file that holds the password, or a token such as RDS's for IAM. It is read for each connection, and `dsn` then has only the user.").
				Example("/run/secrets/mysql").Optional(),
			service.NewStringListField(fieldFiles).
				Description("Binlog files to read in place of a server, oldest first; `*` matches several. The input ends with the last, and stores a position only if `checkpoint` is set.").
				Optional()).
		Fields(fields.NewTableFilter()...).
		Fields(
			service.NewStringField(fieldStartFrom).
				Description("Where to start when no position is stored: `latest`, `earliest`, `snapshot` (existing rows, then changes), `file:offset`, "+
					"the GTID set to leave out, or a time ("+timetext.Forms+"). The default is `latest`, and for `files` it is `earliest`.").
				Examples("snapshot", "binlog.000003:1540", "2026-01-02T15:04:05Z").Optional(),
			checkpoint.Field(),
			service.NewObjectField(fieldSnapshot,
				service.NewIntField(fieldSnapshotRate).Description("The most existing rows to read in a second. 0 sets no limit.").Default(0),
				service.NewIntField(fieldConnections).
					Description(fmt.Sprintf("How many SELECTs run at once, up to %d. Each has a connection, and one more serves short queries. ", maxSnapshotConnections)+
						"Sluice makes do with fewer if the server limits them.").Default(4),
				service.NewIntField(fieldChunkRows).
					Description("The most rows that one SELECT reads. Chunks are shorter with large rows.").Default(200000).Advanced(),
			).Description("How existing rows are read."),
			fields.NewTLS(fieldTLS, "another of these settings is given",
				service.NewBoolField(fieldSkipName).
					Description("Check only that one of `root_cas` signed the certificate, for one that names no host.").Default(false),
				service.NewBoolField("enable_renegotiation").Description("Let the server renegotiate.").Default(false),
			).Description("TLS with your own authority or a client certificate. When it is on, it replaces the `tls` in `dsn`."),
			fields.NewDuration(fieldRetention).
				Description("How long the server keeps its binlog, where it does not show that, as on Aliyun. It changes only `sluice_purge_in_seconds` and a warning.").
				Example("168h").Optional().Advanced(),
			fields.NewDuration(fieldTimeout).
				Description("How long the server may stay silent before the connection counts as lost. An idle server sends a heartbeat every second. A query may take ten times as long.").
				Default("15s").Advanced(),
			service.NewStringField(fieldSpillPath).
				Description("A directory for what waits once it is past 4 MiB: a transaction until its commit, all prepared XA transactions, the backlog of a start in the past, and the rows of a table with no key while the sink holds up its snapshot. The default is the checkpoint's directory, or without one the system's temporary directory.").
				Default("").Advanced(),
			service.NewStringField(fieldBacklogSpill).
				Description("The most disk that a start in the past may use in `spill_path`, so as not to read its backlog twice. It also leaves over half of the free space, "+
					"so lower this only for a quota that the file system does not show. The default is 16GiB, or 512MiB in the system's temporary directory.").
				Examples("100GiB", "0").Optional().Advanced())
}

type settings struct {
	// server is nil when files are read.
	server     *server.Config
	files      []string
	filter     tablefilter.Filter
	start      start
	checkpoint checkpoint.Config
	spillPath  string
	// maxBacklogSpill is in bytes.
	maxBacklogSpill int64
	// statedRetention is nil unless the config has it.
	statedRetention *time.Duration

	snapshotRate, chunkRows, snapshotConnections int
}

func (s *settings) follows(name schema.Name) bool { return s.filter.Match(name.Database, name.Table) }

func readBacklogSpill(f fields.Reader, spillPath string) int64 {
	switch {
	case f.Has(fieldBacklogSpill):
		size, err := humanize.ParseBytes(f.String(fieldBacklogSpill))
		if err != nil {
			f.Check(fieldBacklogSpill, fmt.Errorf("must be a size such as 500MB or 100GiB: %w", err))
		}
		return int64(min(size, math.MaxInt64))
	case spillPath == "":
		return 512 << 20 // a container may be evicted for 1 GiB there
	}
	return 16 << 30
}

func readSettings(conf *service.ParsedConfig, res *service.Resources) (*settings, error) {
	f := fields.Read(conf)
	s := &settings{
		filter: f.TableFilter(), checkpoint: checkpoint.Read(f, res, inputName), spillPath: f.String(fieldSpillPath),
		snapshotRate:        f.Object(fieldSnapshot).IntAtLeast(fieldSnapshotRate, 0),
		chunkRows:           f.Object(fieldSnapshot).IntAtLeast(fieldChunkRows, 1),
		snapshotConnections: f.Object(fieldSnapshot).IntAtLeast(fieldConnections, 1),
	}
	if s.snapshotConnections > maxSnapshotConnections {
		f.Object(fieldSnapshot).Check(fieldConnections, fmt.Errorf("must be at most %d, not %d", maxSnapshotConnections, s.snapshotConnections))
	}
	if s.spillPath == "" && s.checkpoint.Cache == "" && (f.Has(fieldDSN) || s.checkpoint.PathGiven) {
		s.spillPath = s.checkpoint.Path // a temporary directory is often memory
	}
	s.maxBacklogSpill = readBacklogSpill(f, s.spillPath)
	var err error
	switch dsn, files := f.String(fieldDSN), f.Strings(fieldFiles); {
	case (dsn == "") == (len(files) == 0):
		return nil, errors.New("set either dsn, to read a server, or files, to read binlog files")
	case dsn == "":
		s.files, err = expandFiles(files)
		f.Check(fieldFiles, err)
	default:
		s.server = readServer(f)
	}
	if f.Has(fieldRetention) {
		s.statedRetention = new(f.DurationAtLeast(fieldRetention, 0))
	}
	s.start, err = parseStart(f.String(fieldStartFrom), s.server != nil)
	f.Check(fieldStartFrom, err)
	return s, f.Err()
}

func readServer(f fields.Reader) *server.Config {
	config, err := server.ParseDSN(f.String(fieldDSN), f.DurationAtLeast(fieldTimeout, 100*time.Millisecond))
	f.Check(fieldDSN, err)
	if err != nil {
		return nil
	}
	if path := f.String(fieldPasswordFile); path != "" {
		f.Check(fieldPasswordFile, config.UsePasswordFile(path, configtext.Decode))
	}
	settings := f.Object(fieldTLS)
	if settings.Has(fields.TLSEnabled) && !settings.Bool(fields.TLSEnabled) {
		return config
	}
	if given, skipsName := f.TLS(fieldTLS), settings.Bool(fieldSkipName); given != nil || skipsName {
		settings.Check(fieldSkipName, config.UseTLS(cmp.Or(given, &tls.Config{}), !skipsName))
	}
	return config
}

func expandFiles(patterns []string) (paths []string, err error) {
	for _, pattern := range patterns {
		if !strings.Contains(pattern, "*") {
			paths = append(paths, pattern)
			continue
		}
		matches, err := filepath.Glob(pattern)
		matches = slices.DeleteFunc(matches, func(path string) bool { return filepath.Ext(path) == ".index" })
		if len(matches) == 0 {
			return nil, errors.Join(fmt.Errorf("%s matches no file", pattern), err)
		}
		paths = append(paths, matches...)
	}
	return paths, nil
}
