package lineproto

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

type server struct {
	target   target
	client   *httpclient.Client
	res      *service.Resources
	query    url.Values
	gzip     bool
	maxBytes atomic.Int64
	requests *service.MetricCounter
}

// write has the lane repeat just the request that failed, so that an outage of the
// store does not run the processors, and call a handle, over and over.
func (s *server) write(ctx context.Context, batch service.MessageBatch, group *lines) error {
	start := 0
	for ends, sources := group.ends, group.sources; len(ends) > 0; {
		count, _ := slices.BinarySearch(ends, start+int(s.maxBytes.Load())+1)
		count = max(count, 1)
		body := group.text[start:ends[count-1]]
		var said answer
		err := plugin.Persist(ctx, s.res, batch[0], func() (err error) {
			said, err = s.post(ctx, group.category, body)
			return err
		})
		switch {
		case errors.Is(err, errTooLarge) && count > 1:
			s.maxBytes.Store(int64(len(body) / 2))
		case err != nil && count == 1:
			return message.BlameAt(batch, sources[0], err)
		case err != nil && said.line > 0 && said.line <= count:
			return message.BlameAt(batch, sources[said.line-1], err)
		case err != nil:
			return err
		default:
			start, ends, sources = ends[count-1], ends[count:], sources[count:]
		}
	}
	return nil
}

func (s *server) post(ctx context.Context, category string, body []byte) (answer, error) {
	request := httpclient.Request{Path: path.Join(s.target.path, category), Query: s.query, ContentType: "text/plain; charset=utf-8", Body: body}
	if s.gzip {
		var packed bytes.Buffer // which gives no errors
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
		_, _ = w.Write(body)
		_ = w.Close()
		request.ContentEncoding, request.Body = "gzip", packed.Bytes()
	}
	reply, err := s.client.DoCounted(ctx, request, s.requests)
	if err != nil {
		return answer{}, err
	}
	said := readAnswer(reply.Body)
	return said, s.judge(reply, said)
}

// longestReason bounds the text that is searched. Some servers quote the whole request.
const longestReason = 1 << 20

var errTooLarge = errors.New("the request is too large")

// answer is what a server's reply says.
type answer struct {
	// reason leaves out what the server quoted, so that no data can pass for its words.
	reason string
	// line is the number in the request of the first point that was refused, from 1, or 0.
	line int
}

