package server

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/input_canal/schema"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/tablefilter"
)

const shortRetention = 24 * time.Hour

func quoteText(text string) string {
	return "'" + strings.NewReplacer(`'`, `''`, `\`, `\\`).Replace(text) + "'"
}

func (c *Conn) missingGrant(privilege, purpose string) error {
	account := quoteText(c.config.User) + "@'%'"
	if row, err := c.row("SELECT CURRENT_USER()"); err == nil {
		at := strings.LastIndexByte(row[0], '@')
		account = quoteText(row[0][:max(at, 0)]) + "@" + quoteText(row[0][at+1:])
	}
	return failure.Stopf("the account may not %s", purpose).WithFix("GRANT %s ON *.* TO %s;", privilege, account)
}

// setting is the statement that changes a variable, and keeps it changed where the server can.
func (v Variables) setting(assignment string) string {
	if v.MariaDB() {
		return "SET GLOBAL " + assignment + "; (and the same in its option file)"
	}
	return "SET PERSIST " + assignment + ";"
}

// CheckLogging finds what would keep changes out of the binlog, or from this account.
func (c *Conn) CheckLogging(v Variables) (findings preflight.Findings) {
	findings = c.checkGrants()
	if v["log_bin"] != "ON" {
		findings.Fail(failure.Stopf("the binlog is off").
			WithFix("put log_bin=binlog and server_id=1 in the server's option file, remove skip-log-bin, and restart it"))
	} else {
		_, err := c.Files()
		findings.Fail(err)
	}
	if format := v["binlog_format"]; format != "ROW" && format != "" {
		findings.Fail(failure.Stopf("binlog_format is %s, so changes are logged as statements and not as rows", format).
			WithFix("%s then reconnect the sessions that write", v.setting("binlog_format = 'ROW'")))
	}
	findings.Fail(c.CheckReplica(v))
	return findings
}

// checkGrants reads SHOW GRANTS, which includes active roles. REPLICATION
// CLIENT has other names and implied forms, so listing the files tests that.
func (c *Conn) checkGrants() (missing preflight.Findings) {
	rows, err := c.Query("SHOW GRANTS")
	if err != nil {
		return preflight.Findings{{Err: err}}
	}
	has := func(privileges ...string) bool {
		return slices.ContainsFunc(rows, func(row []string) bool {
			granted, _, _ := strings.Cut(row[0], " ON ")
			return slices.ContainsFunc(append(privileges, "ALL PRIVILEGES"), func(p string) bool { return strings.Contains(granted, p) })
		})
	}
	if !has("SELECT") {
		missing.Fail(c.missingGrant("SELECT", "read table definitions"))
	}
	if !has("REPLICATION SLAVE", "REPLICATION REPLICA") {
		missing.Fail(c.missingGrant("REPLICATION SLAVE", "read the binlog"))
	}
	return missing
}

// CheckReplica finds a replica that does not log its updates.
func (c *Conn) CheckReplica(v Variables) error {
	if v.LogsReplicaUpdates() {
		return nil
	}
	// MariaDB's SHOW REPLICA STATUS needs a fourth grant.
	sql, variable := "SHOW REPLICA STATUS", "log_replica_updates"
	if v.MariaDB() {
		sql, variable = `SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value <> '0'
			OR Variable_name = 'Slave_heartbeat_period' AND Value + 0 > 0`, "log_slave_updates"
	}
	rows, err := c.Query(sql)
	if Code(err) == mysql.ER_PARSE_ERROR {
		rows, err = c.Query("SHOW SLAVE STATUS")
	}
	if len(rows) > 0 {
		return failure.Stopf("the server is a replica that does not log its updates, so its binlog lacks the primary's changes").
			WithFix("put %s=ON in its option file and restart it, or point dsn at the primary", variable)
	}
	if Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return nil // reported as a missing grant
	}
	return err
}

// CheckRisks finds what does not prevent reading, but that the operator should know.
func (c *Conn) CheckRisks(v Variables, filter tablefilter.Filter) (findings preflight.Findings) {
	warn := func(fix, format string, args ...any) {
		findings.Warn(failure.Stopf(format, args...).WithFix("%s", fix))
	}
	if image := v["binlog_row_image"]; image != "FULL" && image != "" {
		warn(v.setting("binlog_row_image = 'FULL'"), "binlog_row_image is %s, so changes will lack columns and be marked partial", image)
	}
	if !v.HasGTID() {
		warn("set gtid_mode=ON and enforce_gtid_consistency=ON", "GTIDs are off, so a switch to another primary will stop the pipeline")
	}
	if kept := v.Retention(); kept > 0 && kept < shortRetention {
		warn(v.setting("binlog_expire_logs_seconds = 604800"), "binlog files are kept for only %v, and a longer outage loses changes", kept)
	}
	if row, err := c.status(); err == nil && row[2]+row[3] != "" {
		warn("take binlog_do_db and binlog_ignore_db out of its option file, if they leave out a followed database",
			"the server does not log every database (only: %q; never: %q)", row[2], row[3])
	}

	children, err := schema.CascadingTables(c.Query)
	findings.Fail(err)
	var atRisk []string
	for _, name := range children {
		if filter.Match(name.Database, name.Table) {
			atRisk = append(atRisk, name.String())
		}
	}
	if len(atRisk) > 0 {
		warn("change those rows explicitly before their parent, or repeat the cascade in the sink",
			"the server does not log the rows that a foreign-key cascade changes, so they will be missing for %s", strings.Join(atRisk, ", "))
	}
	findings.Fail(c.findIdlePatterns(filter, warn))
	return findings
}

func (c *Conn) findIdlePatterns(filter tablefilter.Filter, warn func(fix, format string, args ...any)) error {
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
