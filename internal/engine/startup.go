package engine

import (
	"net/http"
	"reflect"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// AfterConfigParse adds to the hook of an earlier CLIOptOnConfigParse, which a
// second use of that option would replace.
func AfterConfigParse(run func(*service.ParsedConfig) error) service.CLIOptFunc {
	return func(builder *service.CLIOptBuilder) {
		hook := field(builder, "opts").Elem().FieldByName("OnManagerInitialised")
		first := reflect.ValueOf(hook.Interface())
		service.CLIOptOnConfigParse(run)(builder)
		second := reflect.ValueOf(hook.Interface())
		hook.Set(reflect.MakeFunc(hook.Type(), func(args []reflect.Value) []reflect.Value {
			if failed := first.Call(args); !failed[0].IsNil() {
				return failed
			}
			return second.Call(args)
		}))
	}
}

// RegisterGuardedEndpoint is RegisterEndpoint for a route that GuardEndpoints
// covers, like Benthos's own.
func RegisterGuardedEndpoint(res *service.Resources, path, description string, handler http.HandlerFunc) {
	managerOf(res).(router).RegisterEndpoint(path, description, handler)
}
