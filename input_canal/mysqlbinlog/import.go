package mysqlbinlog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

// foreignOffset is where canal or Debezium stopped. What it does not say is zero.
type foreignOffset struct {
	position binlog.Position
	// gtids holds only transactions that were delivered whole. Canal's may hold
	// the one that it was in, so it is not used.
	gtids          string
	serverID, time int64
}

// flatObject finds the innermost JSON objects, whatever surrounds them: a key,
// the reply of Kafka Connect's API, or the Java framing of offsets.dat.
var flatObject = regexp.MustCompile(`\{(?:[^{}"]|"(?:[^"\\\n]|\\.)*")*\}`)

// foreignFields are those of both products. Some stores quote the numbers.
type foreignFields struct {
	JournalName string      `json:"journalName"`
	Position    json.Number `json:"position"`
	CanalServer json.Number `json:"serverId"`
	TimestampMS json.Number `json:"timestamp"`

	File              string          `json:"file"`
	Pos               json.Number     `json:"pos"`
	GTIDs             string          `json:"gtids"`
	Server            json.Number     `json:"server_id"`
	Seconds           json.Number     `json:"ts_sec"`
	Snapshot          json.RawMessage `json:"snapshot"`
	SnapshotCompleted json.RawMessage `json:"snapshot_completed"`
	Incremental       string          `json:"incremental_snapshot_collections"`
}

func (f foreignFields) isInSnapshot() bool {
	isSet := func(value json.RawMessage) bool {
		return !slices.Contains([]string{"", "false", "null"}, strings.ToLower(strings.Trim(string(value), `"`)))
	}
	return isSet(f.Snapshot) && !isSet(f.SnapshotCompleted) || f.Incremental != "" && f.Incremental != "[]"
}

func (f foreignFields) offset() (foreignOffset, error) {
	whole := func(number json.Number) int64 {
		n, _ := number.Int64() // absent is 0
		return n
	}
	o := foreignOffset{
		position: binlog.Position{File: cmp.Or(f.JournalName, f.File)}, gtids: strings.TrimSpace(f.GTIDs),
		serverID: whole(cmp.Or(f.CanalServer, f.Server)), time: cmp.Or(whole(f.TimestampMS)/1000, whole(f.Seconds)),
	}
	var err error
	o.position.Offset, err = strconv.ParseUint(string(cmp.Or(f.Position, f.Pos)), 10, 64)
	if isSet, _ := binlog.LooksLikeGTIDs(o.gtids); o.gtids != "" && !isSet {
		return o, fmt.Errorf("%q is not a GTID set", o.gtids)
	}
	switch parsed, startErr := parseStart(o.position.String(), true); {
	case err != nil || startErr != nil || parsed.kind != fromPosition || parsed.position != o.position:
		return o, fmt.Errorf("%q and %q are not a binlog file and an offset", o.position.File, cmp.Or(f.Position, f.Pos))
	case f.isInSnapshot():
		return o, failure.Stopf("Debezium stored this offset during a snapshot, so existing rows may not have been delivered").
			WithFix("let it finish, or run `connect checkpoint set CONFIG %v` and then `connect snapshot CONFIG TABLE...`", o.position)
	}
	return o, nil
}

func parseForeign(file []byte) (foreignOffset, error) {
	var offsets []foreignOffset
	isCanal := false
	for _, object := range flatObject.FindAll(file, -1) {
		var fields foreignFields
		err := json.Unmarshal(object, &fields)
		if fields.JournalName == "" && fields.File == "" {
			continue
		}
		if err != nil {
			return foreignOffset{}, fmt.Errorf("its position cannot be read: %w", err)
		}
		offset, err := fields.offset()
		if err != nil {
			return offset, err
		}
		offsets, isCanal = append(offsets, offset), fields.JournalName != ""
	}
	offsets = slices.Compact(offsets)
	switch {
	case len(offsets) == 0 && bytes.Contains(file, []byte(`"clientDatas"`)) && json.Valid(file):
		return foreignOffset{}, errors.New("this meta.dat has no cursor, because no client has acknowledged anything; use start_from")
	case len(offsets) == 0:
		return foreignOffset{}, errors.New("it is neither canal's meta.dat nor a Debezium offset with `file` and `pos`")
	case isCanal && !json.Valid(file):
		return foreignOffset{}, errors.New("this meta.dat is not whole; copy it again once canal has stopped")
	case !isCanal && len(offsets) > 1:
		return foreignOffset{}, fmt.Errorf("it holds %d offsets; keep only the newest one of this connector", len(offsets))
	}
	// Of canal's clients, the one that is furthest behind loses nothing.
	return slices.MinFunc(offsets, func(a, b foreignOffset) int { return a.position.Compare(b.position) }), nil
}

