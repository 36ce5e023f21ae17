package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/configtext"
)

const (
	// maxAssignmentBytes is Linux's limit on one variable.
	maxAssignmentBytes = 128 << 10
	// plainDollar stands in for a $ that dotenv must not expand. No variable can hold it.
	plainDollar = "\x00"
)

var (
	errNoAssignment = errors.New("it is not NAME=VALUE; fix: correct it, and put a value with quotes or ${ in it between single quotes")
	errUnclosed     = errors.New("its quote is not closed; fix: close it")

	isDoubleQuoted = regexp.MustCompile(`^[^=]*=\s*"`).MatchString
	dollar         = regexp.MustCompile(`\$\{?`)
	dollarOrEscape = regexp.MustCompile(`\\[\\$]|\$\{?`)
	// The library takes a comment for the value if nothing, or a tab, is before it.
	unquotedComment = regexp.MustCompile(`^([^=#]*=(?:[ \t]*[^\s"'].*?)??)[ \t]+#.*`)
)

// loadEnvFiles sets the variables of each --env-file, and returns the other
// arguments. Benthos's own reader would cut a value at a space or a #.
func loadEnvFiles(args []string) (rest []string, err error) {
	var patterns []string
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		// Under studio, -e is another flag.
		isEnvFile := slices.Contains([]string{"-e", "--e", "-env-file", "--env-file"}, flag) && !slices.Contains(rest, "studio")
		if !isEnvFile || !joined && i+1 == len(args) {
			rest = append(rest, args[i])
			continue
		}
		if !joined {
			i++
			value = args[i]
		}
		patterns = append(patterns, strings.Split(value, ",")...)
	}
	paths, err := service.Globs(service.OSFS(), patterns...)
	if err != nil {
		return nil, fmt.Errorf("--env-file: %w", err)
	}
	for _, path := range paths {
		if err := loadEnvFile(path); err != nil {
			return nil, err
		}
	}
	return rest, nil
}

// loadEnvFile goes one assignment at a time, since the library's errors quote
// values and some have no line.
func loadEnvFile(path string) error {
	content, err := readFile(path)
	if err != nil {
		return err
	}
	text, err := configtext.Decode(content)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for first, next := 0, 0; first < len(lines); first = next {
		assignment := ""
		for err = errUnclosed; errors.Is(err, errUnclosed) && next < len(lines) && len(assignment) < maxAssignmentBytes; next++ {
			assignment += lines[next] + "\n"
			err = assign(assignment)
		}
		if err != nil {
			return fmt.Errorf("%s: line %d: %w", path, first+1, err)
		}
	}
	return nil
}

// assign expands ${NAME} and leaves any other $ alone, since pa$$word is far
// more often a password than a reference.
func assign(assignment string) (failed error) {
	if strings.Contains(assignment, plainDollar) {
		return errNoAssignment
	}
	dollars := dollar
	if isDoubleQuoted(assignment) {
		dollars = dollarOrEscape
	}
	assignment = dollars.ReplaceAllStringFunc(unquotedComment.ReplaceAllString(assignment, "$1"), func(found string) string {
		if found == "$" {
			return plainDollar
		}
		return found
	})
	variables, err := dotenv.UnmarshalWithLookup(assignment, func(name string) (string, bool) {
		value, isSet := os.LookupEnv(name)
		switch {
		case !strings.Contains(assignment, "${"+name):
			failed = errNoAssignment // a word with no =, or one after a closing quote
		case !isSet && strings.Contains(assignment, "${"+name+"}"):
			failed = errors.New("it refers to a variable that is not set; fix: set that on an earlier line, or put the value between single quotes to keep its text")
		}
		return value, isSet || failed != nil
	})
	switch {
	case err != nil && strings.Contains(err.Error(), "unterminated quoted value"):
		return errUnclosed
	case err != nil:
		return errNoAssignment
	case failed != nil:
		return failed
	}
	for name, value := range variables {
		if os.Setenv(name, strings.ReplaceAll(value, plainDollar, "$")) != nil {
			return errNoAssignment
		}
	}
	return nil
}
