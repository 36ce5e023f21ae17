package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/sluice/sluice/internal/configtext"
)

// substitutes are the paths that Benthos is given in place of a user's files.
var substitutes = struct {
	sync.Mutex
	originals map[string]string
	// pipes stay open, so that no other file gets the number of one.
	pipes []*os.File
}{originals: map[string]string{}}

// substitutePath matches a pipe, or a link to one in the folder of `connect test`.
var substitutePath = regexp.MustCompile(`/dev/fd/\d+|` + regexp.QuoteMeta(filepath.Join(os.TempDir(), testDirPrefix)) + `\d+/[\w-]+\.yaml`)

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
	substitutes.originals[path] = original
}

// withOriginalPaths makes a message of Benthos's name the user's files.
func withOriginalPaths(text string) string {
	substitutes.Lock()
	defer substitutes.Unlock()
	if len(substitutes.originals) == 0 {
		return text
	}
	return substitutePath.ReplaceAllStringFunc(text, func(path string) string { return cmp.Or(substitutes.originals[path], path) })
}
