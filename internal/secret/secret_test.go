package secret

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSecretsAreMaskedByWhereTheyStand(t *testing.T) {
	for text, want := range map[string]string{
		`Post "http://u:p@ss@host/a?db=x&p=pw&token=t": refused`: `Post "http://u:xxxxx@host/a?db=x&p=xxxxx&token=xxxxx": refused`,
		"redis://:pw@host:6379":                                  "redis://:xxxxx@host:6379",
		"bad DSN cdc:p/w@tcp(db:3306)":                           "bad DSN cdc:xxxxx@tcp(db:3306)",
	} {
		require.Equal(t, want, Redact(text))
	}
}

func TestOtherTextIsLeftAlone(t *testing.T) {
	Learn("password", "reader")
	Learn("url", "http://host:80/${! @table }")
	for _, text := range []string{
		"GRANT SELECT ON *.* TO 'reader'@'%';",
		"http://host:80/a failed for ops@example.com",
		"http://host:80/${!@table}",
		"password: field is required",
	} {
		require.Equal(t, text, Redact(text))
	}
	const config = "url: http://host:80/${! @table }\ntoken_url: http://host/token\nkey: a\n"
	require.Equal(t, config, RedactDocument(config))
}

func TestDocumentsAreMaskedByFieldName(t *testing.T) {
	require.JSONEq(t, `{"password":"xxxxx","headers":{"Authorization":"xxxxx"},"client_secret":"xxxxx","user":"u"}`,
		RedactDocument(`{"password":"a\"b","headers":{"Authorization":"Bearer c"},"client_secret":1234,"user":"u"}`))
	require.Equal(t, "sasl:\n  - password: xxxxx\n    user: u\n", RedactDocument("sasl:\n  - password: a b\n    user: u\n"))
}

func TestAnyPasswordOfAConfigIsMaskedInAURLError(t *testing.T) {
	const alphabet = `ab9 /#?%@:"\<&é`
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune(alphabet)
	for range 300 {
		password := "Qz"
		for range random.IntN(4) {
			password += string(letters[random.IntN(len(letters))]) + "Qz"
		}
		address := "http://user:" + password + "@host/path"
		LearnConfig("", map[string]any{"outputs": []any{map[string]any{"url": address}}})
		_, err := url.Parse(address)
		require.NotContains(t, Redact(fmt.Sprintf("%s and %q: %v", address, address, err)), "Qz")
	}
}
