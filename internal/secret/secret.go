// Package secret masks passwords and tokens in what the binary prints. Sluice's
// components keep them out of their errors, but Benthos's own components, its
// config parser and remote servers repeat what they were given.
package secret

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/mapping"
)

// Mask stands for a secret.
const Mask = "xxxxx"

const (
	secretName  = `[\w.-]*(?:password|passwd|_pass|_pwd|secret|token|authorization|cookie|(?:api|access|secret)[_-]?key)`
	secretParam = `[?&](?:` + secretName + `|p|sig|signature)=`
	// A shorter secret, or a plain word, would be masked inside other text too,
	// which both garbles that text and gives the secret away.
	shortestLiteral = 6
)

var (
	isSecretName = regexp.MustCompile(`(?i)^` + secretName + `$`).MatchString
	isPlainWord  = regexp.MustCompile(`^[a-z]{0,11}$`).MatchString

	// A message's words end a password; in a config only a quote or the line does.
	loginInText     = regexp.MustCompile(`(\w://[^\s:/@"]*:)[^\s"]+@`)
	loginInDocument = regexp.MustCompile(`(\w://[^\s:/@"]*:)[^\n"']+@`)

	login      = regexp.MustCompile(`(?s)^(?:\w+://)?([^:@/\s]*:)(.+)@`)
	queryValue = regexp.MustCompile(`(?i)(` + secretParam + `)([^&\s"'\\]+)`)
	yamlField  = regexp.MustCompile(`(?im)^([ \t-]*` + secretName + `:[ \t]+)(\S.*)$`)
	jsonField  = regexp.MustCompile(`(?i)("` + secretName + `":\s*)(?:"(?:[^"\\]|\\.)+"|\d+)`)
)

// shapes are where a secret stands, whatever its value.
var shapes = []struct {
	*regexp.Regexp
	with string
}{
	{regexp.MustCompile(`(\w:)[^\s"]+(@(?:tcp|unix)\()`), "${1}" + Mask + "${2}"},
	{queryValue, "${1}" + Mask},
	// net/url cuts a password at # or /, and then quotes the piece as a port.
	{regexp.MustCompile(`(parse \\?"\w+://[^\s:/@"]*:).*?(\\?": invalid port \\?":).*?(\\?" after host)`), "${1}" + Mask + "${2}" + Mask + "${3}"},
	{regexp.MustCompile(`(parse \\?"\w+://[^\s:/@"]*:).*?(\\?": )(invalid URL escape|invalid character|net/url: invalid userinfo)(?: \\?".{1,6}?\\?")?`), "${1}" + Mask + "${2}${3}"},
	{regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----`), Mask},
}

var known = struct {
	sync.Mutex
	masks    map[string]string
	replacer *strings.Replacer // nil when out of date
}{masks: map[string]string{}}

func remember(text, mask string) {
	quoted := strconv.Quote(text)
	asJSON, _ := json.Marshal(text)
	known.Lock()
	defer known.Unlock()
	for _, form := range []string{text, quoted[1 : len(quoted)-1], string(asJSON[1 : len(asJSON)-1]), url.QueryEscape(text)} {
		if known.masks[form] == "" {
			known.masks[form], known.replacer = mask, nil
		}
	}
}

func rememberLiteral(value string) {
	// YAML takes a leading sign for syntax, and quotes the rest in its error.
	for _, form := range []string{value, strings.TrimLeft(value, "*&!"), value[strings.LastIndex(value, " ")+1:]} {
		if len(form) >= shortestLiteral && !isPlainWord(form) {
			remember(form, Mask)
		}
	}
}

// Learn notes the secrets in a setting or variable: all of it if its name says
// so, and otherwise what a URL or a DSN holds.
func Learn(name, value string) {
	value = strings.TrimSpace(value)
	if isSecretName(name) {
		rememberLiteral(value)
		return
	}
	if lower := strings.ToLower(name); !strings.Contains(value, "://") && !strings.Contains(lower, "dsn") && !strings.Contains(lower, "url") {
		return
	}
	if parts := login.FindStringSubmatch(value); parts != nil && !strings.HasPrefix(parts[2], "//") && !strings.Contains(parts[2], "${") {
		remember(parts[1]+parts[2]+"@", parts[1]+Mask+"@")
		rememberLiteral(parts[2])
		if decoded, err := url.PathUnescape(parts[2]); err == nil {
			rememberLiteral(decoded)
		}
	}
	for _, parts := range queryValue.FindAllStringSubmatch(value, -1) {
		rememberLiteral(parts[2])
	}
}

// LearnConfig notes the secrets in a decoded config.
func LearnConfig(name string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			LearnConfig(name, child)
		}
	case []any:
		for _, child := range value {
			LearnConfig(name, child)
		}
	case string, int:
		Learn(name, fmt.Sprint(value))
	}
}

// LearnYAML notes the secrets in a file that may not parse.
func LearnYAML(text string) {
	for _, parts := range yamlField.FindAllStringSubmatch(text, -1) {
		if !strings.Contains(parts[2], "${") {
			rememberLiteral(strings.Trim(parts[2], "\"' \r"))
		}
	}
}

func replacer() *strings.Replacer {
	known.Lock()
	defer known.Unlock()
	if known.replacer == nil {
		var pairs []string
		longestFirst := func(a, b string) int { return cmp.Compare(len(b), len(a)) }
		for _, text := range slices.SortedFunc(maps.Keys(known.masks), longestFirst) {
			pairs = append(pairs, text, known.masks[text])
		}
		known.replacer = strings.NewReplacer(pairs...)
	}
	return known.replacer
}

// Redact masks the secrets in a message.
func Redact(text string) string {
	text = replacer().Replace(text)
	for _, shape := range shapes {
		text = shape.ReplaceAllString(text, shape.with)
	}
	return maskLogins(loginInText, text)
}

// maskLogins spares http://host:80/${! @table }, which only looks like one.
func maskLogins(login *regexp.Regexp, text string) string {
	return login.ReplaceAllStringFunc(text, func(found string) string {
		if _, interpolated := mapping.Prefix(found); interpolated {
			return found
		}
		return login.ReplaceAllString(found, "${1}"+Mask+"@")
	})
}

// RedactDocument also masks the fields of a YAML or JSON config by their names.
func RedactDocument(text string) string {
	text = jsonField.ReplaceAllString(text, `${1}"`+Mask+`"`)
	return Redact(maskLogins(loginInDocument, yamlField.ReplaceAllString(text, "${1}"+Mask)))
}
