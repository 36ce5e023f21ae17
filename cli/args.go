package cli

import (
	"fmt"
	"slices"
	"strings"

	ucli "github.com/urfave/cli/v2"
)

// flagsWithValue are those of Benthos's flags whose next argument is theirs.
var flagsWithValue = []string{
	"c", "config", "r", "resources", "s", "set", "e", "env-file", "t", "templates", "log.level",
}

// splitCommand returns the subcommand and the files that it is given.
func splitCommand(args []string) (command string, files []string) {
	for i := 1; i < len(args); i++ {
		switch flag := strings.TrimLeft(args[i], "-"); {
		case flag == args[i] && command == "":
			command = args[i]
		case flag == args[i]:
			files = append(files, args[i])
		case slices.Contains(flagsWithValue, flag):
			if i++; i < len(args) && (flag == "c" || flag == "config") {
				files = append(files, args[i])
			}
		}
	}
	return command, files
}

// operands returns the arguments named in the command's ArgsUsage, where those
// in brackets are optional. Flags may follow them, as in `set CONFIG latest --dry-run`.
func operands(c *ucli.Context) (found []string, err error) {
	for args := c.Args().Slice(); len(args) > 0; args = args[1:] {
		name, value, hasValue := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		known := slices.IndexFunc(c.Command.Flags, func(flag ucli.Flag) bool { return slices.Contains(flag.Names(), name) })
		if !strings.HasPrefix(args[0], "-") || known < 0 && !strings.HasPrefix(args[0], "--") {
			found = append(found, args[0])
			continue
		}
		if known < 0 {
			return nil, fmt.Errorf("unknown flag --%s; see `%s --help`", name, c.Command.HelpName)
		}
		flag := c.Command.Flags[known]
		switch _, isSwitch := flag.(*ucli.BoolFlag); {
		case hasValue:
		case isSwitch:
			value = "true"
		case len(args) == 1:
			return nil, fmt.Errorf("%s needs a value", args[0])
		default:
			args = args[1:]
			value = args[0]
		}
		if err := c.Set(flag.Names()[0], value); err != nil {
			return nil, fmt.Errorf("--%s: %w", name, err)
		}
	}
	usage := c.Command.ArgsUsage
	most := len(strings.Fields(usage))
	if len(found) < most-strings.Count(usage, "[") || len(found) > most && !strings.Contains(usage, "...") {
		return nil, fmt.Errorf("usage: %s [flags] %s", c.Command.HelpName, usage)
	}
	return found, nil
}
