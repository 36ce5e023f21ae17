package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	ucli "github.com/urfave/cli/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/plugin"
)

func checkpointCommand() *ucli.Command {
	const noCheckpoint = "this input stores no checkpoint: its server keeps the position"
	moveFlags := func() []ucli.Flag {
		return configFlags(jsonFlag(), &ucli.BoolFlag{Name: "dry-run", Usage: "say what would happen, and change nothing"})
	}
	return &ucli.Command{
		Name:  "checkpoint",
		Usage: "Show, move or import the stored position of a config's input",
		Subcommands: []*ucli.Command{{
			Name: "show", Usage: "Print the stored position", ArgsUsage: "CONFIG",
			Flags:  configFlags(jsonFlag(), &ucli.StringFlag{Name: "as", Usage: "print it as the file of `PRODUCT`: canal or dts"}),
			Action: onSource(noCheckpoint, showCheckpoint),
		}, {
			Name: "set", Usage: "Move the stored position of a stopped pipeline", ArgsUsage: "CONFIG POSITION",
			Description: "POSITION is anything that the input's start_from takes.",
			Flags:       moveFlags(),
			Action:      onSource(noCheckpoint, setCheckpoint),
		}, {
			Name: "import", Usage: "Go on from where another product stopped", ArgsUsage: "CONFIG FILE",
			Description: "FILE is canal's meta.dat, Debezium's offset JSON or the DTS SDK's localCheckpointStore; - is standard input.",
			Flags:       moveFlags(),
			Action:      onSource(noCheckpoint, importCheckpoint),
		}, {
			Name: "adopt", Usage: "Give a config the checkpoint of a stopped pipeline that it replaces", ArgsUsage: "CONFIG",
			Flags:  configFlags(),
			Action: onSource("this input's position belongs to its consumer group, so there is nothing to adopt", adoptCheckpoint),
		}},
	}
}

func showCheckpoint(c *ucli.Context, editor checkpoint.Editor, _ []string) error {
	if c.IsSet("as") {
		return exportCheckpoint(c, editor)
	}
	summary, err := editor.ShowCheckpoint(c.Context)
	if err != nil {
		return err
	}
	return printResult(c, summary, printSummary)
}

func exportCheckpoint(c *ucli.Context, editor checkpoint.Editor) error {
	exporter, ok := editor.(checkpoint.Exporter)
	if !ok {
		return errors.New("this input's checkpoint has no form in another product")
	}
	file, err := exporter.ExportCheckpoint(c.Context, strings.ToLower(c.String("as")))
	if err == nil {
		_, err = fmt.Fprintf(c.App.Writer, "%s\n", bytes.TrimSpace(file))
	}
	return err
}

func setCheckpoint(c *ucli.Context, editor checkpoint.Editor, args []string) error {
	move, err := editor.SetCheckpoint(c.Context, args[1], c.Bool("dry-run"))
	if err != nil {
		return err
	}
	return printResult(c, move, printMove)
}

func importCheckpoint(c *ucli.Context, editor checkpoint.Editor, args []string) error {
	importer, ok := editor.(checkpoint.Importer)
	if !ok {
		return errors.New("this input cannot import a checkpoint; use `connect checkpoint set`")
	}
	file, err := readImport(args[1], c.App.Reader)
	if err != nil {
		return err
	}
	move, err := importer.ImportCheckpoint(c.Context, file, c.Bool("dry-run"))
	if err != nil {
		return fmt.Errorf("importing %s: %w", args[1], err)
	}
	return printResult(c, move, printMove)
}

func adoptCheckpoint(c *ucli.Context, source plugin.Exclusive, args []string) error {
	store, err := source.Checkpoint().Adopt(c.Context)
	if err == nil {
		_, err = fmt.Fprintf(c.App.Writer, "The checkpoint in %s now belongs to %s.\n", store, args[0])
	}
	return err
}

func readImport(path string, from io.Reader) ([]byte, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		from = file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(from, unicode.BOMOverride(transform.Nop)), checkpoint.MaxImportBytes+1))
	if len(text) > checkpoint.MaxImportBytes {
		return nil, fmt.Errorf("%s has more than %d bytes, so it is not a checkpoint file", path, checkpoint.MaxImportBytes)
	}
	return text, err
}

func printMove(w io.Writer, move checkpoint.Move) error {
	outcome := "Stored in " + move.To.Store + "."
	if !move.Applied {
		outcome = "Dry run: nothing was changed."
	}
	_, err := fmt.Fprintf(w, "from: %s\nto:   %s\n%s\n%s\n", positionOf(move.From), positionOf(move.To), move.Effect, outcome)
	return err
}

func positionOf(summary checkpoint.Summary) string { return cmp.Or(summary.Position, "nothing stored") }

func printSummary(w io.Writer, summary checkpoint.Summary) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "input\t%s\nstore\t%s\nposition\t%s\n", summary.Input, summary.Store, positionOf(summary))
	for _, name := range slices.Sorted(maps.Keys(summary.Details)) {
		fmt.Fprintf(table, "%s\t%s\n", name, summary.Details[name])
	}
	return table.Flush()
}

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
