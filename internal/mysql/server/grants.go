package server

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/preflight"
)

func quoteText(text string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}

func (c *Conn) account() string {
	row, err := c.row("SELECT CURRENT_USER()")
	if err != nil {
		return quoteText(c.config.User) + "@'%'"
	}
	at := strings.LastIndexByte(row[0], '@')
	return quoteText(row[0][:max(at, 0)]) + "@" + quoteText(row[0][at+1:])
}

func (c *Conn) missingGrant(privilege, purpose string) error {
	return failure.Stopf("the account may not %s", purpose).WithFix("GRANT %s ON *.* TO %s;", privilege, c.account())
}

// privileges joins those in the account's grants, and in the grants of its active roles.
func (c *Conn) privileges() (string, error) {
	var lists []string
	err := c.eachRow("SHOW GRANTS", func(row []string) {
		list, _, _ := strings.Cut(row[0], " ON ")
		lists = append(lists, list)
	})
	return strings.Join(lists, "\n"), err
}

// checkGrants leaves out REPLICATION CLIENT, which has other names and implied
// forms. Listing the files tests that.
func (c *Conn) checkGrants() (missing preflight.Findings) {
	granted, err := c.privileges()
	if err != nil {
		return preflight.Findings{{Err: err}}
	}
	has := func(privilege string) bool {
		return strings.Contains(granted, privilege) || strings.Contains(granted, "ALL PRIVILEGES")
	}
	if !has("SELECT") {
		missing.Fail(c.missingGrant("SELECT", "read table definitions"))
	}
	if !has("REPLICATION SLAVE") && !has("REPLICATION REPLICA") {
		missing.Fail(c.missingGrant("REPLICATION SLAVE", "read the binlog"))
	}
	return missing
}

// CheckColumnGrants finds a followed table of which the account may see only
// some columns. The server then describes it as if it had no others.
func (c *Conn) CheckColumnGrants(follows func(schema.Name) bool) error {
	granted, err := c.privileges()
	if namesColumns := strings.Contains(granted, " ("); err != nil || !namesColumns {
		return err
	}
	tables, err := c.Tables()
	if err != nil {
		return fmt.Errorf("listing the tables: %w", err)
	}
	for _, name := range slices.DeleteFunc(tables, func(name schema.Name) bool { return !follows(name) }) {
		// The second takes a grant on the table, and so covers invisible columns.
		for _, sql := range []string{"SELECT * FROM " + schema.QuoteTable(name) + " LIMIT 0", "SHOW CREATE TABLE " + schema.QuoteTable(name)} {
			switch _, err := c.Query(sql); {
			case isDenied(err):
				return failure.Stopf("the account may read only some columns of %v, so its rows would lack the others", name).
					WithFix("GRANT SELECT ON %s TO %s; or leave it out with exclude_tables", schema.QuoteTable(name), c.account())
			case err != nil && Code(err) == 0:
				return err
			}
		}
	}
	return nil
}

func isDenied(err error) bool {
	return slices.Contains([]uint16{mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR, mysql.ER_DBACCESS_DENIED_ERROR}, Code(err))
}

// isHidden reports whether a query failed on a table that this account lacks.
func isHidden(err error) bool {
	return isDenied(err) || Code(err) == mysql.ER_NO_SUCH_TABLE || Code(err) == mysql.ER_BAD_DB_ERROR
}
