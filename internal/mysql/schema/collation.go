package schema

import (
	"strings"

	"github.com/sluice/sluice/internal/charset"
)

// mariaDBWithCollationMap is the first version with character_set_collations,
// which can give any charset another default.
const mariaDBWithCollationMap = 110200

// collationSpec is what a statement says of the collation of a column, a table or a database.
type collationSpec struct {
	// isGiven is set by CHARACTER SET too. Without it the collation is inherited.
	isGiven bool
	// isNamed is set by COLLATE.
	isNamed bool
	// suffix is the name after the charset, which may be inherited. It is empty if unsure.
	suffix string
}

func suffixOf(collation string) string {
	_, suffix, _ := strings.Cut(collation, "_")
	return suffix
}

// imply notes a charset's default. Servers differ on whether that undoes an earlier COLLATE.
func (s *collationSpec) imply(collation string) {
	s.isGiven, s.suffix = true, suffixOf(collation)
	if s.isNamed {
		s.suffix = ""
	}
}

// name notes a COLLATE, or the BINARY attribute. Servers differ on which of two wins.
func (s *collationSpec) name(suffix string) {
	if s.isNamed && s.suffix != suffix {
		suffix = ""
	}
	*s = collationSpec{isGiven: true, isNamed: true, suffix: suffix}
}

// in is the collation for a charset, or empty if unsure.
func (s collationSpec) in(charsetName, otherwise string) string {
	if !s.isGiven {
		return otherwise
	}
	return charset.KnownCollation(charsetName + "_" + s.suffix)
}

// defaultCollation is that of a charset which the statement names with no COLLATE, or empty if unsure.
func (p *parser) defaultCollation(charsetName string) string {
	switch d := p.dialect; {
	case d.MariaDB && (d.Version == 0 || d.Version >= mariaDBWithCollationMap || p.query.RemapsCollations):
		return ""
	case charsetName != "utf8mb4":
		return charset.DefaultCollation(charsetName)
	case p.query.UTF8MB4Collation == "" && (d.MariaDB || d.IsMySQL57()):
		return "utf8mb4_general_ci"
	}
	return p.query.UTF8MB4Collation
}

// collationOf spells a name from a server as the catalog does. Bytes have no collation.
func collationOf(name string) string {
	if name == binaryCharset {
		return ""
	}
	if suffix, isOld := strings.CutPrefix(name, "utf8_"); isOld {
		name = "utf8mb3_" + suffix
	}
	if shared := charset.KnownCollation(name); shared != "" {
		return shared
	}
	return name
}

// setCollations follows setOptions' choice of charsets.
func (r *rebuild) setCollations(database entry) {
	t := r.table
	if r.old != nil && r.old.Charset == inherited {
		t.Collation = database.collation
	}
	t.Collation = r.collation.in(t.Charset, t.Collation)
	if r.convertTo != "" {
		r.converted = r.convertCollation.in(r.convertTo, "")
		if r.collation.isGiven && t.Collation != r.converted {
			r.converted = "" // servers differ on what each of the two clauses then applies to
		}
		t.Collation = r.converted
	}
	if t.Charset == "" {
		t.Collation = ""
	}
}

// collationFor is that of a newly declared column, whose charset is final.
func (r *rebuild) collationFor(c *Column, spec collationSpec) string {
	switch {
	case c.Charset == "" || c.Charset == binaryCharset:
		return ""
	case r.convertTo == "":
		return spec.in(c.Charset, r.table.Collation)
	case spec.isNamed && spec.in(c.Charset, "") != r.converted:
		return "" // CONVERT TO overrules some such clauses
	}
	return r.converted
}
