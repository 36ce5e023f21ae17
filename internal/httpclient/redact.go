package httpclient

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	// shortestSecret keeps a setting such as v=1 from blotting out every digit.
	shortestSecret = 4
	// shortestPathSecret tells a key in a webhook's path from a word such as "write".
	shortestPathSecret = 16
	longestQuote       = 600
)

func urlSecrets(address *url.URL) (secrets []string) {
	for pair := range strings.SplitSeq(address.RawQuery, "&") {
		raw := pair[strings.IndexByte(pair, '=')+1:]
		value, _ := url.QueryUnescape(raw)
		secrets = append(secrets, raw, value)
	}
	for segment := range strings.SplitSeq(address.Path+"/"+address.EscapedPath(), "/") {
		if len(segment) >= shortestPathSecret {
			secrets = append(secrets, segment)
		}
	}
	return secrets
}

func newRedactor(secrets []string) *strings.Replacer {
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			pairs = append(pairs, secret, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}

// Quote makes the other side's words fit for a log: on one line, short, and
// without the secrets that it may have echoed.
func (c *Client) Quote(text string) string {
	text = c.redactor.Replace(text[:min(len(text), 64<<10)])
	if len(text) > longestQuote {
		// Servers quote the data first and give the reason last.
		text = text[:longestQuote/2] + " ... " + text[len(text)-longestQuote/2:]
	}
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, "?"), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r)
	}), " ")
}
