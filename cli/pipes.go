package cli

import (
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/internal/configtext"
)

// substitutes are the paths that Benthos is given in place of a user's files.
var substitutes = struct {
	sync.Mutex
	originals map[string]string
	pattern   *regexp.Regexp // nil when out of date
	// pipes stay open, so that no other file gets the number of one.
	pipes []*os.File
}{originals: map[string]string{}}

// pipeText returns a path from which text can be read once. Benthos reads only
// paths, and a pipe keeps secrets off the disk and needs no directory to write in.
func pipeText(original, text string) (string, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return "", fmt.Errorf("%s: %w", original, err)
	}
	go func() {
		defer writer.Close()
		_, _ = io.WriteString(writer, text) // it cannot fail while the reader is open
	}()
	path := fmt.Sprintf("/dev/fd/%d", reader.Fd())
	noteSubstitute(path, original)
	substitutes.Lock()
	defer substitutes.Unlock()
	substitutes.pipes = append(substitutes.pipes, reader)
	return path, nil
}

// pipeDocument leaves it to Benthos to report unset variables, as its flags say.
func pipeDocument(original string, doc configtext.Document) (string, error) {
	for _, name := range doc.Unset {
		doc.Text += "\n# ${" + name + "}"
	}
	return pipeText(original, doc.Text)
}

func noteSubstitute(path, original string) {
	substitutes.Lock()
	defer substitutes.Unlock()
	substitutes.originals[path], substitutes.pattern = original, nil
}

// withOriginalPaths makes a message of Benthos's name the user's files.
func withOriginalPaths(text string) string {
	substitutes.Lock()
	defer substitutes.Unlock()
	if len(substitutes.originals) == 0 {
		return text
	}
	if substitutes.pattern == nil {
		paths := slices.Collect(maps.Keys(substitutes.originals))
		for i, path := range paths {
			paths[i] = regexp.QuoteMeta(path)
		}
		substitutes.pattern = regexp.MustCompile(`(?:` + strings.Join(paths, "|") + `)\b`)
	}
	return substitutes.pattern.ReplaceAllStringFunc(text, func(path string) string { return substitutes.originals[path] })
}
