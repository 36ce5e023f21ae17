package canalserver

import (
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/tablefilter"
)

const everyTable = `.*\..*`

// notPortable finds what canal's Perl 5 matcher reads otherwise than Go's. Old
// servers also split a filter at every comma.
var notPortable = regexp.MustCompile(`,|\(\?[^:]|\[:|\\[^dDwWsS[:punct:]]`)

// serverFilter is a canal filter that passes at least the included tables. The
// exact choice is made here, since buffered entries went through an older one.
func serverFilter(include []tablefilter.Pattern) string {
	var expressions []string
	for _, pattern := range include {
		var expression string
		if strings.HasPrefix(pattern.Text, "/") && strings.HasSuffix(pattern.Text, "/") {
			expression = ".*(" + pattern.Regexp.String() + ").*" // canal matches the whole name
		} else {
			expression = strings.ReplaceAll(regexp.QuoteMeta(strings.ReplaceAll(pattern.Text, "`", "")), `\*`, ".*")
		}
		if notPortable.MatchString(expression) {
			return everyTable
		}
		expressions = append(expressions, expression)
	}
	if len(expressions) == 0 {
		return everyTable
	}
	return strings.Join(expressions, ",")
}
