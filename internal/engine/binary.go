package engine

import (
	"io"
	"maps"
	"net/http"
	"os"
	"reflect"
	"sync"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/sirupsen/logrus"
)

// field gives an unexported field of the struct that pointer leads to.
func field(pointer any, name string) reflect.Value {
	value := reflect.ValueOf(pointer).Elem().FieldByName(name)
	return reflect.NewAt(value.Type(), unsafe.Pointer(value.UnsafeAddr())).Elem()
}

type router interface {
	RegisterEndpoint(path, description string, handler http.HandlerFunc)
}

// Route is one of the HTTP server's.
type Route struct {
	Path, Description string
	// Public is set for one from RegisterEndpoint, which authenticates its callers itself.
	Public bool
}

// Guard wraps the handler of a route.
type Guard func(route Route, handler http.HandlerFunc) http.HandlerFunc

type guardedRouter struct {
	router
	guard Guard
}

func (g guardedRouter) RegisterEndpoint(path, description string, handler http.HandlerFunc) {
	_, public := ourRoutes.Load(description)
	g.router.RegisterEndpoint(path, description, g.guard(Route{Path: path, Description: description, Public: public}, handler))
}

// ourRoutes holds descriptions, since Benthos changes a path on its way here.
var ourRoutes sync.Map

// GuardEndpoints passes each HTTP route, present and future, through guard, and
// returns the server that has them. It must be given the binary's resources,
// before any stream is built.
func GuardEndpoints(res *service.Resources, guard Guard) *http.Server {
	registry := field(managerOf(res), "apiReg")
	server := registry.Interface().(router)
	guarded := guardedRouter{router: server, guard: guard}
	registry.Set(reflect.ValueOf(guarded))

	descriptions := field(server, "endpoints").Interface().(map[string]string)
	for path, handler := range maps.Clone(field(server, "handlers").Interface().(map[string]http.HandlerFunc)) {
		guarded.RegisterEndpoint(path, descriptions[path], handler)
	}
	return field(server, "server").Interface().(*http.Server)
}

// HasStream reports whether streams mode still has the named stream, running or
// not. Outside streams mode the one stream is always there.
func HasStream(summary *service.RunningStreamSummary, name string) bool {
	read := field(summary, "c").Elem().MethodByName("Read")
	return !read.IsValid() || name == "" || read.Call([]reflect.Value{reflect.ValueOf(name)})[1].IsNil()
}

type logFilter func(string) string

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
// to any destination. It also keeps the log off stdout, where Benthos would mix
// it with the messages of any output but a bare `stdout`.
func FilterLog(filter func(string) string) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		earlier := field(builder, "outLoggerFn").Interface().(func(*service.Logger))
		service.CLIOptOnLoggerInit(func(log *service.Logger) {
			logger := field(field(log, "m").Interface(), "entry").Interface().(*logrus.Entry).Logger
			if logger.AddHook(logFilter(filter)); logger.Out == os.Stdout {
				logger.SetOutput(os.Stderr)
			}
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
		hook := field(builder, "opts").Elem().FieldByName(name)
		earlier := reflect.ValueOf(hook.Interface())
		option(builder)
		added := reflect.ValueOf(hook.Interface())
		hook.Set(reflect.MakeFunc(hook.Type(), func(args []reflect.Value) []reflect.Value {
			if failed := added.Call(args); !failed[0].IsNil() {
				return failed
			}
			return earlier.Call(args)
		}))
	}
}

// PrintTo redirects what Benthos's commands print, the log included.
func PrintTo(stdout, stderr io.Writer) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		options := field(builder, "opts").Elem()
		options.FieldByName("Stdout").Set(reflect.ValueOf(stdout))
		options.FieldByName("Stderr").Set(reflect.ValueOf(stderr))
	}
}
