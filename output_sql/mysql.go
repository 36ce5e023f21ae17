package sqlwriter

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/mysql/schema"
)

type mysqlTarget struct{ config *mysql.Config }

func parseMySQLURL(dsn string, secure *tls.Config) (target, error) {
	parsed, err := url.Parse(dsn)
	if err != nil || parsed.Host == "" || parsed.Fragment != "" || strings.Contains(parsed.Path+parsed.RawQuery, "@") {
		return nil, errDSN
	}
	password, _ := parsed.User.Password()
	return parseMySQL(fmt.Sprintf("%s:%s@tcp(%s)/%s?%s", parsed.User.Username(), password, parsed.Host, strings.TrimPrefix(parsed.EscapedPath(), "/"), parsed.RawQuery), secure)
}

func parseMySQL(dsn string, secure *tls.Config) (target, error) {
	if strings.HasSuffix(dsn, ")") {
		dsn += "/"
	}
	config, err := mysql.ParseDSN(dsn)
	if err != nil { // which can quote a piece of the password
		return nil, errDSN
	}
	config.MultiStatements, config.ParseTime, config.RejectReadOnly, config.Logger = true, false, true, &mysql.NopLogger{}
	config.Timeout, config.MaxAllowedPacket = cmp.Or(config.Timeout, connectTimeout), 1<<30
	if secure != nil {
		config.TLS, config.AllowFallbackToPlaintext = secure, false
	}
	return mysqlTarget{config}, nil
}

func (t mysqlTarget) String() string { return "MySQL at " + t.config.Addr }

func (t mysqlTarget) scope() string { return t.config.DBName }

// witnessSQL gives 1 on the server to which the writer with this witness is connected.
func witnessSQL(witness string) string { return "SELECT IS_USED_LOCK('" + witness + "') IS NOT NULL" }

// lenientMode takes a zero id and any date as the source had them.
const lenientMode = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"

// mysqlSetup keeps any default of the server from changing a value.
const mysqlSetup = `SET NAMES utf8mb4;
SET SESSION sql_mode = 'STRICT_ALL_TABLES,` + lenientMode + `', time_zone = '+00:00', autocommit = 1,
  foreign_key_checks = 0, unique_checks = 1, sql_safe_updates = 0, sql_auto_is_null = 0, sql_big_selects = 1, sql_select_limit = 18446744073709551615,
  sql_quote_show_create = 1, completion_type = 'NO_CHAIN', wait_timeout = 31536000;
SELECT VERSION(), DATABASE(), @@lower_case_table_names, @@max_allowed_packet, CURRENT_USER(), @@explicit_defaults_for_timestamp, @@local_infile`

const mysqlKnown = `; SELECT COLLATION_NAME FROM information_schema.COLLATIONS
UNION ALL SELECT CONVERT(PLUGIN_NAME USING utf8) FROM information_schema.PLUGINS WHERE PLUGIN_TYPE = 'DATA TYPE'`

type mysqlServer struct {
	serverFacts
	pool    *sql.DB
	conn    *sql.Conn
	dialect schema.Dialect
	// known has the server's collations, and its types that others lack.
	known map[string]bool
	// parents are the tables whose children follow a delete or an update. It is nil until asked for.
	parents map[change.Name]bool
	// loadName is the file that LOAD DATA asks the driver for. It is empty if the server has that turned off.
	loadName string
}

func (t mysqlTarget) connect(ctx context.Context, witness string) (server, error) {
	connector, err := mysql.NewConnector(t.config)
	if err != nil {
		return nil, failure.Stopf("%w", err).WithFix("correct %s", fieldDSN)
	}
	m := &mysqlServer{pool: sql.OpenDB(connector)}
	m.conn, err = m.pool.Conn(ctx)
	if err == nil {
		err = m.setUp(ctx, witness)
	}
	if err != nil {
		m.close()
		return nil, loginFailure(m, err)
	}
	return m, nil
}