func (s *source) ImportCheckpoint(ctx context.Context, file []byte, dryRun bool) (checkpoint.Move, error) {
	offset, err := parseForeign(file)
	if err != nil {
		return checkpoint.Move{}, err
	}
	session, err := s.openSession(ctx)
	if err != nil {
		return checkpoint.Move{}, err
	}
	defer session.close()
	if offset.gtids != "" && session.host.Variables.HasGTID() {
		return s.SetCheckpoint(ctx, offset.gtids, dryRun)
	}
	if err := session.checkOwns(offset); err != nil {
		return checkpoint.Move{}, err
	}
	return s.SetCheckpoint(ctx, offset.position.String(), dryRun)
}

// checkOwns looks for signs that an offset is another server's, which here
// could lie after changes that were never delivered.
func (s *session) checkOwns(offset foreignOffset) error {
	before, err := s.findPosition(offset.position)
	if err != nil {
		return err
	}
	var sign string
	switch id := s.host.Variables["server_id"]; {
	case offset.serverID > 0 && id != "" && id != strconv.FormatInt(offset.serverID, 10):
		sign = fmt.Sprintf("it names the server id %d, and this server's is %s", offset.serverID, id)
	case offset.time > 0 && int64(before.time) > offset.time+rewindMargin:
		sign = fmt.Sprintf("it is from %s, and here a change from %s comes before it", timeText(offset.time), timeText(int64(before.time)))
	default:
		return nil
	}
	return failure.Stopf("the position %v seems to be another server's: %s", offset.position, sign).
		WithFix("go by time with `connect checkpoint set CONFIG %s`, which repeats a few minutes; or, if this is the very server that was read, "+
			"such as a replica, run `connect checkpoint set CONFIG %v`", rewindTime(offset.time), offset.position)
}

//nolint:misspell // canal's own spelling
const canalMeta = `{"clientDatas":[{"clientIdentity":{"clientId":1001,"destination":"example","filter":""},` +
	`"cursor":{"identity":{"slaveId":-1,"sourceAddress":{"address":%s,"port":%s}},` +
	`"postion":{"gtid":%q,"included":false,"journalName":%s,"position":%d,"timestamp":%d}}}],"destination":"example"}`

func (s *source) ExportCheckpoint(ctx context.Context, product string) ([]byte, error) {
	if product != "canal" {
		return nil, fmt.Errorf("the checkpoint of %s can be shown as canal's, not as %q", inputName, product)
	}
	p, where, err := s.viewCheckpoint(ctx)
	const runOn = "run the pipeline until that is over, and stop it again"
	switch {
	case err != nil:
		return nil, err
	case p == nil:
		return nil, fmt.Errorf("nothing is stored in %s", where)
	case s.conf.server == nil:
		return nil, errors.New("canal's cursor names a server, so the input needs a dsn")
	case p.shared.seeking:
		return nil, failure.Stopf("the checkpoint holds GTIDs and has yet to find its offset").WithFix(runOn)
	case len(p.prepared) > 0:
		return nil, failure.Stopf("canal would skip the rows of XA transactions that are prepared and not yet decided").WithFix(runOn)
	case p.shared.snapshots.isActive():
		return nil, failure.Stopf("a snapshot is under way, which canal cannot finish").WithFix(runOn)
	}
	host, port, err := net.SplitHostPort(s.conf.server.Address)
	if err != nil {
		return nil, errors.New("canal's cursor names a host and a port, so dsn needs tcp(HOST:PORT)")
	}
	var gtids string
	if p.gtids != nil {
		gtids = p.gtids.String()
	}
	hostJSON, _ := json.Marshal(host)
	fileJSON, _ := json.Marshal(p.position.File)
	return fmt.Appendf(nil, canalMeta, hostJSON, port, gtids, fileJSON, p.position.Offset, 1000*p.lastTime()), nil
}
