package lineproto

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
)

// wantsPoints is how servers refuse an empty body, once they have admitted the request.
var wantsPoints = regexp.MustCompile(`(?i)empty ?body|(write|body) (was|is) empty|requires points|no ?points`)

var _ preflight.Checker = (*output)(nil)

// Check writes no point, which still tests the address, the credentials and
// the database.
func (o *output) Check(ctx context.Context) (findings preflight.Findings) {
	if o.server == nil {
		return nil
	}
	var category string
	if o.dataKit != nil {
		category = o.dataKit.category
	}
	if err := o.server.admits(ctx, category); err != nil {
		return preflight.Findings{{Err: err}}
	}
	if o.dataKit != nil {
		findings = o.server.checkEachCategory(ctx)
	}
	if o.limits != nil {
		found, _ := o.limits.find(ctx) // a server that is away is not told of twice
		for _, risk := range found.risks {
			findings.Warn(risk)
		}
	}
	return findings
}

func (s *server) admits(ctx context.Context, category string) error {
	var body []byte
	if s.target.allOrNothing {
		body = []byte("no_point\n") // InfluxDB 3 would create the database for an empty body
	}
	said, err := s.post(ctx, category, body)
	found, isKnown := causes.Find(said.reason)
	switch {
	case isKnown && found.Class != failure.Reject:
		return err
	case wantsPoints.MatchString(said.reason), body != nil && (said.line == 1 || isKnown):
		return nil
	}
	return err
}

// checkEachCategory matters since DataKit opens each path to other hosts by itself,
// and a handle chooses the category.
func (s *server) checkEachCategory(ctx context.Context) (findings preflight.Findings) {
	var closed []string
	var first error
	for _, category := range categories {
		if err := s.admits(ctx, category); err != nil {
			closed, first = append(closed, category), cmp.Or(first, err)
		}
	}
	if first != nil {
		findings.Warn(fmt.Errorf("points of the categories %s could not be written: %w", strings.Join(closed, ", "), first))
	}
	return findings
}
