package inputkafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	fieldReplay        = "replay"
	fieldEnabled       = "enabled"
	fieldPath          = "path"
	fieldMaxCount      = "max_count"
	fieldReplayTimeout = "timeout"

	maxRequestBytes = 4096
)

func replayField() *service.ConfigField {
	return service.NewObjectField(fieldReplay,
		service.NewBoolField(fieldEnabled).Description("Serve replay requests.").Default(false),
		service.NewStringField(fieldPath).Description("The route on the HTTP server.").Default("/message/replay").Advanced(),
		service.NewIntField(fieldMaxCount).Description("The largest `count` that a request may ask for.").Default(10000),
		fields.NewDuration(fieldReplayTimeout).Description("How long a request may take.").Default("1m").Advanced(),
		fields.NewText(fieldWellKnownURL,
			"The OpenID Connect discovery document of the provider whose bearer tokens are accepted. If empty, `"+envWellKnownURL+"`.").
			Example("https://login.example.com/.well-known/openid-configuration"),
		fields.NewText(fieldAudience, "The audience that a token must name. If empty, `"+envAudience+"`."),
		service.NewBoolField(fieldUnauthenticated).
			Description("Let anyone who can reach the HTTP server replay.").Default(false),
	).Description("An HTTP route that sends chosen records through the pipeline again, without moving the group.")
}

// replay is the HTTP route.
type replay struct {
	path     string
	maxCount int
	timeout  time.Duration
	auth     *authenticator // nil if anyone may ask
	// running admits one replay at a time, which bounds their memory.
	running chan struct{}

	// serve sets these.
	*settings
	in    *plugin.Input
	route route
}

func readReplay(f fields.Reader) *replay {
	if !f.Bool(fieldEnabled) {
		return nil
	}
	r := &replay{
		path: f.String(fieldPath), maxCount: f.IntAtLeast(fieldMaxCount, 1),
		timeout: f.DurationAtLeast(fieldReplayTimeout, 100*time.Millisecond),
		auth:    readAuthenticator(f), running: make(chan struct{}, 1),
	}
	if !strings.HasPrefix(r.path, "/") {
		f.Check(fieldPath, errors.New("must start with /"))
	}
	return r
}

type route struct{ stream, path string }

// routes holds each route's owner: Benthos lets a second replace the first in silence.
var routes sync.Map

func (r *replay) serve(s *settings, in *plugin.Input) error {
	r.settings, r.in, r.route = s, in, route{engine.StreamName(s.res), r.path}
	if _, taken := routes.LoadOrStore(r.route, r); taken {
		return failure.Stopf("two inputs serve replay at %s", r.path).WithFix("give one of them another %s.%s", fieldReplay, fieldPath)
	}
	engine.RegisterEndpoint(s.res, r.path, "Sends Kafka records through the pipeline again.", r.ServeHTTP)
	return nil
}

func (r *replay) close() { routes.CompareAndDelete(r.route, r) }

type replayRequest struct {
	Topic     string `json:"topic"`
	Partition *int32 `json:"partition"`
	Offset    *int64 `json:"offset"`
	Count     int    `json:"count"`
}

type replayAnswer struct {
	Delivered int `json:"delivered"`
	// NextOffset is where a further request would go on.
	NextOffset *int64 `json:"next_offset,omitempty"`
	Error      string `json:"error,omitempty"`
}

