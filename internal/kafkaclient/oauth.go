package kafkaclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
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

// renewAhead is how long before their end credentials are replaced. A broker ends a
// session when they end, and the client logs in again shortly before that.
const renewAhead = time.Minute

// faultsOfSetup are the answers of RFC 6749 that the same request would get again.
var faultsOfSetup = []string{"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type", "invalid_scope"}

// provider gets tokens by the client-credentials flow.
type provider struct {
	config clientcredentials.Config
	// host stands for the URL in errors, since a URL can hold a secret.
	host   string
	client *http.Client

	fetching sync.Mutex
	cached   atomic.Pointer[oauth2.Token]
}

// readProvider returns nil if none of its fields is set.
func readProvider(f fields.Reader) *provider {
	config := clientcredentials.Config{
		TokenURL: f.String(fieldTokenURL), ClientID: f.String(fieldClientID), ClientSecret: f.String(fieldClientSecret),
		Scopes: f.Strings(fieldScopes), EndpointParams: url.Values{},
	}
	for name, value := range fields.Get(f, fieldParams, (*service.ParsedConfig).FieldStringMap) {
		config.EndpointParams.Set(name, value)
	}
	rootsFile := f.String(fieldRootCAsFile)
	if config.TokenURL+config.ClientID+config.ClientSecret+rootsFile == "" && len(config.Scopes)+len(config.EndpointParams) == 0 {
		return nil
	}
	address, err := url.Parse(config.TokenURL)
	if err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		f.Check(fieldTokenURL, errors.New("the client-credentials flow needs a URL such as https://login.example.com/oauth2/token"))
		return nil
	}
	if config.ClientID == "" || config.ClientSecret == "" {
		f.Check(fieldTokenURL, fmt.Errorf("needs both %s and %s", fieldClientID, fieldClientSecret))
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if rootsFile != "" {
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
		text, err := os.ReadFile(rootsFile)
		f.Check(fieldRootCAsFile, err)
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			f.Check(fieldRootCAsFile, errors.New("holds no PEM certificate"))
		}
	}
	return &provider{config: config, host: address.Host, client: &http.Client{
		Transport: transport,
		// A redirect would take the secret to another address.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (p *provider) forget() { p.cached.Store(nil) }

func (p *provider) token(ctx context.Context, mask func(string) string) (string, error) {
	// A connection waits no longer for its token than for its dial.
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, oauth2.HTTPClient, p.client), dialTimeout)
	defer cancel()
	p.fetching.Lock()
	defer p.fetching.Unlock()
	token, err := oauth2.ReuseTokenSourceWithExpiry(p.cached.Load(), p.config.TokenSource(ctx), renewAhead).Token()
	if err != nil {
		return "", p.classify(err, mask)
	}
	p.cached.Store(token)
	return token.AccessToken, nil
}

// classify wraps nothing: the library's errors quote the URL and the whole answer.
func (p *provider) classify(err error, mask func(string) string) error {
	work := "getting a token from " + p.host
	if answer, isAnswer := errors.AsType[*oauth2.RetrieveError](err); isAnswer {
		status := answer.Response.StatusCode
		refusal := failure.Retryf("%s: status %d %.300q", work, status, mask(answer.ErrorCode+" "+answer.ErrorDescription))
		if slices.Contains(faultsOfSetup, answer.ErrorCode) && status < 500 && status != http.StatusTooManyRequests {
			refusal.Class = failure.Stop
		}
		return refusal.WithFix("check the token_url, client_id, client_secret, scopes and params in sasl.oauth")
	}
	if request, isRequest := errors.AsType[*url.Error](err); isRequest {
		err = request.Err
	}
	if _, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err); isUntrusted {
		return failure.Stopf("%s: %v", work, err).WithFix("give its CA in sasl.oauth.%s", fieldRootCAsFile)
	}
	return failure.Retryf("%s: %.300s", work, mask(err.Error())).WithFix("check sasl.oauth.%s, and that its server is up", fieldTokenURL)
}
