package plugin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (c numbers) Body(i int) []byte { return fmt.Appendf(nil, `{"n":%d}`, c.first+i) }

func TestArchivedLinesAreTheSameHoweverTheyAreJoined(t *testing.T) {
	const total, archive = 3000, "{archive: {format: lines}}"
	const withKey = `{mapping: 'root = if content().string().split("\n").0.parse_json().n % 10 == @key.number() { content() } else { throw("not the first key") }'}`
	for _, processors := range []string{
		"output: {sink: {}, processors: [" + archive + ", " + withKey + "]}",
		"pipeline: {processors: [" + archive + "]}\noutput: {sink: {}}",
		"pipeline: {processors: [{mapping: root = this}]}\noutput: {sink: {}, processors: [" + archive + "]}",
	} {
		writes := 0
		r := &rig{total: total, write: func(string) error {
			writes++
			if writes%7 == 0 {
				return fmt.Errorf("write %d fails", writes)
			}
			return nil
		}}
		r.run(t, "input: {numbers: {}}\n"+processors)
		require.NoError(t, r.stop)
		require.Equal(t, sequence(total), strings.Split(strings.Join(r.written, "\n"), "\n"), processors)
		require.EqualValues(t, total, r.delivered.Load())
	}
}
