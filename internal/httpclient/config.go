package httpclient

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/net/http/httpguts"

	"github.com/sluice/sluice/internal/fields"
)

const (
	fieldURL      = "url"
	fieldHeaders  = "headers"
	fieldUser     = "user"
	fieldPassword = "password"
	fieldToken    = "token"
	fieldTLS      = "tls"
	fieldTimeout  = "timeout"
)

// Fields are the settings that New reads. about describes the url field.
func Fields(about string) []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField(fieldURL).Description(about + " A user and password in it are sent as Basic authentication.").Secret(),
		fields.NewText(fieldUser, "The user for Basic authentication."),
		fields.NewText(fieldPassword, "The user's password.").Secret(),
		fields.NewText(fieldToken, "A token for the `Authorization` header, without `Bearer` or `Token` before it.").Secret(),
		service.NewStringMapField(fieldHeaders).Description("Headers to add to every request.").Default(map[string]any{}).Secret().Advanced(),
		service.NewTLSField(fieldTLS).Description("TLS settings for an `https` URL.").Advanced(),
		fields.NewDuration(fieldTimeout).Description("How long one request may take, with its reply. After that it is sent again.").Default("60s"),
	}
}

// New reads Fields, and opens no connection. Its faults are in f. peer names the other
// side in errors, as in "the handle". tokenScheme goes before the token, or Bearer if it is empty.
func New(f fields.Reader, peer, tokenScheme string) *Client {
	address, err := parseURL(f.String(fieldURL))
	if err != nil {
		f.Check(fieldURL, err)
		return nil
	}
	c := &Client{
		url: address, header: http.Header{"User-Agent": {"sluice"}},
		peer:    fmt.Sprintf("%s at %s://%s", peer, address.Scheme, address.Host),
		timeout: f.DurationAtLeast(fieldTimeout, time.Millisecond),
	}
	c.redactor = newRedactor(slices.Concat(c.readHeaders(f), c.readAuth(f, cmp.Or(tokenScheme, "Bearer")), urlSecrets(address)))
	c.http = newHTTPClient(fields.Get(f, fieldTLS, (*service.ParsedConfig).FieldTLS))
	return c
}

// parseURL never quotes its input, which may hold a password.
func parseURL(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("write it as http://host:port/path or https://host:port/path, with special characters in a password percent-encoded")
	}
	// In user:12/34@host, the start of the password would pass for a port.
	_, rest, _ := strings.Cut(text, "//")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.Contains(rest[end:], "@") {
		return nil, errors.New("it has an @ after a /, ? or #: percent-encode those in a password, and write any other @ as %40")
	}
	return address, nil
}

func (c *Client) readHeaders(f fields.Reader) (secrets []string) {
	for name, value := range fields.Get(f, fieldHeaders, (*service.ParsedConfig).FieldStringMap) {
		value = strings.TrimSpace(value)
		if !httpguts.ValidHeaderFieldName(name) {
			f.Check(fieldHeaders, errors.New("a name holds a space, a colon or another character that HTTP forbids: write each header as Name: value"))
		} else if !httpguts.ValidHeaderFieldValue(value) {
			f.Check(fieldHeaders, fmt.Errorf("the value of %s holds a line break or a control character", name))
		}
		c.header.Set(name, value)
		secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:])
	}
	return secrets
}

func (c *Client) readAuth(f fields.Reader, scheme string) (secrets []string) {
	user, password, token := f.String(fieldUser), f.String(fieldPassword), strings.TrimSpace(f.String(fieldToken))
	if inURL := c.url.User; inURL != nil {
		if user+password != "" {
			f.Check(fieldUser, errors.New("url has a user too: keep one of them"))
		}
		user, c.url.User = inURL.Username(), nil
		password, _ = inURL.Password()
	}
	if user+password+token == "" {
		return nil
	}
	if c.header.Get("Authorization") != "" || token != "" && user+password != "" {
		f.Check(fieldToken, errors.New("give only one of token, user and password, or an Authorization header"))
	}
	if !httpguts.ValidHeaderFieldValue(token) {
		f.Check(fieldToken, errors.New("it holds a line break or a control character"))
	}
	if token == "" {
		scheme, token = "Basic", base64.StdEncoding.EncodeToString([]byte(user+":"+password))
	}
	c.header.Set("Authorization", scheme+" "+token)
	if password == "" { // the user's name is then an API key
		return []string{token, user}
	}
	return []string{token, password}
}

func newHTTPClient(config *tls.Config) *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = config
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, 1024
	transport.WriteBufferSize, transport.ReadBufferSize = 64<<10, 64<<10 // most bodies in one system call
	return &http.Client{
		Transport: transport,
		// Following a redirect turns a POST into a GET, whose 200 would lose the body.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
