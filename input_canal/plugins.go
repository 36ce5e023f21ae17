// Package inputcanal registers both inputs that carry MySQL's changes.
package inputcanal

import (
	_ "github.com/sluice/sluice/input_canal/canalserver" // canal_server
	_ "github.com/sluice/sluice/input_canal/mysqlbinlog" // mysql_binlog
)
