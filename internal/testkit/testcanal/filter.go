package testcanal

import (
	"regexp"
	"strings"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
)

// compileFilter splits at every comma, as the older releases do.
func compileFilter(filter string) (*regexp.Regexp, error) {
	return regexp.Compile("(?i)^" + strings.ReplaceAll(filter, ",", "$|^") + "$")
}

// passes is the parser's choice. It never filters a statement that it finds no table in.
func passes(filter *regexp.Regexp, h *pb.Header) bool {
	return filter == nil || h.GetTableName() == "" || h.EventType == pb.EventType_QUERY ||
		filter.MatchString(strings.ToLower(h.SchemaName+"."+h.TableName))
}
