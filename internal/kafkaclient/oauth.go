package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
)

const (
	fieldOAuth        = "oauth"
	fieldToken        = "token"
	fieldTokenFile    = "token_file"
	fieldTokenURL     = "token_url"
	fieldClientSecret = "client_secret"
	fieldScopes       = "scopes"
	fieldParams       = "params"
	fieldExtensions   = "extensions"

	maxTokenBytes = 64 << 10
)

// Brokers refuse anything else, without saying why.
var (
	isToken          = regexp.MustCompile(`^[!-~]+$`).MatchString
	isExtensionName  = regexp.MustCompile(`^[A-Za-z]+$`).MatchString
	isExtensionValue = regexp.MustCompile(`^[!-~ \t\r\n]+$`).MatchString
)

func oauthField() *service.ConfigField {
	return service.NewObjectField(fieldOAuth,
		fields.NewText(fieldToken, "A token that does not change.").Secret(),
		fields.NewText(fieldTokenFile, "A file that holds only the token. It is read again for each login."),
		fields.NewText(fieldTokenURL, "Where to get tokens, by the client-credentials flow."),
		fields.NewText(fieldClientID, "The client's ID at `token_url`."),
		fields.NewText(fieldClientSecret, "Its secret.").Secret(),
		fields.NewTexts(fieldScopes, "The scopes to ask for."),
		service.NewStringMapField(fieldParams).Description("More parameters of the token request, such as `audience`.").Default(map[string]any{}),
		fields.NewText(fieldRootCAsFile, "A PEM file with the CAs to trust at `token_url`, in place of the system's."),
		service.NewStringMapField(fieldExtensions).Description("SASL extensions to send to the brokers, such as `logicalCluster`.").Default(map[string]any{}),
	).Description("For OAUTHBEARER. Give one of `token`, `token_file` and `token_url`.")
}

type oauthSettings struct {
	token, tokenFile string
	provider         *provider
	extensions       map[string]string
}

func readOAuth(f fields.Reader) oauthSettings {
	return oauthSettings{
		token: f.String(fieldToken), tokenFile: f.String(fieldTokenFile), provider: readProvider(f),
		extensions: fields.Get(f, fieldExtensions, (*service.ParsedConfig).FieldStringMap),
	}
}

func (s oauthSettings) isGiven() bool {
	return s.token != "" || s.tokenFile != "" || s.provider != nil || len(s.extensions) > 0
}

func (s oauthSettings) login(f fields.Reader) *login {
	for name, value := range s.extensions {
		if !isExtensionName(name) || name == "auth" || !isExtensionValue(value) {
			f.Check(fieldExtensions, fmt.Errorf("%q cannot be sent: a name has only letters and is not auth, and a value is ASCII and not empty", name))
		}
	}
	l := &login{class: failure.Retry}
	var fetch func(context.Context) (string, error)
	switch {
	case s.token != "" && s.tokenFile == "" && s.provider == nil:
		_, err := cleanToken(s.token)
		f.Check(fieldToken, err)
		fetch = func(context.Context) (string, error) { return cleanToken(s.token) }
		l.class, l.fix = failure.Stop, "give a valid sasl.oauth.token, or use token_file or token_url for one that expires"
	case s.token == "" && s.tokenFile != "" && s.provider == nil:
		fetch = func(context.Context) (string, error) { return readTokenFile(s.tokenFile) }
		l.fix = "put a token that the brokers accept in " + s.tokenFile
	case s.token == "" && s.tokenFile == "" && s.provider != nil:
		l.hide(s.provider.config.ClientSecret)
		fetch = func(ctx context.Context) (string, error) { return s.provider.token(ctx, l.mask) }
		l.forget, l.fix = s.provider.forget, "match the scopes, params and extensions in sasl.oauth to the issuer and audience that the brokers expect"
	default:
		f.Check(fieldToken, fmt.Errorf("%s needs exactly one of %s, %s and %s", mechanismOAuth, fieldToken, fieldTokenFile, fieldTokenURL))
	}
	l.Mechanism = oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, err := fetch(ctx)
		l.hide(token)
		return oauth.Auth{Token: token, Extensions: s.extensions}, err
	})
	return l
}

func cleanToken(text string) (string, error) {
	switch token := strings.TrimSpace(text); {
	case token == "":
		return "", errors.New("the token is empty")
	case len(text) > maxTokenBytes:
		return "", fmt.Errorf("the token is longer than %d bytes", maxTokenBytes)
	case !isToken(token) || strings.ContainsAny(token[:1], `{"'`):
		return "", errors.New("a token is one word of ASCII, with no Bearer, quotes or JSON around it")
	default:
		return token, nil
	}
}

// readTokenFile fails as a retry, since another program may be about to write the file.
func readTokenFile(path string) (string, error) {
	text, err := readText(path, maxTokenBytes+1)
	if err == nil {
		text, err = cleanToken(text)
	}
	if err != nil {
		return "", failure.Retryf("reading sasl.oauth.%s: %v", fieldTokenFile, err).WithFix("put the token, and nothing else, in %s", path)
	}
	return text, nil
}

func readText(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit))
	return string(text), err
}
