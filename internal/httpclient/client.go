// Package httpclient is the HTTP client that components share: its settings,
// and the classing of its failures. Errors name only a URL's scheme and host,
// since any other part may be a secret.
package httpclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
)

// MaxReplyBytes is the longest reply that is read, after decompression.
const MaxReplyBytes = 256 << 20

// Client talks to one server. It is safe for concurrent use.
type Client struct {
	http     *http.Client
	url      *url.URL
	header   http.Header
	peer     string
	timeout  time.Duration
	redactor *strings.Replacer
}

// Request is one exchange with the server.
type Request struct {
	// Method is POST if empty.
	Method string
	// Path is added to the configured URL's. It must be escaped already.
	Path string
	// Query is added to the configured URL's.
	Query url.Values
	// ContentType and ContentEncoding give way to configured headers.
	ContentType, ContentEncoding string
	// Body must not be changed, even after Do: a server can answer before it
	// has read all of it.
	Body []byte
}

// Reply is the server's whole answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// OK reports whether the status is 2xx.
func (r Reply) OK() bool { return r.Status/100 == 2 }

// Peer names the server, as in "the handle at http://host:8080".
func (c *Client) Peer() string { return c.peer }

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Do sends the request once. Any status is a reply, for Failure to class. An
// error is a retry, or a reject if the reply is over MaxReplyBytes.
func (c *Client) Do(ctx context.Context, r Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, cmp.Or(r.Method, http.MethodPost), c.address(r), bytes.NewReader(r.Body))
	if err != nil {
		return Reply{}, failure.Stopf("no request can be made for %s", c.peer).WithFix("check %s", fieldURL)
	}
	if r.ContentType != "" {
		request.Header.Set("Content-Type", r.ContentType)
	}
	if r.ContentEncoding != "" {
		request.Header.Set("Content-Encoding", r.ContentEncoding)
	}
	maps.Copy(request.Header, c.header)
	request.Host = cmp.Or(c.header.Get("Host"), request.Host)

	response, err := c.http.Do(request)
	if err != nil {
		return Reply{}, c.unreachable(err)
	}
	defer response.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, min(max(response.ContentLength, 0), 16<<20)+bytes.MinRead))
	if _, err := body.ReadFrom(io.LimitReader(response.Body, MaxReplyBytes+1)); err != nil {
		return Reply{}, c.unreachable(err)
	}
	reply := Reply{Status: response.StatusCode, Header: response.Header, Body: body.Bytes()}
	if reply.OK() && body.Len() > MaxReplyBytes {
		return Reply{}, failure.Rejectf("the reply of %s is over the limit of %d MiB", c.peer, MaxReplyBytes>>20).WithFix("have it send less")
	}
	return reply, nil
}

// DoCounted is Do, and counts the request under its status, or under "none".
func (c *Client) DoCounted(ctx context.Context, r Request, requests *service.MetricCounter) (Reply, error) {
	reply, err := c.Do(ctx, r)
	status := "none"
	if err == nil {
		status = strconv.Itoa(reply.Status)
	}
	requests.Incr(1, status)
	return reply, err
}

func (c *Client) address(r Request) string {
	address := *c.url
	if len(r.Query) > 0 {
		address.RawQuery = strings.TrimPrefix(address.RawQuery+"&"+r.Query.Encode(), "&")
	}
	if r.Path != "" {
		return address.JoinPath(r.Path).String()
	}
	return address.String()
}

func (c *Client) unreachable(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return failure.Retryf("%s did not answer within %v", c.peer, c.timeout).WithFix("if it is only slow, raise %s", fieldTimeout)
	}
	fault := failure.Retryf("no answer from %s: %s", c.peer, c.Quote(err.Error()))
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fault.WithFix("name its CA in %s.root_cas_file, and use a host that its certificate lists", fieldTLS)
	}
	return fault.WithFix("check that it is running, and the scheme, host and port in %s", fieldURL)
}

// longestRetryAfter keeps one wrong header from parking a pipeline for days.
const longestRetryAfter = time.Hour

// wantsTLS matches what Go and nginx say, with a 400, to plain HTTP on a TLS port.
var wantsTLS = regexp.MustCompile(`^Client sent an HTTP request to an HTTPS server|<title>400 The plain HTTP request was sent to HTTPS port`)

// IsReject reports whether an answer is about the data that was sent.
func IsReject(status int, body []byte) bool {
	return status == http.StatusBadRequest && !wantsTLS.Match(body) ||
		status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}

// Failure classes a reply that is not a success. All but a reject is a retry,
// which loses nothing.
func (c *Client) Failure(reply Reply) *failure.Error {
	answer := strings.TrimSpace(strconv.Itoa(reply.Status) + " " + http.StatusText(reply.Status))
	if words := c.Quote(string(reply.Body)); words != "" {
		answer += ": " + words
	}
	fault := failure.Retryf("%s answered %s", c.peer, answer)
	fault.After = retryAfter(reply.Header.Get("Retry-After"), time.Now())
	switch status := reply.Status; {
	case IsReject(status, reply.Body):
		fault.Class = failure.Reject
	case status == http.StatusBadRequest:
		fault.Fix = "start url with https://"
	case status == http.StatusUnauthorized:
		fault.Fix = "check user and password, token, or headers"
	case status == http.StatusForbidden:
		fault.Fix = "check that the user or token has the right to do this"
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		fault.Fix = "check the path in url"
	case status/100 == 3:
		fault.Fix = "redirects are not followed, so set url to the final address"
	}
	return fault
}

// retryAfter reads seconds or a date.
func retryAfter(header string, now time.Time) time.Duration {
	var wait time.Duration
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(header); err == nil {
		wait = at.Sub(now)
	}
	return min(max(wait, 0), longestRetryAfter)
}
