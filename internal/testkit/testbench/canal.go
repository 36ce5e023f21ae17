package testbench

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/canal"
	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Args describes the backlog to ReadWithCanal, in a peer's process.
func (b Backlog) Args() []string {
	return []string{b.Server.Addr, b.Database, b.Start, strconv.Itoa(b.Rows)}
}

// ReadWithCanal is the usual Go program for the job: go-mysql's canal package
// with encoding/json. It returns when it has emitted the whole backlog.
func ReadWithCanal(args []string, emit func(table string, key, body []byte) error) error {
	return ReadRowsWithCanal(args, func(event *canal.RowsEvent, after map[string]any) error {
		body, err := json.Marshal(struct {
			Op       string         `json:"op"`
			Database string         `json:"database"`
			Table    string         `json:"table"`
			After    map[string]any `json:"after"`
			TimeMS   int64          `json:"ts_ms"`
		}{event.Action, event.Table.Schema, event.Table.Name, after, int64(event.Header.Timestamp) * 1000})
		if err != nil {
			return err
		}
		return emit(event.Table.Name, fmt.Append(nil, after["id"]), body)
	})
}

// ReadRowsWithCanal is ReadWithCanal for a program that makes its own JSON.
func ReadRowsWithCanal(args []string, emit func(event *canal.RowsEvent, row map[string]any) error) error {
	config := canal.NewDefaultConfig()
	config.Addr, config.User, config.Password = args[0], testserver.ReaderUser, testserver.ReaderPassword
	config.IncludeTableRegex = []string{"^" + args[1] + `\.`}
	config.Dump.ExecutionPath = ""
	config.Logger = slog.New(slog.DiscardHandler)
	file, offsetText, _ := strings.Cut(args[2], ":")
	offset, _ := strconv.ParseUint(offsetText, 10, 32)
	rows, _ := strconv.Atoi(args[3])
	reader, err := canal.NewCanal(config)
	if err != nil {
		return err
	}
	handler := &canalHandler{emit: emit, left: rows, done: make(chan error, 2)}
	reader.SetEventHandler(handler)
	go func() { handler.done <- reader.RunFrom(mysql.Position{Name: file, Pos: uint32(offset)}) }()
	return <-handler.done
}

type canalHandler struct {
	canal.DummyEventHandler
	emit func(event *canal.RowsEvent, row map[string]any) error
	left int
	done chan error
}

func (h *canalHandler) OnRow(event *canal.RowsEvent) error {
	for _, values := range event.Rows {
		after := make(map[string]any, len(values))
		for i, value := range values {
			after[event.Table.Columns[i].Name] = value
		}
		if err := h.emit(event, after); err != nil {
			return err
		}
		h.left--
		if h.left == 0 {
			h.done <- nil
		}
	}
	return nil
}
