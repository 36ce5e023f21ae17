package schema

import (
	"fmt"
	"strings"
)

// Dialect holds the server's traits that change what DDL means, or how a value reads.
type Dialect struct {
	MariaDB bool `json:"mariadb,omitempty"`
	// LowerCaseNames is set if lower_case_table_names is not 0.
	LowerCaseNames bool `json:"lower_case_names,omitempty"`
	// UTF8IsUTF8MB4 is set if MariaDB's old_mode lacks UTF8_IS_UTF8MB3.
	UTF8IsUTF8MB4 bool `json:"utf8_is_utf8mb4,omitempty"`

	// The rest is not stored, since an upgrade of the server changes it.

	// Version is 50720 for 5.7.20, or 0 if it is unknown.
	Version int `json:"-"`
	// BareJSONDoubles is set if the server prints the double 1.0 in JSON as 1.
	BareJSONDoubles bool `json:"-"`
	// isGuess is set if the server may just as well be MySQL.
	isGuess bool
}

// DialectOf is what a server's version, such as 5.7.20-log, tells.
func DialectOf(version string) Dialect {
	var major, minor, patch int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch) // what is missing stays 0
	d := Dialect{MariaDB: strings.Contains(version, "MariaDB"), Version: major*10000 + minor*100 + patch}
	d.BareJSONDoubles = d.IsMySQLBefore(80004)
	return d
}

// ReadDialect asks the server for its dialect.
func ReadDialect(q Querier) (Dialect, error) {
	rows, err := q("SELECT VERSION(), @@lower_case_table_names, CHARSET(CONVERT('' USING utf8)), JSON_ARRAY(1e0)")
	if err != nil {
		return Dialect{}, fmt.Errorf("reading the server's version: %w", err)
	}
	row := rows[0]
	d := DialectOf(row[0])
	d.LowerCaseNames, d.UTF8IsUTF8MB4, d.BareJSONDoubles = row[1] != "0", row[2] == "utf8mb4", !d.MariaDB && row[3] == "[1]"
	return d, nil
}

// IsMySQLBefore reports whether the server is known to be a MySQL older than a Version.
func (d Dialect) IsMySQLBefore(version int) bool {
	return !d.MariaDB && d.Version > 0 && d.Version < version
}

// IsMySQL57 reports whether the server is from before MySQL 8.
func (d Dialect) IsMySQL57() bool { return d.IsMySQLBefore(80000) }

// isMySQL8 holds for every later MySQL too.
func (d Dialect) isMySQL8() bool { return !d.MariaDB && !d.IsMySQL57() }

// Fold spells a name as the catalog does.
func (d Dialect) Fold(n Name) Name {
	if d.LowerCaseNames {
		return Name{Database: strings.ToLower(n.Database), Schema: n.Schema, Table: strings.ToLower(n.Table)}
	}
	return n
}