func (m *mysqlServer) setUp(ctx context.Context, witness string) error {
	answers, err := m.query(ctx, mysqlSetup+", GET_LOCK("+literal(m, witness)+", 0)"+mysqlKnown)
	if err != nil {
		return err
	}
	row := answers[len(answers)-2][0]
	m.known = map[string]bool{}
	for _, name := range answers[len(answers)-1] {
		m.known[name[0]] = true
	}
	m.dialect = schema.DialectOf(row[0])
	maxPacket, _ := strconv.Atoi(row[3])
	user, host, _ := strings.Cut(row[4], "@")
	m.serverFacts = serverFacts{
		defaultSchema: row[1], foldsNames: row[2] != "0", maxPacket: maxPacket - 1024, mayRelax: true, user: literal(m, user) + "@" + literal(m, host),
		begin: "BEGIN", idType: "varbinary(191)", bytesType: "mediumblob", tableOptions: " ENGINE=InnoDB",
	}
	if row[6] == "1" {
		m.loadName = rand.Text()
	}
	if row[5] == "0" { // or else a TIMESTAMP would get ON UPDATE CURRENT_TIMESTAMP
		_ = m.exec(ctx, "SET SESSION explicit_defaults_for_timestamp = 1") // where that is refused, columnSQL gives it a default
	}
	return nil
}

func (m *mysqlServer) facts() *serverFacts { return &m.serverFacts }

func (m *mysqlServer) close() {
	if m.conn != nil {
		_ = m.conn.Close()
	}
	_ = m.pool.Close()
}

func (m *mysqlServer) exec(ctx context.Context, sql string) error {
	_, err := m.conn.ExecContext(ctx, sql)
	return err
}

func (m *mysqlServer) query(ctx context.Context, text string) (all results, err error) {
	rows, err := m.conn.QueryContext(ctx, text)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for more := true; more; more = rows.NextResultSet() {
		columns, _ := rows.Columns() // Err tells of a failure
		values, places := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range values {
			places[i] = &values[i]
		}
		var result [][]string
		for rows.Next() {
			if err := rows.Scan(places...); err != nil {
				return nil, err
			}
			row := make([]string, len(values))
			for i := range values {
				row[i] = values[i].String
			}
			result = append(result, row)
		}
		all = append(all, result)
	}
	return all, rows.Err()
}

func (*mysqlServer) faultOf(err error) fault {
	if errors.Is(err, errLoad) {
		return faultSetup
	}
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if !ok {
		return faultPassing
	}
	switch answer.Number {
	case 1062, 1586, 1690: // duplicates, and the guard of upsertSQL
		return faultConflict
	case 1216, 1217, 1451, 1452, 1761, 1762, 3008:
		return faultForeignKey
	case 1265, 1300, 1366, 1411, 1526, 3037, 3643, 3819, 6138: // values and checks that have no class of their own
		return faultValue
	case 1364, 1524, 1820, 1862, 3118, 3159, 3750, 4151: // a column with no default, logins, a missing primary key
		return faultSetup
	case 1021, 1114, 1203, 1205, 1226, 1290, 1317, 1792, 1836, 1927: // full, busy, read-only or killed
		return faultPassing
	}
	return faultOfState(string(answer.SQLState[:]))
}

func isDenied(err error) bool {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && (answer.Number == 1044 || answer.Number == 1142 || answer.Number == 1143)
}

func (*mysqlServer) quote(name string) string { return schema.Quote(name) }

func (*mysqlServer) appendText(dst []byte, text string) []byte { return appendQuoted(dst, text) }

func (*mysqlServer) appendBytes(dst, value []byte) []byte {
	return appendQuoted(append(dst, "_binary"...), jsonscan.String(value))
}

func (*mysqlServer) readBytes(text string) []byte { return []byte(text) }

func (m *mysqlServer) lockSQL(name string) string {
	return "SELECT GET_LOCK(" + literal(m, name) + ", 1)"
}

func (m *mysqlServer) evict(ctx context.Context, lock string) error {
	answers, err := m.query(ctx, "SELECT IS_USED_LOCK("+literal(m, lock)+")")
	if err != nil || answers[0][0][0] == "" {
		return err
	}
	const unknownThread = 1094
	err = m.exec(ctx, "KILL "+answers[0][0][0])
	if answer, ok := errors.AsType[*mysql.MySQLError](err); ok && answer.Number == unknownThread {
		return nil
	}
	return err
}

func (*mysqlServer) checksSQL(on checks) string {
	mode := lenientMode
	if !on.isLenient {
		mode += ",STRICT_ALL_TABLES"
	}
	return fmt.Sprintf("SET foreign_key_checks = %t, sql_mode = '%s'", on.foreignKeys, mode)
}

