package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/plugin"
)

// snapshotter is a source that can read its tables again.
type snapshotter interface {
	// RequestSnapshot returns the tables that the patterns stand for.
	RequestSnapshot(ctx context.Context, patterns []string) ([]string, error)
}

func snapshotCommand() *ucli.Command {
	return &ucli.Command{
		Name: "snapshot", Usage: "Read the existing rows of tables again", ArgsUsage: "CONFIG TABLE...",
		Description: "TABLE is database.table, or a pattern as in `tables`. The request is left in the checkpoint. " +
			"A running pipeline takes it up within seconds, and a stopped one when it starts.",
		Flags:  configFlags(),
		Action: requestSnapshot,
	}
}

func requestSnapshot(c *ucli.Context) error {
	if c.NArg() < 2 {
		return fmt.Errorf("usage: %s [flags] %s", c.Command.HelpName, c.Command.ArgsUsage)
	}
	return inspectSource(c, c.Args().First(), func(source plugin.Source) error {
		reloader, ok := source.(snapshotter)
		if !ok {
			return errors.New("only mysql_binlog can read existing rows")
		}
		tables, err := reloader.RequestSnapshot(c.Context, c.Args().Tail())
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(c.App.Writer, "Requested a snapshot of %s.\nA running pipeline begins it within seconds, and a stopped one when it starts. "+
			"It does not remove rows that a sink has and the table lacks.\n", strings.Join(tables, ", "))
		return err
	})
}
