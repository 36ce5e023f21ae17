package server

import (
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/failure"
)

// Every connection is set up here, so that no default of the server or of its
// init_connect changes what Sluice reads.

const unlimited = "18446744073709551615"

// basics are on every server, and must hold before anything is read from it.
// A snapshot needs the server's own zone for some tables.
const basics = "SET NAMES utf8mb4 COLLATE utf8mb4_general_ci, sql_mode = 'ALLOW_INVALID_DATES', autocommit = 1, " +
	"sql_select_limit = " + unlimited + ", max_join_size = " + unlimited + ", " + DefaultZone + " = @@time_zone, time_zone = '+00:00'"

// DefaultZone is a variable with the time zone that the connection began in.
const DefaultZone = "@default_zone"

// settings are made where the server has them.
var settings = []struct{ name, value string }{
	{"transaction_isolation", "'REPEATABLE-READ'"},
	{"tx_isolation", "'REPEATABLE-READ'"},
	{"completion_type", "'NO_CHAIN'"},
	{"sql_big_selects", "ON"},
	{"sql_buffer_result", "OFF"},
	{"system_versioning_asof", "DEFAULT"},
	// MySQL logs my_row_id in any case.
	{"show_gipk_in_create_table_and_information_schema", "ON"},
	// Some refusals can be told apart only by their text.
	{"lc_messages", "'en_US'"},
	{"max_execution_time", "0"},
	{"max_statement_time", "0"},
	// A sink may hold up a result, or leave a connection idle, for long.
	{"net_write_timeout", "86400"},
	{"wait_timeout", "28800"},
}

func (c *Conn) setUp() error {
	_, err := c.Query(basics)
	if err == nil {
		err = c.readVariables()
	}
	// A server may accept an expired password, and then refuse every query.
	if Code(err) == mysql.ER_MUST_CHANGE_PASSWORD {
		return c.config.explainLogin(err)
	}
	if err != nil {
		return fmt.Errorf("setting up the connection: %w", err)
	}
	if c.Variables.dialect().IsMySQLBefore(50700) {
		return failure.Stopf("the server is MySQL %s, and Sluice needs 5.7 or later", c.Variables["version"]).
			WithFix("upgrade it, or read it through canal_server")
	}
	var assignments []string
	for _, setting := range settings {
		if _, exists := c.Variables[setting.name]; exists {
			assignments = append(assignments, setting.name+" = "+setting.value)
		}
	}
	if _, err := c.Query("SET " + strings.Join(assignments, ", ")); err != nil {
		return fmt.Errorf("setting up the connection: %w", err)
	}
	return nil
}
