package canalserver

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type sample struct {
	Name, Hex string
	Fields    struct {
		Entries [][]byte
	}
	frame []byte
}

// samples are frames that canal's own classes wrote.
func samples(tb testing.TB) map[string]sample {
	text, err := os.ReadFile("testdata/packets.jsonl")
	require.NoError(tb, err)
	all := map[string]sample{}
	for line := range bytes.Lines(text) {
		var s sample
		require.NoError(tb, json.Unmarshal(line, &s))
		s.frame, err = hex.DecodeString(s.Hex)
		require.NoError(tb, err)
		all[s.Name] = s
	}
	return all
}

func readFrame(frame []byte, want uint64) ([]byte, error) {
	return (&packetReader{from: bytes.NewReader(frame), limit: 1 << 16}).read(want)
}

func TestRequestsAreCanalsOwnBytes(t *testing.T) {
	all, id := samples(t), identity{"example", "1001"}
	for name, frame := range map[string][]byte{
		"auth":         authFrame("canal", "canal", []byte{1, 2, 3, 4, 5, 6, 7, 8}),
		"subscribe":    id.subscribeFrame(`shop\..*`),
		"rollback_all": id.rollbackFrame(),
		"get_wait_1s":  id.appendGet(nil, 1000, time.Second),
		"get_no_wait":  id.appendGet(nil, 1000, 0),
		"ack":          id.appendAck(nil, 1),
	} {
		require.Equal(t, all[name].Hex, hex.EncodeToString(frame), name)
	}
}

func TestAnswersOfCanal(t *testing.T) {
	all := samples(t)
	body, err := readFrame(all["handshake"].frame, packetHandshake)
	require.NoError(t, err)
	seeds, err := parseSeeds(body)
	require.NoError(t, err)
	require.Equal(t, []byte{1, 2, 3, 4, 5, 6, 7, 8}, seeds)

	_, err = readFrame(all["ok"].frame, packetAck)
	require.NoError(t, err)
	_, err = readFrame(all["ok"].frame, packetMessages)
	require.ErrorContains(t, err, "type 3 in place of type 7")
	_, err = readFrame(all["auth_refused"].frame, packetMessages)
	require.Equal(t, &refusal{"auth failed for user:canal"}, err)

	for name, want := range map[string]int64{"empty_batch": noBatch, "batch": 1} {
		body, err = readFrame(all[name].frame, packetMessages)
		require.NoError(t, err)
		id, entries, err := parseBatch(body, nil)
		require.NoError(t, err)
		require.Equal(t, want, id)
		require.Equal(t, all[name].Fields.Entries, entries)
	}
}

func TestOversizedPacketIsRefusedUnread(t *testing.T) {
	r := packetReader{from: bytes.NewReader([]byte("HTTP/1.1 400")), limit: 1 << 20}
	_, err := r.read(packetHandshake)
	require.ErrorIs(t, err, errTooLarge)
	require.Nil(t, r.buffer)
}

func FuzzPacket(f *testing.F) {
	for _, s := range samples(f) {
		f.Add(s.frame)
	}
	s := testSettings(f, "")
	f.Fuzz(func(t *testing.T, frame []byte) {
		if body, err := readFrame(frame, packetHandshake); err == nil {
			_, _ = parseSeeds(body)
		}
		body, err := readFrame(frame, packetMessages)
		if err != nil {
			return
		}
		if _, entries, err := parseBatch(body, nil); err == nil {
			requireWellFormed(t, s, entries...)
		}
	})
}
