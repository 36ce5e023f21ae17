package sqlwriter

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDSNsAsUsersWriteThem(t *testing.T) {
	for dsn, want := range map[string]string{
		"postgres://app:pw@reports/warehouse":                      "PostgreSQL at reports:5432",
		" PostgreSQL://app:p%40w@reports:6432/w?sslmode=disable\n": "PostgreSQL at reports:6432",
		"jdbc:postgresql://reports/w?user=app":                     "PostgreSQL at reports:5432",
		"mysql://app:p%40%2Fw@reports":                             "MySQL at reports:3306",
		"MariaDB://app@reports:3307/w?tls=true":                    "MySQL at reports:3307",
		"app:p@ss://w@tcp(reports:3307)":                           "MySQL at reports:3307",
	} {
		parsed, err := parseDSN(dsn, nil)
		require.NoError(t, err, dsn)
		require.Equal(t, want, parsed.String())
	}
	parsed, err := parseDSN("mysql://app:p%40%2Fw@reports/w", nil)
	require.NoError(t, err)
	require.Equal(t, "p@/w", parsed.(mysqlTarget).config.Passwd)
	require.Equal(t, "w", parsed.scope())
}

func TestABadDSNIsNotQuoted(t *testing.T) {
	for _, dsn := range []string{"", "Qz7", "oracle://u:Qz7@h/", "postgres://u:Qz7/Qz7@h/db", "postgres://u:12/Qz7@h/db", "mysql://u:Qz7#Qz7@h/", "mysql://u:12?Qz7@h/", "u:Qz7@tcp(h/"} {
		_, err := parseDSN(dsn, nil)
		require.ErrorIs(t, err, errDSN, dsn)
	}
}

// FuzzQuotedTextStaysText reads a literal back as a server does, and requires it to end only at its last byte.
func FuzzQuotedTextStaysText(f *testing.F) {
	for _, text := range []string{"", "it's", `\'; DROP TABLE t; --`, `\\'''\`, "\xbf'"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		quoted := string(appendQuoted(nil, text))
		var read strings.Builder
		i := 1
		for ; quoted[i] != '\'' || i+1 < len(quoted) && quoted[i+1] == '\''; i++ {
			if quoted[i] == '\'' || quoted[i] == '\\' {
				i++
			}
			read.WriteByte(quoted[i])
		}
		require.Equal(t, len(quoted)-1, i)
		require.Equal(t, text, read.String())
	})
}
