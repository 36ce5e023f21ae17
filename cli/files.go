package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"sync"

	"github.com/sluice/sluice/internal/configtext"
	"github.com/sluice/sluice/internal/secret"
)

// piped holds what came from each path that can be read only once.
var piped sync.Map

// readFile stops just past the limit of a config, which its parser then reports.
func readFile(path string) ([]byte, error) {
	if text, found := piped.Load(path); found {
		return text.([]byte), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, configtext.MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		piped.Store(path, text)
	}
	secret.LearnYAML(string(text)) // before the parser, whose errors quote the file
	return text, nil
}

// readRegular leaves a pipe alone, unless it has been read.
func readRegular(path string) (text []byte) {
	_, isRead := piped.Load(path)
	if info, err := os.Stat(path); isRead || err == nil && info.Mode().IsRegular() {
		text, _ = readFile(path)
	}
	return text
}

// readDocument takes an empty path for an empty config.
func readDocument(variables configtext.Variables, path string) (configtext.Document, error) {
	if path == "" {
		return configtext.Document{Root: configtext.Mapping()}, nil
	}
	text, err := readFile(path)
	if err != nil {
		return configtext.Document{}, err
	}
	doc, err := variables.Read(text)
	if err != nil {
		return doc, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
}

// readConfig gives a config's text with the environment's variables put in.
func readConfig(path string) ([]byte, error) {
	doc, err := readDocument(os.LookupEnv, path)
	return []byte(doc.Text), err
}

func lookUpAndLearn(_ context.Context, name string) (string, bool) {
	value, found := os.LookupEnv(name)
	secret.Learn(name, value)
	return value, found
}

// substitutes has a substitute for each path that Benthos is given in place of a user's file.
var substitutes sync.Map

type substitute struct {
	original string
	// pipe stays open, so that no other file gets its number.
	pipe *os.File
}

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
	substitutes.Store(path, substitute{original, reader})
	return path, nil
}

// pipeDocument leaves it to Benthos to report unset variables, as its flags say.
func pipeDocument(original string, doc configtext.Document) (string, error) {
	for _, name := range doc.Unset {
		doc.Text += "\n# ${" + name + "}"
	}
	return pipeText(original, doc.Text)
}

// withOriginalPaths makes a message of Benthos's name the user's files.
func withOriginalPaths(text string) string {
	return substitutePath.ReplaceAllStringFunc(text, func(path string) string {
		found, _ := substitutes.Load(path)
		known, _ := found.(substitute)
		return cmp.Or(known.original, path)
	})
}
