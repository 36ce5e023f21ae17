package server

import "fmt"

// These are the steps that change a server, worded for its provider and version.

// setting changes a variable, and keeps it changed.
func (h Host) setting(name, value string) string {
	switch h.Provider {
	case AmazonRDS:
		return fmt.Sprintf("set %s to %s in the instance's DB parameter group", name, value)
	case AmazonAurora:
		return fmt.Sprintf("set %s to %s in the DB cluster parameter group, and reboot the writer", name, value)
	case Aliyun:
		return fmt.Sprintf("set %s to %s under Parameters in Aliyun's console", name, value)
	case Azure:
		return fmt.Sprintf("set %s to %s under Server parameters in the Azure portal", name, value)
	case CloudSQL:
		return fmt.Sprintf("set the instance's database flag %s to %s", name, value)
	}
	if value[0] > '9' {
		value = quoteText(value)
	}
	if d := h.Variables.dialect(); d.MariaDB || d.IsMySQL57() {
		return fmt.Sprintf("SET GLOBAL %s = %s; (and the same in its option file)", name, value)
	}
	return fmt.Sprintf("SET PERSIST %s = %s;", name, value)
}

// startupSetting changes a variable that takes a restart.
func (h Host) startupSetting(name, value string) string {
	if h.Provider == SelfManaged {
		return fmt.Sprintf("put %s=%s in its option file and restart it", name, value)
	}
	return h.setting(name, value)
}

func (h Host) binlogOnFix() string {
	switch h.Provider {
	case AmazonRDS:
		return "turn on automated backups, with a backup retention period of at least a day"
	case AmazonAurora:
		return h.setting("binlog_format", "ROW")
	case Aliyun: // where only PolarDB can have it off
		return h.setting("loose_polar_log_bin", "ON")
	case Azure:
		return h.setting("log_bin", "ON")
	case CloudSQL:
		return "turn on point-in-time recovery, or on a replica binary logging"
	}
	return "put log_bin=binlog and server_id=1 in the server's option file, remove skip-log-bin, and restart it"
}

func (h Host) gtidFix() string {
	switch {
	case h.Provider == SelfManaged:
		return "set gtid_mode=ON and enforce_gtid_consistency=ON"
	case h.isAmazon():
		return h.setting("enforce_gtid_consistency and gtid-mode", "ON")
	}
	return h.setting("enforce_gtid_consistency and gtid_mode", "ON")
}

// retentionFix keeps the binlog for a week.
func (h Host) retentionFix() string {
	_, countsSeconds := h.Variables["binlog_expire_logs_seconds"]
	switch {
	case h.isAmazon():
		return "CALL mysql.rds_set_configuration('binlog retention hours', 168);"
	case h.Provider == Aliyun:
		return "raise the local log retention in Aliyun's console, and state it in the input, as in `binlog_retention: 168h`"
	case countsSeconds:
		return h.setting("binlog_expire_logs_seconds", "604800")
	}
	return h.setting("expire_logs_days", "7")
}
