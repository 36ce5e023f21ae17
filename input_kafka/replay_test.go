package inputkafka

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzReplayRequest(f *testing.F) {
	f.Add(`{"topic":"orders","partition":0,"offset":500,"count":10}`)
	f.Add(`{"topic":"orders","partition":0,"offset":500}]`)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, body string) {
		asked, err := parseReplayRequest(strings.NewReader(body), 100)
		if err == nil {
			require.True(t, json.Valid([]byte(strings.TrimSpace(strings.TrimPrefix(body, "\ufeff")))))
			require.True(t, asked.Topic != "" && *asked.Partition >= 0 && *asked.Offset >= 0 && asked.Count >= 1 && asked.Count <= 100)
		}
	})
}
