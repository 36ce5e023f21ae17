package ship

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	fence        = regexp.MustCompile("(?ms)^[ ]*```(\\w*)[^\n]*\n(.*?)^[ ]*```$")
	inlineCode   = regexp.MustCompile("`[^`\n]*`")
	link         = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchors = regexp.MustCompile(`[^\p{L}\p{N} _-]`)
)

func pages(t *testing.T) []string {
	paths := filesIn(t, "docs", ".md")
	top, err := filepath.Glob(filepath.Join(root, "*.md"))
	require.NoError(t, err)
	for _, path := range top {
		paths = append(paths, filepath.Base(path))
	}
	return paths
}

type block struct {
	line int
	text string
}

func blocksOf(t *testing.T, page string, languages ...string) (blocks []block) {
	text := read(t, root, page)
	for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
		for _, language := range languages {
			if text[at[2]:at[3]] == language {
				blocks = append(blocks, block{strings.Count(text[:at[4]], "\n"), text[at[4]:at[5]]})
			}
		}
	}
	return blocks
}

func TestEveryYAMLBlockIsValid(t *testing.T) {
	t.Parallel()
	dir, count := t.TempDir(), 0
	for _, page := range pages(t) {
		for _, b := range blocksOf(t, page, "yaml", "yml") {
			if page == customBinaryPage && strings.Contains(b.text, "shout:") {
				continue // TestCustomBinaries runs it
			}
			// Padded, so that a lint gives the page's own line.
			write(t, filepath.Join(dir, fmt.Sprintf("%s.%d.yaml", page, b.line)), strings.Repeat("\n", b.line)+b.text)
			count++
		}
	}
	report := connect(t, "lint", "--deprecated", "--skip-env-var-check", "--verbose", dir+"/...").Succeeds().Stdout()
	require.Equal(t, count, strings.Count(report, ": OK\n"), report)
	require.NotZero(t, count)
}

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		prose := inlineCode.ReplaceAllString(fence.ReplaceAllString(read(t, root, page), ""), "")
		for _, found := range link.FindAllStringSubmatch(prose, -1) {
			to, err := url.Parse(found[1])
			if !assert.NoError(t, err, page) || to.IsAbs() {
				continue
			}
			target := page
			if to.Path != "" {
				target = filepath.Join(filepath.Dir(page), to.Path)
			}
			_, err = os.Stat(filepath.Join(root, target))
			if assert.True(t, err == nil && filepath.IsLocal(target), "%s links to %s", page, found[1]) && to.Fragment != "" {
				assert.Contains(t, anchorsOf(t, target), to.Fragment, "%s links to %s", page, found[1])
			}
		}
	}
}

// anchorsOf names headings as GitHub does.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	for _, found := range heading.FindAllStringSubmatch(fence.ReplaceAllString(read(t, root, page), ""), -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return anchors
}