func (r *replay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var answer replayAnswer
	status, err := r.handle(w.Header(), request, &answer)
	if err != nil {
		answer.Error = plugin.ForCaller(err).Error()
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
}

func (r *replay) handle(reply http.Header, request *http.Request, answer *replayAnswer) (status int, err error) {
	if request.Method != http.MethodPost {
		reply.Set("Allow", http.MethodPost)
		return http.StatusMethodNotAllowed, errors.New("use POST")
	}
	ctx, cancel := context.WithTimeout(request.Context(), r.timeout)
	defer cancel()
	caller := "anyone"
	if r.auth != nil {
		caller, err = r.auth.identify(ctx, request.Header)
		if errors.Is(err, errUnauthorized) {
			reply.Set("WWW-Authenticate", "Bearer")
			return http.StatusUnauthorized, err
		} else if err != nil {
			r.log.Warnf("A replay was refused: %v", err)
			return http.StatusServiceUnavailable, errors.New("tokens cannot be checked now; the log says why")
		}
	}
	asked, err := parseReplayRequest(http.MaxBytesReader(nil, request.Body, maxRequestBytes), r.maxCount)
	if err != nil {
		return http.StatusBadRequest, err
	}
	if !r.topics.contains(asked.Topic) || strings.HasPrefix(asked.Topic, "__") {
		return http.StatusForbidden, fmt.Errorf("only the input's own topics can be replayed: %s", r.topics)
	}

	id := partitionID{asked.Topic, *asked.Partition}
	answer.NextOffset = new(*asked.Offset)
	answer.Delivered, err = r.run(ctx, id, answer.NextOffset, asked.Count)
	r.log.Infof("Replayed %d records of %v from offset %d, for %q", answer.Delivered, id, *asked.Offset, caller)
	if err != nil {
		r.log.Warnf("The replay ended early: %v", err)
	}
	switch {
	case err == nil:
		return http.StatusOK, nil
	case kafkaclient.IsMissingTopic(err) && answer.Delivered == 0:
		return http.StatusNotFound, err
	case failure.ClassOf(err) == failure.Reject:
		return http.StatusUnprocessableEntity, err
	}
	return http.StatusServiceUnavailable, err
}

func parseReplayRequest(body io.Reader, maxCount int) (replayRequest, error) {
	const form = `send one object such as {"topic":"orders","partition":0,"offset":500,"count":10}`
	asked := replayRequest{Count: 1}
	content, readErr := io.ReadAll(body)
	text := strings.TrimPrefix(string(content), "\ufeff")
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := cmp.Or(readErr, decoder.Decode(&asked))
	switch {
	case err != nil:
		return asked, fmt.Errorf("%w; %s", err, form)
	case strings.TrimSpace(text[decoder.InputOffset():]) != "":
		return asked, errors.New("there is text after the object; " + form)
	case !kafkaclient.IsLegalTopic(asked.Topic) || asked.Partition == nil || asked.Offset == nil:
		return asked, errors.New("a legal topic, a partition and an offset are required; " + form)
	case *asked.Partition < 0 || *asked.Offset < 0:
		return asked, errors.New("partition and offset may not be negative")
	case asked.Count < 1 || asked.Count > maxCount:
		return asked, fmt.Errorf("count must be from 1 to %d, the input's %s.%s", maxCount, fieldReplay, fieldMaxCount)
	}
	return asked, nil
}

// probeAfter is how long a replay waits for a record before it asks whether there is one.
const probeAfter = time.Second

// run sends up to count records through the pipeline, starting at next, which
// it moves past each one that is delivered. Its client is in no group.
func (r *replay) run(ctx context.Context, id partitionID, next *int64, count int) (delivered int, err error) {
	select {
	case r.running <- struct{}{}:
		defer func() { <-r.running }()
	case <-ctx.Done():
		return 0, failure.Retryf("another replay is still running")
	}
	// It reads only below the end, so a long wait costs nothing.
	client, err := r.connection.Open(r.log, fetchOptions(longestFetchWait)...)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	prober, err := r.connection.Open(r.log, fetchOptions(shortFetchWait)...)
	if err != nil {
		return 0, err
	}
	defer prober.Close()
	start, err := offsetOf(ctx, client, client.Admin.ListStartOffsets, id)
	if err != nil {
		return 0, err
	}
	end, err := offsetOf(ctx, client, client.Admin.ListCommittedOffsets, id)
	if err != nil {
		return 0, err
	}
	*next = max(*next, start)
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{id.topic: {id.number: kgo.NewOffset().At(*next)}})

	for started := time.Now(); delivered < count && *next < end; {
		patience, cancel := context.WithTimeout(ctx, probeAfter)
		fetches := client.PollRecords(patience, count-delivered)
		cancel()
		if errors.Is(fetches.Err0(), context.DeadlineExceeded) && ctx.Err() == nil {
			// Pass what compaction has removed. If that fails, polling meets the same failure, and reports it.
			if found, err := probe(ctx, prober, id, *next, shortFetchWait); err == nil {
				*next = max(*next, found.emptyTo)
			}
			continue
		}
		if err := fetches.Err(); err != nil {
			return delivered, kafkaclient.Classify("reading topic "+id.topic, client.Explain(err, started))
		}
		for rest := fetches.Records(); len(rest) > 0; {
			copied, taken := copyRecords(rest, chunkBytes, 0)
			sent, err := r.in.Send(ctx, &replayed{copied})
			delivered += sent
			if err != nil {
				*next = copied.list[sent].offset
				return delivered, err
			}
			*next, rest = copied.end.Offset, rest[taken:]
		}
	}
	return delivered, nil
}

// offsetOf lists the offset of one partition, whatever became of the topic's others.
func offsetOf(ctx context.Context, client *kafkaclient.Client, list offsetLister, id partitionID) (int64, error) {
	found, err := listOffsets(ctx, client, list, id.topic)
	if offset, ok := found[id]; ok {
		return offset, nil
	}
	return 0, cmp.Or(err, fmt.Errorf("topic %s has partitions 0 to %d: %w", id.topic, len(found)-1, kerr.UnknownTopicOrPartition))
}

// replayed is records that do not move the group.
type replayed struct{ records }

func (*replayed) Delivered(int) {}

func (c *replayed) Message(ctx context.Context, i int) *service.Message {
	msg := c.records.Message(ctx, i)
	msg.MetaSetMut(kafkaclient.MetaReplay, true)
	return msg
}
