package sqlwriter

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/internal/failure"
)

type postgresTarget struct{ config *pgconn.Config }

func parsePostgres(dsn string, secure *tls.Config) (target, error) {
	config, err := pgconn.ParseConfig(dsn)
	if err != nil || strings.Contains(config.Database, "@") { // the error can quote a piece of the password
		return nil, errDSN
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "sluice")
	if secure != nil {
		config.TLSConfig, config.Fallbacks = secure.Clone(), nil
		config.TLSConfig.ServerName = cmp.Or(secure.ServerName, config.Host)
	}
	return postgresTarget{config}, nil
}

func (t postgresTarget) String() string {
	return "PostgreSQL at " + net.JoinHostPort(t.config.Host, strconv.Itoa(int(t.config.Port)))
}

func (postgresTarget) scope() string { return "" }

// postgresSetup keeps any default of the server from changing a value, or from losing a commit.
const postgresSetup = `SET client_encoding = 'UTF8'; SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET IntervalStyle = 'postgres'; SET extra_float_digits = 3;
SET bytea_output = 'hex'; SET statement_timeout = 0; SET jit = off;
SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off';
SELECT current_schema(), current_user`

type postgresServer struct {
	serverFacts
	conn *pgconn.PgConn
}

func (t postgresTarget) connect(ctx context.Context, _ string) (server, error) {
	p := &postgresServer{}
	var err error
	p.conn, err = pgconn.ConnectConfig(ctx, t.config)
	if err != nil {
		return nil, loginFailure(p, err)
	}
	answers, err := p.query(ctx, postgresSetup)
	if err != nil {
		p.close()
		return nil, err
	}
	row := answers[len(answers)-1][0]
	// Providers give the right in ways of their own, so it is tried.
	mayRelax := p.exec(ctx, p.checksSQL(checks{})) == nil
	p.serverFacts = serverFacts{
		isPostgres: true, defaultSchema: row[0], maxPacket: 1<<30 - 1024, mayRelax: mayRelax, user: p.quote(row[1]),
		begin: "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE", idType: "text", bytesType: "bytea",
	}
	return p, nil
}

// loginFailure is a stop if the server has refused the account or the database.
func loginFailure(s server, err error) error {
	if s.faultOf(err) == faultSetup {
		return failure.Stopf("%w", err).WithFix("correct the user, the password or the database in %s", fieldDSN)
	}
	return err
}

func (p *postgresServer) facts() *serverFacts { return &p.serverFacts }

func (p *postgresServer) close() { _ = p.conn.Conn().Close() }

func (p *postgresServer) exec(ctx context.Context, sql string) error {
	return p.conn.Exec(ctx, sql).Close()
}

func (*postgresServer) copySQL(b *binding, count int) string {
	const copyFrom = 256 // the least rows for which COPY is worth its own request
	if count < copyFrom {
		return ""
	}
	return "COPY " + b.table.quoted + b.list + " FROM STDIN"
}

func (p *postgresServer) copyFrom(ctx context.Context, sql string, rows io.Reader) error {
	_, err := p.conn.CopyFrom(ctx, rows, sql)
	return err
}

func (p *postgresServer) query(ctx context.Context, sql string) (all results, err error) {
	answers, err := p.conn.Exec(ctx, sql).ReadAll()
	for _, answer := range answers {
		if !answer.CommandTag.Select() {
			continue
		}
		result := make([][]string, len(answer.Rows))
		for i, values := range answer.Rows {
			for _, value := range values {
				result[i] = append(result[i], string(value))
			}
		}
		all = append(all, result)
	}
	return all, err
}

func (*postgresServer) faultOf(err error) fault {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return faultPassing
	}
	switch answer.Code {
	case "23505", "23P01", "21000", "22012": // duplicates, one key twice in a statement, and the guard of upsertSQL
		return faultConflict
	case "23503", "23001":
		return faultForeignKey
	case "54000": // too long for an index
		return faultValue
	}
	return faultOfState(answer.Code)
}

