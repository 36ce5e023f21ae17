package canalserver

import (
	"unicode/utf8"

	"github.com/sluice/sluice/internal/jsonscan"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
)

func (v *values) json(dst []byte, c *cell, _ *change.Column) ([]byte, error) {
	if len(c.value) == 0 {
		return append(dst, "null"...), nil
	}
	dst, err := jsonscan.AppendCompact(dst, c.value)
	switch {
	case v.damaged(c.value) || err != nil && !utf8.Valid(c.value):
		return nil, errDamagedText
	case err != nil:
		return nil, failure.Rejectf("%w; canal sends an SQL expression for a partial update", err).
			WithFix("SET PERSIST binlog_row_value_options = '' on MySQL, or read the table with mysql_binlog")
	}
	return dst, nil
}
