package mysqlbinlog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/mysql/binlog"
)

const debeziumOffset = `{"ts_sec":1718000014,"file":"binlog.000003","pos":1540,"row":1,"server_id":7,"event":2}`

//nolint:misspell // canal's own spelling
func metaDat(offsets ...int) string {
	var clients []string
	for _, offset := range offsets {
		clients = append(clients, fmt.Sprintf(`{"clientIdentity":{"clientId":1001,"destination":"example","filter":"a{1}\\..*"},`+
			`"cursor":{"identity":{"slaveId":-1,"sourceAddress":{"address":"db","port":3306}},"postion":{"gtid":"0-1-9","included":false,`+
			`"journalName":"binlog.000003","position":%d,"serverId":7,"timestamp":1718000014000}}}`, offset))
	}
	return `{"clientDatas":[` + strings.Join(clients, ",") + `],"destination":"example"}`
}

var foreignFiles = map[string]string{
	"meta.dat":            metaDat(1540),
	"two canal clients":   metaDat(9000, 1540),
	"an offset alone":     debeziumOffset + "\r\n",
	"an offset, indented": strings.ReplaceAll(debeziumOffset, ",", ",\r\n  "),
	"with its key":        `["shop",{"server":"db"}]` + "\t" + debeziumOffset,
	"Kafka Connect's API": `{"offsets":[{"partition":{"server":"db"},"offset":` + debeziumOffset + `}]}`,
	"offsets.dat":         "\xac\xed\x00\x05sr\x00" + `["shop",{"server":"db"}]` + "uq\x00~\x00{" + debeziumOffset + "x",
	"quoted numbers":      `{"ts_sec":"1718000014","file":"binlog.000003","pos":"1540","server_id":"7"}`,
	"after a snapshot":    strings.Replace(debeziumOffset, `"row":1`, `"snapshot":"INITIAL","snapshot_completed":true`, 1),
}

func TestForeignOffsetsInEveryForm(t *testing.T) {
	want := foreignOffset{position: binlog.Position{File: "binlog.000003", Offset: 1540}, serverID: 7, time: 1718000014}
	for name, file := range foreignFiles {
		got, err := parseForeign([]byte(file))
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
	}
}

func TestForeignOffsetsThatCouldLoseChangesAreRefused(t *testing.T) {
	for file, cause := range map[string]string{
		"":                                  "neither",
		metaDat():                           "no cursor",
		metaDat(9000, 1540)[:400]:           "not whole",
		`{"file":"binlog.000003"}`:          "not a binlog file and an offset",
		`{"file":"binlog.000003","pos":-4}`: "not a binlog file and an offset",
		`{"file":"binlog.000003","pos":4,"gtids":"latest"}`:                                 "not a GTID set",
		`{"file":"binlog.000003","pos":4,"snapshot":true}`:                                  "during a snapshot",
		debeziumOffset + "\n" + `{"file":"binlog.000009","pos":4}`:                          "holds 2 offsets",
		`{"file":"b.1","pos":4,"incremental_snapshot_collections":"[{\"id\":\"shop.a\"}]"}`: "during a snapshot",
	} {
		_, err := parseForeign([]byte(file))
		require.ErrorContains(t, err, cause, file)
	}
}

func FuzzParseForeign(f *testing.F) {
	for _, file := range foreignFiles {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if offset, err := parseForeign(file); err == nil {
			start, err := parseStart(offset.position.String(), true)
			require.NoError(t, err)
			require.Equal(t, offset.position, start.position)
		}
	})
}
