package inputdts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// position is a point in the stream, up to which everything is done with.
type position struct {
	// seconds finds the point again in any DStore: no later record has to be
	// looked for before the first record of that second. It is 0 until known.
	seconds int64
	// offset is that of the last record done with. It means something only in the
	// DStore with this cluster id, which is empty when unknown.
	offset  int64
	cluster string
	// lastLogged is what seconds was before heartbeats moved it, or 0 if none has
	// since the last record from the source's own log.
	lastLogged int64
	// inTransaction holds seconds back, so that a search by time finds the BEGIN.
	inTransaction bool
	// landmark is kept up only for an output that keeps the position.
	landmark landmark
}

// pass moves over a record. Times can fall, but floor, the time of the DStore's
// first record, is early enough for any of its records.
func (p *position) pass(offset int64, mark record.Mark, floor int64) {
	p.offset = offset
	if mark.Seconds == 0 {
		return
	}
	if mark.IsLogged {
		p.lastLogged = 0
	} else if p.lastLogged == 0 {
		p.lastLogged = p.seconds
	}
	if seconds := max(mark.Seconds, floor); !p.inTransaction || mark.Begins || mark.Ends || seconds < p.seconds {
		p.seconds = seconds
	}
	p.inTransaction = mark.Begins || p.inTransaction && !mark.Ends
}

// safeSeconds is where to look in another DStore. That has its heartbeats
// elsewhere, so only the source's own records are sure to come before what is
// not yet delivered.
func (p position) safeSeconds() int64 {
	if p.lastLogged == 0 {
		return p.seconds
	}
	return min(p.seconds, p.lastLogged)
}

func (p position) String() string {
	if p.cluster == "" {
		return timeText(p.seconds)
	}
	return fmt.Sprintf("%s, after offset %d of DStore %s", timeText(p.seconds), p.offset, p.cluster)
}

func timeText(seconds int64) string {
	return fmt.Sprintf("%d (%s)", seconds, time.Unix(seconds, 0).UTC().Format(time.RFC3339))
}

var (
	errForeign     = errors.New("it is not the checkpoint")
	errLaterFormat = errors.New("it is from a later release than this one")
)

// document is the SDK's checkpoint. The SDK ignores our addition, and drops it
// when it writes.
type document struct {
	GroupID string             `json:"groupID"`
	Streams []streamCheckpoint `json:"streamCheckpoint"`
	Sluice  *addition          `json:"sluice,omitempty"`
}

type streamCheckpoint struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Timestamp int64  `json:"timestamp"`
	Info      string `json:"info"`
}

type addition struct {
	Version       int    `json:"version"`
	Input         string `json:"input"`
	Cluster       string `json:"cluster_id"`
	LastLogged    int64  `json:"last_logged"`
	InTransaction bool   `json:"in_transaction"`
	// CRC32 covers the position, since a changed digit would still be valid JSON.
	CRC32 uint32 `json:"crc32"`
}

func (p position) checksum() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %d %s %d %t", p.seconds, p.offset, p.cluster, p.lastLogged, p.inTransaction))
}

func (p position) addition() *addition {
	return &addition{
		Version: checkpoint.FormatVersion, Input: inputName,
		Cluster: p.cluster, LastLogged: p.lastLogged, InTransaction: p.inTransaction, CRC32: p.checksum(),
	}
}

// encodeDocument gives just what the SDK writes if added is nil.
func (s *settings) encodeDocument(p position, added *addition) []byte {
	streams := []streamCheckpoint{{Topic: s.topic, Offset: p.offset, Timestamp: p.seconds}}
	data, _ := json.Marshal(document{GroupID: s.sid, Streams: streams, Sluice: added}) // these types cannot fail
	return data
}

// decodeDocument reads what a store holds.
func (s *settings) decodeDocument(data []byte, where backend) (*position, error) {
	p, err := s.parseDocuments(data)
	if err == nil {
		return p, nil
	}
	refusal := failure.Stopf("the checkpoint in %s cannot be used: %w", where, err)
	switch {
	case errors.Is(err, errForeign):
		return nil, refusal.WithFix("give this input its own checkpoint.path and checkpoint.key, or overwrite it with `connect checkpoint set CONFIG TIME`")
	case errors.Is(err, errLaterFormat):
		return nil, refusal.WithFix("run that release, or a newer one")
	}
	return nil, damaged(where, err)
}

// parseDocuments finds this group's position. The SDK's file has a document for each group.
func (s *settings) parseDocuments(data []byte) (*position, error) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
	for more := true; more; more = decoder.More() {
		var d document
		if err := decoder.Decode(&d); err != nil {
			return nil, fmt.Errorf("it is not the SDK's JSON: %w", err)
		}
		for _, stream := range d.Streams {
			if d.GroupID == s.sid && stream.Topic == s.topic && stream.Partition == 0 {
				return stream.position(d.Sluice)
			}
		}
	}
	return nil, fmt.Errorf("%w of group %s on topic %s", errForeign, s.sid, s.topic)
}

func (c streamCheckpoint) position(added *addition) (*position, error) {
	p := &position{seconds: record.Seconds(c.Timestamp), offset: c.Offset}
	if p.seconds == 0 {
		return nil, errors.New("it has no timestamp")
	}
	if added == nil {
		return p, nil
	}
	if added.Version > checkpoint.FormatVersion {
		return nil, fmt.Errorf("%w (format %d)", errLaterFormat, added.Version)
	}
	p.cluster, p.lastLogged, p.inTransaction = added.Cluster, added.LastLogged, added.InTransaction
	if p.checksum() != added.CRC32 {
		return nil, errors.New("its checksum does not match")
	}
	return p, nil
}
