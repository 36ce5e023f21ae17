// Package pipelines_test puts Benthos's own components, and plugins that Sluice knows
// nothing of, around its inputs. The test binary is also the `connect` that has those plugins.
package pipelines_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const envBeConnect = "PIPELINES_TEST_IS_CONNECT"

func TestMain(m *testing.M) {
	peers.Serve()
	if os.Getenv(envBeConnect) != "" {
		registerPlugins()
		sluice.Main()
	}
	_ = flag.Set("test.parallel", "6") // these tests mostly wait
	defer testserver.StopShared()
	m.Run()
}

func registerPlugins() {
	isReachable, calls := false, 0
	sluice.RegisterSubscriber("print_event", func(_ context.Context, event sluice.Event) error {
		calls++
		if calls%90 == 0 {
			return sluice.Retry(errors.New("busy"))
		}
		fmt.Printf("%s\n", event.Fields)
		return nil
	})
	sluice.RegisterBatchHandler("print_batch", func(_ context.Context, changes []sluice.Change) error {
		if !isReachable {
			isReachable = true
			return &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		for _, c := range changes {
			fmt.Println(c.Position)
		}
		return nil
	})
	service.MustRegisterBatchProcessor("backwards", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.BatchProcessor, error) {
			return backwards{}, nil
		})
	service.MustRegisterOutput("racing_post", service.NewConfigSpec().Field(service.NewStringField("url")),
		func(conf *service.ParsedConfig, _ *service.Resources) (service.Output, int, error) {
			url, err := conf.FieldString("url")
			return racingPost{url}, 16, err
		})
}

// backwards reverses a batch, and makes its messages anew: with no context and no error.
type backwards struct{}

func (backwards) ProcessBatch(_ context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	var reversed service.MessageBatch
	for _, msg := range slices.Backward(batch) {
		body, _ := msg.AsBytes()
		reversed = append(reversed, service.NewMessage(body))
	}
	return []service.MessageBatch{reversed}, nil
}

func (backwards) Close(context.Context) error { return nil }

// racingPost writes the messages of a batch at the same time.
type racingPost struct{ url string }

func (racingPost) Connect(context.Context) error { return nil }
func (racingPost) Close(context.Context) error   { return nil }

func (p racingPost) Write(_ context.Context, msg *service.Message) error {
	time.Sleep(rand.N(time.Millisecond))
	body, _ := msg.AsBytes()
	reply, err := http.Post(p.url, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", reply.Status)
	}
	return nil
}
