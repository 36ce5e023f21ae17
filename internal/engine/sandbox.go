package engine

import (
	"context"
	"reflect"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Sandbox builds streams apart from those that run. It shares no resource,
// route, pipe, metric or log with them.
type Sandbox struct {
	Streams
	closeResources func(context.Context) error
	built          *builds
}

// NewSandbox has the components of s, and resources that are built on first use.
func (s Streams) NewSandbox(p *Parser, resources []Resource) (*Sandbox, error) {
	builder := service.NewResourceBuilder()
	field(builder, "env").Set(reflect.ValueOf(p.env))
	for _, r := range resources {
		list := resourcesOf(builder, r.Kind)
		list.Set(reflect.Append(list, r.labelled()))
	}
	res, closeResources, err := builder.Build()
	if err != nil {
		return nil, err
	}
	manager := reflect.New(s.manager.Type().Elem())
	field(manager.Interface(), "manager").Set(reflect.ValueOf(managerOf(res)))
	streams := field(manager.Interface(), "streams")
	streams.Set(reflect.MakeMap(streams.Type()))
	return &Sandbox{Streams: Streams{manager}, closeResources: closeResources, built: trackAllBuilds(res)}, nil
}

// BuildAlone builds an input or output with an empty path, and joins it to
// nothing. An output then does not connect.
func (s *Sandbox) BuildAlone(c Component) error {
	var body any = c.Config
	if c.Config == nil {
		body = c.Text
	}
	var plugin yaml.Node
	if c.Config != nil || c.Text != "" {
		if err := plugin.Encode(body); err != nil {
			return err
		}
	}
	manager := reflect.ValueOf(managerOf(s.Resources()))
	method := "New" + goNames[c.Kind]
	conf := reflect.New(manager.MethodByName(method).Type().In(0)).Elem()
	conf.FieldByName("Type").SetString(c.Name)
	conf.FieldByName("Plugin").Set(reflect.ValueOf(&plugin))
	return errorIn(invoke(manager, method, conf))
}

// Close ends all that was built. That includes what only a running input would
// have closed, such as its dead-letter output.
func (s *Sandbox) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	s.built.close()
	// Nothing was delivered, so a part that closes badly costs nothing.
	_ = errorIn(invoke(s.manager, "Stop", ctx))
	_ = s.closeResources(ctx)
}
