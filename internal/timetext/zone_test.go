package timetext_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/timetext"
)

func TestParseZone(t *testing.T) {
	for text, minutes := range map[string]int{"utc": 0, "Asia/Shanghai": 480, " +08:00": 480, "GMT+8": 480, "-0330": -210} {
		zone, err := timetext.ParseZone(text)
		require.NoError(t, err)
		_, offset := time.Unix(1718000000, 0).In(zone).Zone()
		require.Equal(t, minutes*60, offset, text)
	}
	for _, text := range []string{"", "CST", "Local", "+25:00", "Asia/Nowhere"} {
		_, err := timetext.ParseZone(text)
		require.ErrorContains(t, err, "Asia/Shanghai")
	}
}
