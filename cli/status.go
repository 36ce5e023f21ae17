package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/status"
)

const (
	statusTimeout  = 10 * time.Second
	maxStatusBytes = 64 << 20
	barWidth       = 30
)

var errNotReady = errors.New("not ready")

func statusCommand() *ucli.Command {
	return &ucli.Command{
		Name: "status", Usage: "Show how a running process is doing", ArgsUsage: "[ADDRESS]",
		Description: "ADDRESS is the host:port or URL of its HTTP server, by default " + localAddress() + ". " +
			"It sends " + envAdminToken + " if that is set. The exit code is 1 unless the process is ready.",
		Flags:  []ucli.Flag{jsonFlag(), envFileFlag()},
		Action: showStatus,
	}
}

func showStatus(c *ucli.Context) error {
	args, err := operands(c)
	if err != nil {
		return err
	}
	result, err := fetchStatus(append(args, localAddress())[0])
	if err != nil {
		return err
	}
	err = printResult(c, result, printStatus)
	if err == nil && !result.Ready {
		return errNotReady
	}
	return err
}

func fetchStatus(address string) (result report, err error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	secret.Learn("url", address)
	address = strings.TrimSuffix(strings.TrimRight(address, "/"), "/status") + "/status"
	reply, err := getWithToken(address)
	if err != nil {
		return result, fmt.Errorf("%w; fix: give the http.address of a running process", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusUnauthorized {
		return result, fmt.Errorf("%s answered %s; fix: give its http.basic_auth login, as http://USER:PASSWORD@HOST:PORT", address, reply.Status)
	}
	if err := json.NewDecoder(io.LimitReader(reply.Body, maxStatusBytes)).Decode(&result); err != nil || result.Version == "" {
		return result, fmt.Errorf("%s answered %s with no status of Sluice's; fix: give the http.address of a running process", address, reply.Status)
	}
	return result, nil
}

// getWithToken prefers a login in the address, which needs the same header.
func getWithToken(address string) (*http.Response, error) {
	request, err := http.NewRequest(http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if token := adminToken(); token != "" && request.URL.User == nil {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return (&http.Client{Timeout: statusTimeout}).Do(request)
}

func printStatus(w io.Writer, result report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, s := range result.Streams {
		printStream(table, s)
	}
	if len(result.Streams) == 0 {
		fmt.Fprintln(table, "None of Sluice's inputs is running.")
	}
	for _, problem := range result.Problems {
		fmt.Fprintln(table, problem)
	}
	return table.Flush()
}

func printStream(w io.Writer, s status.Status) {
	row := func(name, format string, args ...any) { fmt.Fprintf(w, "  "+name+"\t"+format+"\n", args...) }
	fmt.Fprintf(w, "%s (%s): %s\n", s.Name(), cmp.Or(s.Input, "behind a stock input"), s.State)
	if s.Position != "" {
		row("position", "%s", s.Position)
	}
	if s.SlowSide != "" {
		row("lag", "%v", seconds(s.LagSeconds))
		row("slow side", "%s", s.SlowSide)
	}
	flow := func(name string, rate, byteRate float64, total int64) {
		row(name, "%s/s, %s/s, %s in all", humanize.CommafWithDigits(rate, 1), humanize.Bytes(uint64(byteRate)), humanize.Comma(total))
	}
	flow("read", s.Rates.Read, s.Rates.ReadBytes, s.Read)
	flow("delivered", s.Rates.Delivered, s.Rates.DeliveredBytes, s.Delivered)
	row("queued", "%s, %s", humanize.Comma(int64(s.QueuedMessages)), humanize.Bytes(uint64(s.QueuedBytes)))
	row("failures", "%d retries, %d rejects", s.Retries, s.Rejects)
	if s.CheckpointAgeSeconds != nil {
		row("checkpoint", "%v old", seconds(*s.CheckpointAgeSeconds))
	}
	if s.PurgeInSeconds != nil {
		row("purge", "possible in %v", seconds(max(*s.PurgeInSeconds, 0)))
	}
	if s.LastError != nil {
		row("last error", "%s %s", s.LastError.Time.Format(time.RFC3339), strings.ReplaceAll(s.LastError.Message, "\n", "; "))
	}
	for _, snapshot := range s.Snapshots {
		row("snapshot", "%s", progressBar(snapshot))
	}
	fmt.Fprintln(w)
}

func progressBar(s status.Snapshot) string {
	filled := int(max(s.Fraction(), 0) * barWidth)
	text := fmt.Sprintf("[%s%s] %3.0f%% %s, %s", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled),
		100*s.Fraction(), s.Table, humanize.Comma(s.Rows))
	if s.Done {
		return text + " rows"
	}
	text += fmt.Sprintf(" of about %s rows", humanize.Comma(max(s.TotalRows, s.Rows)))
	if s.SecondsLeft > 0 {
		text += fmt.Sprintf(", %v left", seconds(s.SecondsLeft))
	}
	return text
}

func seconds(count float64) time.Duration {
	d := time.Duration(count * float64(time.Second))
	if d > time.Minute {
		return d.Round(time.Second)
	}
	return d.Round(100 * time.Millisecond)
}
