package timetext

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestSpellingsOfOneTime(t *testing.T) {
	want := time.Date(2026, 1, 2, 15, 4, 0, 0, time.UTC)
	for text, assumed := range map[string]bool{
		"2026-01-02T15:04:00Z": false, "2026-01-02t23:04:00.000+08:00": false, "2026-01-02 23:04:00 +0800": false,
		"2026-01-02 15:04:00 UTC": false, "1767366240": false, " 1767366240000 ": false,
		"2026-01-02 15:04:00": true, "2026/1/2 15:04": true,
	} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		require.True(t, want.Equal(got.Time), "%s gave %v", text, got)
		require.Equal(t, assumed, got.AssumedUTC, text)
	}
}

func TestAmbiguousTimesAreRefused(t *testing.T) {
	for _, text := range []string{"01/02/2026", "20260102", "2026-01-02 15:04:05 CST", "2026-02-30", "yesterday", ""} {
		_, err := Parse(text)
		require.Error(t, err, text)
	}
}
