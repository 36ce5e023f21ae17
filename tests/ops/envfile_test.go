package ops_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

func TestEnvFilesAreReadAsDotenv(t *testing.T) {
	t.Parallel()
	const file = `# the shop
TABLES=shop.orders, shop.items
FROM=2027-01-02 23:00:00 # last night
export X=1

  SPACED = a
HASH=a#b
SINGLE='a#b $HOME ${X} \n'
DOUBLE="a\"b\n\$c $d"
BARE=pa$$word$HOME\$x$
JOINED=${X}-${OUTER}-${UNSET:-z}
EMPTY= # optional
TAB=a	# aligned
LINES="one
# two"
OUTER=from the file`
	want := map[string]string{
		"TABLES": "shop.orders, shop.items", "FROM": "2027-01-02 23:00:00", "X": "1", "SPACED": "a", "HASH": "a#b", "SINGLE": `a#b $HOME ${X} \n`,
		"DOUBLE": "a\"b\n$c $d", "BARE": `pa$$word$HOME\$x$`, "JOINED": "1-outer-z", "EMPTY": "", "TAB": "a", "LINES": "one\n# two", "OUTER": "from the file",
	}
	var mapping []string
	for name := range want {
		mapping = append(mapping, `"`+name+`": env("`+name+`")`)
	}
	p := testbinary.New(t, "input: {generate: {count: ${X}, mapping: 'root = {%s}'}}\noutput: {stdout: {}}", strings.Join(mapping, ", "))
	p.Env = []string{"OUTER=outer"}
	for _, saved := range []string{file, "\uFEFF" + strings.ReplaceAll(file, "\n", "\r\n")} {
		p.WriteFile("shop.env", saved)
		var got map[string]string
		require.NoError(t, json.Unmarshal([]byte(p.Command("run", "-e", "shop.env", testbinary.ConfigFile).Succeeds().Stdout()), &got))
		require.Equal(t, want, got)
	}
	for _, command := range []string{"lint -e shop.env", "echo --env-file=*.env", "doctor -e shop.env", "-e shop.env doctor"} {
		p.Command(append(strings.Fields(command), testbinary.ConfigFile)...).Succeeds()
	}
}

func TestABadEnvFileIsNamedWithItsLineAndNoValue(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "%s", oneMessage)
	for _, line := range []string{`A="Qz7`, "A='Qz7\nB=Qz7", "Qz7", "A Qz7=1", "=Qz7", `A="a"Qz7`, "A=${Qz7}", "A=Qz7${", "A!=Qz7", "A=Qz7\xff"} {
		p.WriteFile("bad.env", "FIRST=\"one\ntwo\"\n"+line)
		requireNoSecret(t, line, p.Command("lint", "-e", "bad.env", testbinary.ConfigFile).FailsWith("bad.env: line 3", "fix: ").Log())
	}
}
