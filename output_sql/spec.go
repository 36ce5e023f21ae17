// Package sqlwriter is the sql_writer output, which keeps a copy of tables in MySQL, MariaDB or PostgreSQL.
package sqlwriter

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
	outputName = "sql_writer"

	fieldDSN         = "dsn"
	fieldTable       = "table"
	fieldRow         = "row"
	fieldOnDrop      = "on_drop"
	fieldDDL         = "ddl"
	fieldUnfit       = "unfit_values"
	fieldID          = "id"
	fieldStateSchema = "state_schema"
	fieldTimeout     = "timeout"
	fieldWorkers     = "workers"
	fieldTLS         = "tls"

	defaultStateSchema = "_sluice"
	maxIDLength        = 150
)

// The choices of the settings.
const (
	dropStop, dropDrop, dropKeep  = "stop", "drop", "keep"
	ddlExact, ddlForce, ddlIgnore = "exact", "force", "ignore"
	unfitReject, unfitConvert     = "reject", "convert"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Keeps a copy of tables in MySQL, MariaDB or PostgreSQL.").
		Description("Creates the tables that are missing, writes whole transactions, and follows DDL. The input's position is stored in the target, "+
			"in the transaction that writes the rows, so each change is applied exactly once. See [the guide](../sql-copy.md).").
		Fields(
			service.NewStringField(fieldDSN).
				Description("The target, as `postgres://user:password@host:5432/database`, `mysql://user:password@host:3306/` or `user:password@tcp(host:3306)/`. "+
					"It may have the parameters of pgx or go-sql-driver, such as `?sslmode=verify-full` or `?tls=true`.").
				Secret(),
			service.NewInterpolatedStringField(fieldTable).
				Description("The table that a change goes to, as `database.table`, or in PostgreSQL `schema.table`. With no dot, it is in the database that `dsn` names, "+
					"or in PostgreSQL's current schema. Several source tables may share one.").
				Example("reports.${! @table }").Example(`shop.${! @table.re_replace_all("_[0-9]+$", "") }`).
				Default("${! @database }.${! @table }"),
			service.NewBloblangField(fieldRow).
				Description("Makes the target's row from the source's, which is `this`. The result is an object of columns, and must hold the key. `deleted()` deletes the row.").
				Example(`root = if this.archived == 1 { deleted() } else { this.without("cost") }`).Optional(),
			fields.NewEnum(fieldOnDrop, dropStop, dropDrop, dropKeep).
				Description("What to do when the source drops a table that has a copy. `stop` ends the pipeline there, `drop` drops the copy, and `keep` leaves it as it is.").
				Default(dropStop),
			fields.NewEnum(fieldUnfit, unfitReject, unfitConvert).
				Description("What to do with a value that PostgreSQL cannot hold. `convert` writes NULL for a zero or impossible date, or `-infinity` where the column "+
					"may not be NULL, and U+FFFD for a NUL in text.").
				Default(unfitReject),
			fields.NewEnum(fieldDDL, ddlExact, ddlForce, ddlIgnore).
				Description("`exact` carries each statement to the target, and stops at one that could leave the copy different from its source. "+
					"`force` logs that and carries what it can. `ignore` passes over all statements, TRUNCATE too, for a target that you alter yourself.").
				Default(ddlExact),
			fields.NewText(fieldID, "The name under which the position is stored in the target. By default Sluice finds it by the input's address and tables, "+
				"and asks for this only if it cannot tell two pipelines apart.").Advanced(),
			service.NewStringField(fieldStateSchema).
				Description("The database, or in PostgreSQL the schema, that holds Sluice's own tables. Their names begin with `sluice_`.").
				Default(defaultStateSchema).Advanced(),
			fields.NewDuration(fieldTimeout).
				Description("How long the target may take over a few megabytes of rows, before Sluice connects anew and sends them again. DDL may take any time.").
				Default("2m").Advanced(),
			service.NewIntField(fieldWorkers).
				Description("How many transactions are written at once to a MySQL or MariaDB that is behind, from 1 to 16. They are committed in order. "+
					"With more than one, each takes a further connection.").
				Default(4).Advanced(),
			fields.NewTLS(fieldTLS, "another of these settings is given").
				Description("TLS with your own authority or a client certificate. When it is on, it replaces what `dsn` says of TLS."),
			rowsink.ShadowField(),
		)
}

func init() { plugin.RegisterOutput(outputName, spec(), newWriter) }

type settings struct {
	target target
	// schemaName is nil if table has no dot outside its expressions.
	schemaName, tableName *rowsink.Name
	tableText             string
	mapping               *rowMapping // or nil
	onDrop, ddl           string
	convertsUnfit         bool
	id, stateSchema       string
	timeout               time.Duration
	workers               int
	shadows               *rowsink.Shadows
}

func readSettings(conf *service.ParsedConfig, res *service.Resources) (*settings, error) {
	f := fields.Read(conf)
	s := &settings{
		tableText: f.String(fieldTable), mapping: readMapping(f),
		onDrop: f.Enum(fieldOnDrop, dropStop, dropDrop, dropKeep), ddl: f.Enum(fieldDDL, ddlExact, ddlForce, ddlIgnore),
		convertsUnfit: f.Enum(fieldUnfit, unfitReject, unfitConvert) == unfitConvert,
		id:            strings.TrimSpace(f.String(fieldID)), stateSchema: strings.TrimSpace(f.String(fieldStateSchema)),
		timeout: f.DurationAtLeast(fieldTimeout, 100*time.Millisecond), shadows: rowsink.ReadShadows(f, res),
	}
	s.workers = f.IntAtLeast(fieldWorkers, 1)
	if s.workers > maxWorkers {
		f.Check(fieldWorkers, fmt.Errorf("it must be at most %d", maxWorkers))
	}
	s.schemaName, s.tableName = rowsink.ReadName(f, fieldTable).Cut(".")
	if len(s.id) > maxIDLength {
		f.Check(fieldID, errors.New("it is longer than 150 bytes"))
	}
	if s.stateSchema == "" {
		f.Check(fieldStateSchema, errors.New("it is empty"))
	}
	var err error
	s.target, err = parseDSN(f.String(fieldDSN), f.TLS(fieldTLS))
	f.Check(fieldDSN, err)
	return s, f.Err()
}