func (*postgresServer) quote(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

func (*postgresServer) appendText(dst []byte, text string) []byte {
	return appendQuoted(append(dst, 'E'), text)
}

func (*postgresServer) appendBytes(dst, value []byte) []byte {
	return append(hex.AppendEncode(append(dst, `E'\\x`...), value), '\'')
}

func (*postgresServer) readBytes(text string) []byte {
	data, _ := hex.DecodeString(strings.TrimPrefix(text, `\x`)) // which bytea_output asks for
	return data
}

// lockClass is the first half of the key of Sluice's advisory locks.
const lockClass = 0x51c1ce

func lockKey(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) >> 1 }

func (*postgresServer) lockSQL(name string) string {
	return fmt.Sprintf("SELECT pg_try_advisory_lock(%d, %d)::int", lockClass, lockKey(name))
}

func (p *postgresServer) evict(ctx context.Context, lock string) error {
	return p.exec(ctx, fmt.Sprintf(`SELECT pg_terminate_backend(pid), pg_sleep(0.1) FROM pg_locks
WHERE locktype = 'advisory' AND granted AND classid = %d AND objid = %d AND objsubid = 2 AND pid <> pg_backend_pid()
AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, lockClass, lockKey(lock)))
}

func (*postgresServer) checksSQL(on checks) string {
	if on.foreignKeys {
		return "SET LOCAL session_replication_role = origin"
	}
	return "SET LOCAL session_replication_role = replica"
}

func (p *postgresServer) upsertSQL(b *binding, guarded []*column) string {
	text := " ON CONFLICT (" + joined(b.key, ", ", (*column).quotedName) + ") DO "
	assigned := b.assigned
	if len(assigned) == 0 && len(guarded) == 0 {
		return text + "NOTHING"
	}
	if len(assigned) == 0 {
		assigned = b.key
	}
	text += "UPDATE SET " + joined(assigned, ", ", func(c *column) string { return c.quoted + " = excluded." + c.quoted })
	if len(guarded) > 0 {
		same := joined(guarded, " AND ", func(c *column) string {
			return fmt.Sprintf("t.%s::text IS NOT DISTINCT FROM excluded.%[1]s::text", c.quoted)
		})
		text += " WHERE 1 / (" + same + ")::int = 1"
	}
	return text
}

func (*postgresServer) deleteSQL(b *binding) string {
	return "DELETE FROM " + b.table.quoted + " WHERE "
}

func (*postgresServer) sameSQL(c *column, a, b string) string {
	return fmt.Sprintf("%s::text IS NOT DISTINCT FROM (%s::%s)::text", a, b, c.sqlType)
}

// keylessSQL compares rows as text, since that can be hashed whatever their types, NULL included.
func (*postgresServer) keylessSQL(t *table, columns []*column) keylessSQL {
	on := "ROW(" + joined(columns, ", ", func(c *column) string { return "t." + c.quoted }) + ")::text = d.r"
	return keylessSQL{
		value: func(c *column, literal string) string { return literal + "::" + c.sqlType },
		list: func(rows [][]string) string {
			return "(VALUES " + joined(rows, ",", func(row []string) string {
				return "(ROW(" + strings.Join(row[:len(columns)], ",") + ")::text," + row[len(columns)] + ")"
			}) + ") d(r, n)"
		},
		count: func(list string) string {
			return "SELECT d.n, count(*) FROM " + t.quoted + " t JOIN " + list + " ON " + on + " GROUP BY d.n"
		},
		deleteAll: func(list string) string { return "DELETE FROM " + t.quoted + " t USING " + list + " WHERE " + on },
		deleteSome: func(condition string, count int) string {
			return fmt.Sprintf("DELETE FROM %s WHERE (tableoid, ctid) IN (SELECT tableoid, ctid FROM %[1]s WHERE %s LIMIT %d)", t.quoted, condition, count)
		},
	}
}