var quoted = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|` + "`[^`]*`")

// readAnswer knows the JSON of each InfluxDB and of DataKit, and takes any other text as it is.
func readAnswer(body []byte) answer {
	said := answer{reason: string(body)}
	if reply := gjson.Parse(said.reason); reply.IsObject() && gjson.Valid(said.reason) {
		said = answer{cmp.Or(reply.Get("error_code").Str, reply.Get("error").Str, reply.Get("message").Str), int(reply.Get("line").Num)}
		// InfluxDB 3 gives one refused line, or a list of them.
		if lines := reply.Get("data").Array(); len(lines) > 0 && lines[0].Get("error_message").Str != "" {
			said = answer{lines[0].Get("error_message").Str, int(lines[0].Get("line_number").Num)}
		}
	}
	said.reason = quoted.ReplaceAllLiteralString(said.reason[:min(len(said.reason), longestReason)], `""`)
	return said
}

func known(class failure.Class, fix string, words ...string) failure.Sign {
	return failure.NewSign("(?i)"+strings.Join(words, "|"), class, fix)
}

// causes has the faults of the server and the setup first. They come with the same
// statuses as a bad point does, and often as a "partial write".
var causes = failure.Signs{
	known(failure.Stop, "set "+fieldDatabase+" to a name of ASCII letters, digits, _ and -, which starts with a letter or a digit",
		"invalid character in database", "^db name ", "invalid (database|namespace) name"),
	known(failure.Retry, "delete a database that is not needed, or set "+fieldDatabase+" to one that exists", "Adding a new database would exceed"),
	known(failure.Retry, "delete tables that are not needed, raise the server's limit, or map the points to fewer measurements", "would exceed number of tables"),
	known(failure.Retry, "raise the server's limit, or map the points to fewer keys or to another measurement", "Update to schema would exceed", `limit is \d`),
	known(failure.Retry, "raise that limit in the server's [data] section, drop old series, or make the tag a field", "max-(series-per-database|values-per-tag)"),
	known(failure.Retry, "create the database again, or correct "+fieldDatabase, "soft-deleted database"),
	known(failure.Retry, "create it, or correct "+fieldRetentionPolicy, "retention policy not found"),
	known(failure.Retry, "wait until the server has deleted it", "is pending deletion"),
	known(failure.Retry, "list the path in DataKit's http_api.public_apis, or run Sluice on its host and use localhost", `^datakit\.publicAccessDisabled`),
	known(failure.Retry, "if this goes on, raise DataKit's http_api.request_rate_limit", `^datakit\.reachMaxAPILimit`),

	known(failure.Reject, "list the field in "+fieldIntegerFields+", "+fieldFloatFields+" or "+fieldStringFields+", to match the type that is stored",
		"field type (conflict|mismatch)", "invalid column type", "invalid field value in line protocol", "already exists with type", "schema conflict"),
	known(failure.Reject, "lengthen the retention, or correct the time", "beyond retention policy", "outside (of the )?retention"),
	known(failure.Reject, "shorten it in a mapping", `input field "" on measurement "" is too long`, "max key length exceeded", "String is greater than", "too long line"),
	known(failure.Reject, "correct the point in a mapping",
		// InfluxDB 1 and 2
		"unable to parse '", "invalid tag key", "invalid field name", "key contains invalid unicode", "failed to parse line protocol",
		// InfluxDB 3
		"^invalid line protocol", "is a reserved column", "^Unable to parse .* value", "^Could not parse entire line", "^No fields were provided",
		"^Invalid measurement", "^Tag set malformed", "^Expected (tag|at least one space)", "duplicate tags", "end with a backslash", "^timestamp.* out of range",
		// VictoriaMetrics and DataKit
		"incorrect influx line", `^datakit\.invalidLinePoint`),
}

// judge makes a reject only of a refusal that is known to be a point's fault. Any
// other is retried, since skipping for it would lose good points.
func (s *server) judge(reply httpclient.Reply, said answer) error {
	isPage := strings.HasPrefix(reply.Header.Get("Content-Type"), "text/html")
	if reply.OK() && !isPage && said.line == 0 { // InfluxDB Cloud has named refused lines with a 201
		return nil
	}
	fault := s.client.Failure(reply)
	// Early InfluxDB 2 tells of a partial write with a 500.
	mayBeOfAPoint := fault.Class == failure.Reject || reply.OK() ||
		reply.Status == http.StatusInternalServerError && strings.Contains(said.reason, "partial write")
	fault.Class = failure.Retry
	found, isKnown := causes.Find(said.reason)
	switch {
	case reply.OK() && isPage: // as from a login screen or a user interface
		return fault.WithFix("check %s and %s: that is no answer to a write", fieldURL, fieldTarget)
	case reply.Status == http.StatusRequestEntityTooLarge, mayBeOfAPoint && strings.Contains(said.reason, "data size exceeding -influx.maxRequestSize"):
		fault.Class, fault.Err = failure.Reject, fmt.Errorf("%w: %w", errTooLarge, fault.Err)
		return fault.WithFix("raise the server's limit on a request's size, or shorten the point")
	case isKnown && (mayBeOfAPoint || found.Class == failure.Retry):
		fault.Class, fault.Fix = found.Class, found.Fix
	case reply.Status == http.StatusNotFound, strings.Contains(said.reason, "unsupported path requested"):
		return fault.WithFix("check that the database or bucket exists, that %s is right, and that %s ends before /%s", fieldTarget, fieldURL, s.target.path)
	case mayBeOfAPoint:
		return fault.WithFix("nothing shows a point to be at fault, so none is skipped: check the server, any proxy, %s and %s, or change or drop the point in a mapping", fieldURL, fieldTarget)
	}
	return fault
}
