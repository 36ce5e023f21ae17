package sqlwriter

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
)

const connectTimeout = 10 * time.Second

// target is where a DSN leads.
type target interface {
	// String has no secret.
	String() string
	// scope names the part of the server that holds tables with no schema, where another could be meant.
	scope() string
	// connect also takes a lock named witness, if the server is MySQL.
	connect(ctx context.Context, witness string) (server, error)
}

// parseDSN takes nil if the DSN's own TLS setting holds. Its errors never quote the DSN.
func parseDSN(dsn string, secure *tls.Config) (target, error) {
	dsn = strings.TrimPrefix(strings.TrimSpace(dsn), "jdbc:")
	switch scheme, rest, isURL := strings.Cut(dsn, "://"); {
	case isURL && (strings.EqualFold(scheme, "postgres") || strings.EqualFold(scheme, "postgresql")):
		return parsePostgres("postgres://"+rest, secure)
	case isURL && (strings.EqualFold(scheme, "mysql") || strings.EqualFold(scheme, "mariadb")):
		return parseMySQLURL("mysql://"+rest, secure)
	case strings.Contains(dsn, "tcp(") || strings.Contains(dsn, "unix("):
		return parseMySQL(dsn, secure)
	}
	return nil, errDSN
}

var errDSN = errors.New("write it as postgres://user@host:5432/database, mysql://user@host:3306/ or user@tcp(host:3306)/, with a colon and the password " +
	"after the user; in a URL, percent-encode any of @ : / ? # % in the password")

// results are those of several queries, as text. NULL is empty.
type results [][][]string

// server is one connection to a target, with the SQL that differs between kinds of target.
// A text that it is given may hold several statements.
type server interface {
	exec(ctx context.Context, sql string) error
	query(ctx context.Context, sql string) (results, error)
	close()
	// faultOf sorts the errors of exec and query.
	faultOf(err error) fault

	facts() *serverFacts
	quote(name string) string
	appendText(dst []byte, text string) []byte
	appendBytes(dst, value []byte) []byte
	// readBytes takes a column of bytes in a result.
	readBytes(text string) []byte

	// lockSQL gives 1 if the session has got a lock, or has it. evict ends the session that has it.
	lockSQL(name string) string
	evict(ctx context.Context, lock string) error
	checksSQL(on checks) string
	// upsertSQL follows the rows of an INSERT. It fails the statement rather than
	// overwrite a row that differs in one of the guarded columns.
	upsertSQL(b *binding, guarded []*column) string
	// deleteSQL is a DELETE up to its condition on the key.
	deleteSQL(b *binding) string
	// sameSQL is true if two expressions of a column's type are the very same, or both NULL.
	sameSQL(c *column, a, b string) string
	keylessSQL(t *table, columns []*column) keylessSQL
	// copySQL takes new rows as text, or is empty if INSERT is better for them. copyFrom runs statements that end in it.
	copySQL(b *binding, count int) string
	copyFrom(ctx context.Context, sql string, rows io.Reader) error

	// describe returns nil if there is no such table.
	describe(ctx context.Context, name change.Name) (*table, error)
	definer

	checkWritable(ctx context.Context) error
	// missingGrant is empty if the account may write a table, and create it unless it exists.
	missingGrant(ctx context.Context, name change.Name, exists bool) (string, error)
}

// checks are what the server does about the next rows.
type checks struct {
	// foreignKeys turns their actions on too.
	foreignKeys bool
	// isLenient lets MySQL store the empty value of an ENUM that has no such label.
	isLenient bool
}

// serverFacts are fixed for a connection.
type serverFacts struct {
	isPostgres bool
	// defaultSchema is empty if the DSN names no database.
	defaultSchema string
	foldsNames    bool
	// maxPacket is the longest text that can be sent at once.
	maxPacket int
	// mayRelax is set if foreign keys can be turned off.
	mayRelax bool
	// user is the account, as GRANT takes it.
	user string
	// These are the statement that begins a transaction, and the types in Sluice's own tables.
	begin, idType, bytesType, tableOptions string
}

// fault is what a failed statement says of its cause.
type fault uint8

const (
	// faultUnknown is an answer of the server that is none of the others.
	faultUnknown fault = iota
	faultPassing
	// faultSetup needs an operator: a login, a grant, a table.
	faultSetup
	// The rest are about a row.
	faultValue
	faultConflict
	faultForeignKey
)

func (f fault) isOfRow() bool { return f >= faultValue }

// faultOfState goes by the class of an SQLSTATE.
func faultOfState(state string) fault {
	switch state[:min(len(state), 2)] {
	case "22", "23", "45", "P0":
		return faultValue
	case "28", "42", "3D", "3F", "0A", "2B":
		return faultSetup
	case "08", "40", "53", "55", "57", "58", "25":
		return faultPassing
	}
	return faultUnknown
}

// unfit is the failure of a value that Sluice knows the target cannot hold.
type unfit struct{ error }

func (u unfit) Unwrap() error { return u.error }

func (s *session) faultOf(err error) fault {
	if _, isUnfit := errors.AsType[unfit](err); isUnfit {
		return faultValue
	}
	if failure.IsClassified(err) {
		return faultUnknown
	}
	return s.server.faultOf(err)
}

func quoteTable(s server, name change.Name) string {
	return s.quote(name.Database) + "." + s.quote(name.Table)
}

func literal(s server, text string) string { return string(s.appendText(nil, text)) }

// appendQuoted doubles quotes and backslashes, which keeps text from ending its literal in any mode of any server.
func appendQuoted(dst []byte, text string) []byte {
	dst = append(dst, '\'')
	if strings.IndexByte(text, '\'') < 0 && strings.IndexByte(text, '\\') < 0 {
		return append(append(dst, text...), '\'')
	}
	start := 0
	for i := range len(text) {
		if c := text[i]; c == '\'' || c == '\\' {
			dst, start = append(dst, text[start:i+1]...), i
		}
	}
	return append(append(dst, text[start:]...), '\'')
}

// joined is the texts of some items, with a separator between them.
func joined[T any](items []T, separator string, text func(T) string) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return strings.Join(texts, separator)
}
