package engine

import (
	"io"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/sirupsen/logrus"
)

type logFilter func(string) string

var _ logrus.Hook = logFilter(nil)

func (logFilter) Levels() []logrus.Level { return logrus.AllLevels }

func (filter logFilter) Fire(entry *logrus.Entry) error {
	entry.Message = filter(entry.Message)
	for name, value := range entry.Data {
		switch value := value.(type) {
		case string:
			entry.Data[name] = filter(value)
		case error:
			entry.Data[name] = filter(value.Error())
		}
	}
	return nil
}

// FilterLog passes the text of each log entry through filter, in any format and
// to any destination.
func FilterLog(filter func(string) string) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		earlier := field(builder, "outLoggerFn").Interface().(func(*service.Logger))
		service.CLIOptOnLoggerInit(func(log *service.Logger) {
			field(log, "m", "entry").Interface().(*logrus.Entry).Logger.AddHook(logFilter(filter))
			if earlier != nil {
				earlier(log)
			}
		})(builder)
	}
}

// OnConfigParse is Benthos's option of that name, but it keeps an earlier one.
func OnConfigParse(hook func(*service.ParsedConfig) error) service.CLIOptFunc {
	return chain("OnManagerInitialised", service.CLIOptOnConfigParse(hook))
}

// OnStreamStart is Benthos's option of that name, but it keeps an earlier one.
func OnStreamStart(hook func(*service.RunningStreamSummary) error) service.CLIOptFunc {
	return chain("OnStreamInit", service.CLIOptOnStreamStart(hook))
}

// chain runs the hook that option sets, and then the one that it replaces.
func chain(name string, option service.CLIOptFunc) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		hook := field(builder, "opts", name)
		earlier := reflect.ValueOf(hook.Interface())
		option(builder)
		added := reflect.ValueOf(hook.Interface())
		hook.Set(reflect.MakeFunc(hook.Type(), func(args []reflect.Value) []reflect.Value {
			if failed := added.Call(args); errorIn(failed) != nil {
				return failed
			}
			return earlier.Call(args)
		}))
	}
}

// PrintTo redirects what Benthos's commands print, the log included.
func PrintTo(stdout, stderr io.Writer) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		field(builder, "opts", "Stdout").Set(reflect.ValueOf(stdout))
		field(builder, "opts", "Stderr").Set(reflect.ValueOf(stderr))
	}
}
