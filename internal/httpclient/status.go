package httpclient

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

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
	if IsReject(reply.Status, reply.Body) {
		fault.Class = failure.Reject
		return fault
	}
	switch reply.Status {
	case http.StatusBadRequest:
		fault.Fix = "start url with https://"
	case http.StatusUnauthorized:
		fault.Fix = "check user and password, token, or headers"
	case http.StatusForbidden:
		fault.Fix = "check that the user or token has the right to do this"
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		fault.Fix = "check the path in url"
	}
	if reply.Status/100 == 3 {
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
