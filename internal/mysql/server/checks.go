package server

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/tablefilter"
)

const shortRetention = 24 * time.Hour

// CheckLogging finds what would keep changes out of the binlog, or from this account.
// Files does so for the grant that it needs.
func (c *Conn) CheckLogging(h Host) (findings preflight.Findings) {
	findings = c.checkGrants()
	if !c.Variables.HasBinlog() {
		findings.Fail(failure.Stopf("the binlog is off").WithFix("%s", h.binlogOnFix()))
	}
	if format := c.Variables["binlog_format"]; format != "ROW" && format != "" {
		findings.Fail(failure.Stopf("binlog_format is %s, so changes are logged as statements and not as rows", format).
			WithFix("%s, and then reconnect the sessions that write", h.setting("binlog_format", "ROW")))
	}
	findings.Fail(c.CheckReplica(h))
	return findings
}

// CheckReplica finds a replica that does not log its updates.
func (c *Conn) CheckReplica(h Host) error {
	v := c.Variables
	if v.LogsReplicaUpdates() {
		return nil
	}
	// MariaDB's SHOW REPLICA STATUS needs a fourth grant.
	sql := "SHOW REPLICA STATUS"
	if v.MariaDB() {
		sql = `SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value <> '0'
			OR Variable_name = 'Slave_heartbeat_period' AND Value + 0 > 0`
	}
	rows, err := c.Query(sql)
	if Code(err) == mysql.ER_PARSE_ERROR {
		rows, err = c.Query("SHOW SLAVE STATUS")
	}
	if len(rows) > 0 {
		variable := "log_replica_updates"
		if v[variable] == "" {
			variable = "log_slave_updates"
		}
		return failure.Stopf("the server is a replica that does not log its updates, so its binlog lacks the primary's changes").
			WithFix("%s, or point dsn at the primary", h.startupSetting(variable, "ON"))
	}
	if Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return nil // reported as a missing grant
	}
	return err
}

// CheckRisks finds what does not prevent reading, but that the operator should know.
func (c *Conn) CheckRisks(h Host, filter tablefilter.Filter) (findings preflight.Findings) {
	warn := func(fix, format string, args ...any) {
		findings.Warn(failure.Stopf(format, args...).WithFix("%s", fix))
	}
	if image := c.Variables["binlog_row_image"]; image != "FULL" && image != "" {
		warn(h.setting("binlog_row_image", "FULL"), "binlog_row_image is %s, so changes will lack columns and be marked partial", image)
	}
	if !c.Variables.HasGTID() {
		warn(h.gtidFix(), "GTIDs are off, so a switch to another primary will stop the pipeline")
	}
	h.findShortRetention(warn)
	if encrypted, ok := c.client.Conn.Conn.(*tls.Conn); ok && encrypted.ConnectionState().Version < tls.VersionTLS12 {
		warn("upgrade it to MySQL 5.7.28 or later, and list TLSv1.2 in its tls_version",
			"the server has only %s, which is obsolete", tls.VersionName(encrypted.ConnectionState().Version))
	}
	if row, err := c.status(); err == nil && row[2]+row[3] != "" {
		warn("take binlog_do_db and binlog_ignore_db out of its option file, if they leave out a followed database",
			"the server does not log every database (only: %q; never: %q)", row[2], row[3])
	}
	findings.Fail(c.findCascades(h, filter, warn))
	findings.Fail(c.findIdlePatterns(filter, warn))
	return findings
}

type warnFunc func(fix, format string, args ...any)

func (h Host) findShortRetention(warn warnFunc) {
	switch kept := h.Retention; {
	case h.isGuess && kept == nil:
		warn("GRANT SELECT ON mysql.rds_configuration, or set binlog_retention",
			"the account may not see how long the binlog is kept, and by default Amazon keeps none")
	case h.isGuess:
		warn(h.retentionFix(), "Aliyun does not show how long the binlog is kept; by default that is %v, and a longer outage loses changes", *kept)
	case kept == nil || *kept >= shortRetention:
	case *kept == 0:
		warn(h.retentionFix(), "binlog files are not kept for any time, so even a short outage may lose changes")
	default:
		warn(h.retentionFix(), "binlog files are kept for only %v, and a longer outage loses changes", *kept)
	}
}

func (c *Conn) findCascades(h Host, filter tablefilter.Filter, warn warnFunc) error {
	native := c.Variables["innodb_native_foreign_keys"]
	if native == "OFF" {
		return nil // from MySQL 9.6 cascades are logged, unless foreign keys are handed back to InnoDB
	}
	children, err := schema.CascadingTables(c.Query, c.Variables.dialect())
	var atRisk []string
	for _, name := range children {
		if filter.Match(name.Database, name.Table) {
			atRisk = append(atRisk, name.String())
		}
	}
	fix := "change those rows explicitly before their parent, or repeat the cascade in the sink"
	if native == "ON" {
		fix = h.startupSetting("innodb_native_foreign_keys", "OFF")
	}
	if len(atRisk) > 0 {
		warn(fix, "the server does not log the rows that a foreign-key cascade changes, so they will be missing for %s", strings.Join(atRisk, ", "))
	}
	return err
}

func (c *Conn) findIdlePatterns(filter tablefilter.Filter, warn warnFunc) error {
	if len(filter.Include) == 0 {
		return nil
	}
	tables, err := c.Tables()
	if err != nil {
		return fmt.Errorf("listing the tables: %w", err)
	}
	for _, pattern := range filter.Include {
		if !slices.ContainsFunc(tables, func(name schema.Name) bool { return pattern.Regexp.MatchString(name.String()) }) {
			warn("correct it, or grant SELECT on the table, unless the table is yet to be created",
				"the pattern %s matches no table that the account can see", pattern.Text)
		}
	}
	return nil
}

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
// It asks once, for the checks that follow a login.
func (c *Conn) privileges() (string, error) {
	if c.granted != "" {
		return c.granted, nil
	}
	grants, err := c.Query("SHOW GRANTS")
	for _, row := range grants {
		list, _, _ := strings.Cut(row[0], " ON ")
		c.granted += list + "\n"
	}
	return c.granted, err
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
