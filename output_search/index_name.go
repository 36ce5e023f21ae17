package search

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/rowsink"
)

const maxIndexBytes = 255

// checkIndexName applies the server's rules, but for letter case. It is not left
// to the server, which takes <name> for date math and can fail the whole request.
func checkIndexName(name string) error {
	if len(name) > maxIndexBytes {
		return fmt.Errorf("%.40q is not an index name: it is over %d bytes long", name, maxIndexBytes)
	}
	if name == "" || strings.ContainsAny(name, `\/*?"<>| ,#:`) || strings.ContainsAny(name[:1], "_-+") || name == "." || name == ".." {
		return fmt.Errorf(`%q is not an index name: leave out spaces and \/*?"<>|,#: and do not start with _, - or +`, name)
	}
	return nil
}

// canMatchAnIndex reports whether some index's name could fit the pattern.
func canMatchAnIndex(pattern string) bool {
	return checkIndexName(strings.ReplaceAll(pattern, "*", "x")) == nil
}

// indexFailure blames the row only if other rows of its table could have an index.
func (w *writer) indexFailure(write *rowsink.Write, cause error) error {
	if pattern, err := w.Pattern(write.Change.Message()); err == nil && canMatchAnIndex(pattern) {
		return failure.Rejectf("%w", cause).WithFix("have %s replace those characters in the row's values", fieldIndex)
	}
	return failure.Stopf("no row of the table can be written: %w", cause).WithFix("change %s, or leave the table out of the input", fieldIndex)
}

// escapeIndex spoils a name with a *, since a pattern has no way to escape one.
func escapeIndex(text string) string { return strings.ReplaceAll(strings.ToLower(text), "*", "?") }

// indexPath is the path of an index or a pattern of them, and what follows it.
func indexPath(index, rest string) string {
	return strings.ReplaceAll(url.PathEscape(index), "%2A", "*") + "/" + rest
}
