package cli

import (
	"fmt"
	"strings"

	ucli "github.com/urfave/cli/v2"

	"github.com/sluice/sluice/internal/plugin"
)

func snapshotCommand() *ucli.Command {
	return &ucli.Command{
		Name: "snapshot", Usage: "Read the existing rows of tables again", ArgsUsage: "CONFIG TABLE...",
		Description: "TABLE is database.table, or a pattern as in `tables`. The request is left in the checkpoint. " +
			"A running pipeline takes it up within seconds, and a stopped one when it starts.",
		Flags:  configFlags(),
		Action: onSource("only mysql_binlog can read existing rows", requestSnapshot),
	}
}

func requestSnapshot(c *ucli.Context, source plugin.Snapshotter, args []string) error {
	tables, err := source.RequestSnapshot(c.Context, args[1:])
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.App.Writer, "Requested a snapshot of %s.\nA running pipeline begins it within seconds, and a stopped one when it starts. "+
		"It does not remove rows that a sink has and the table lacks.\n", strings.Join(tables, ", "))
	return err
}