// upsertSQL needs a guard even for the key, since the row that is met may have
// another one, and share only a unique value.
func (m *mysqlServer) upsertSQL(b *binding, guarded []*column) string {
	incoming := func(c *column) string { return "VALUES(" + c.quoted + ")" }
	var assignments []string
	if first := b.key[0].quoted; len(guarded) > 0 {
		same := joined(guarded, " AND ", func(c *column) string { return m.sameSQL(c, c.quoted, incoming(c)) })
		assignments = append(assignments, fmt.Sprintf("%s = IF(~0 + (NOT (%s)), %[1]s, %[1]s)", first, same)) // which overflows
	} else if len(b.assigned) == 0 {
		assignments = append(assignments, first+" = "+first)
	}
	for _, c := range b.assigned {
		assignments = append(assignments, c.quoted+" = "+incoming(c))
	}
	return " ON DUPLICATE KEY UPDATE " + strings.Join(assignments, ", ")
}

// deleteSQL keeps the server from scanning a small table, which would lock the rows of other workers.
// FORCE INDEX alone lets it scan the index, unless the condition also has a column outside that.
func (*mysqlServer) deleteSQL(b *binding) string {
	t := b.table
	other := slices.IndexFunc(t.columns, func(c *column) bool { return !c.isGenerated && !slices.Contains(b.key, c) })
	if !b.isKeyUnique || other < 0 || !t.uniques[0].isPrimary || !t.uniques[0].key().isOn(keyOfColumns(b.key)) {
		return "DELETE FROM " + t.quoted + " WHERE "
	}
	return fmt.Sprintf("DELETE %s FROM %[1]s FORCE INDEX (PRIMARY) WHERE ISNULL(%s) < 2 AND ", t.quoted, t.columns[other].quoted)
}

func (*mysqlServer) sameSQL(c *column, a, b string) string {
	return exactly(c, a) + " <=> " + exactly(c, b)
}

// exactly is an expression in a form that equals only the very same value, as a column or as a literal.
func exactly(c *column, expression string) string {
	if strings.HasPrefix(c.sqlType, "bit") {
		return "CAST(" + expression + " AS UNSIGNED)"
	}
	switch c.class {
	case classText:
		return "CAST(CONVERT(" + expression + " USING utf8mb4) AS BINARY)"
	case classJSON:
		return "CAST(CAST(" + expression + " AS JSON) AS BINARY)"
	case classBytes, classVector:
		return "CAST(" + expression + " AS BINARY)"
	case classDate, classDateTime: // as text, since a cast makes NULL of a zero date
		return "CAST(RPAD(REPLACE(CONCAT(" + expression + "), '.', ''), 25, '0') AS BINARY)"
	case classTime:
		return "CAST(" + expression + " AS TIME(6))"
	}
	return expression
}

func (*mysqlServer) keylessSQL(t *table, columns []*column) keylessSQL {
	var same []string
	for i, c := range columns {
		same = append(same, fmt.Sprintf("%s <=> _sluice_rows.c%d", exactly(c, t.quoted+"."+c.quoted), i))
	}
	on := strings.Join(same, " AND ")
	return keylessSQL{
		value: func(c *column, literal string) string {
			if c.class == classInteger { // a UNION of signed and unsigned integers is wrong in 5.7
				return "CAST(" + literal + " AS DECIMAL(20,0))"
			}
			return exactly(c, literal)
		},
		list: func(rows [][]string) string {
			for i := range columns {
				rows[0][i] += fmt.Sprint(" AS c", i)
			}
			rows[0][len(columns)] += " AS n"
			return "(" + joined(rows, " UNION ALL ", func(row []string) string { return "SELECT " + strings.Join(row, ",") }) + ") _sluice_rows"
		},
		count: func(list string) string {
			return "SELECT _sluice_rows.n, COUNT(*) FROM " + t.quoted + " JOIN " + list + " ON " + on + " GROUP BY 1"
		},
		deleteAll: func(list string) string {
			return "DELETE " + t.quoted + " FROM " + t.quoted + " JOIN " + list + " ON " + on
		},
		deleteSome: func(condition string, count int) string {
			return fmt.Sprintf("DELETE FROM %s WHERE %s LIMIT %d", t.quoted, condition, count)
		},
	}
}
