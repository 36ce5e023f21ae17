package engine

import (
	"os"
	"reflect"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

const versionFix = "fix: build it again after `go get " + benthosModule + "@" + supportedVersion + "`"

func TestTheSupportedVersionIsThatOfGoMod(t *testing.T) {
	module, err := os.ReadFile("../../go.mod")
	require.NoError(t, err)
	require.Contains(t, string(module), benthosModule+" "+supportedVersion+"\n")
	require.NoError(t, errVersion)
	require.NoError(t, checkVersion(supportedVersion))
}

// unreachable panics if any of its hooks is called.
type unreachable struct{ Interceptor }

func TestAnotherVersionRunsNoCommandAndBuildsNothing(t *testing.T) {
	t.Cleanup(func() { errVersion = nil })
	errVersion = checkVersion("v4.99.0")

	code, err := RunCLI(t.Context(), nil, service.CLIOptSetArgs("connect", "run"))
	require.Equal(t, 1, code)
	require.ErrorContains(t, err, "it is v4.99.0; "+versionFix)

	builder := service.NewEnvironment().NewStreamBuilder()
	require.NoError(t, builder.SetYAML("input: {generate: {mapping: root = 1, count: 1}}\noutput: {drop: {}}\nlogger: {level: none}"))
	stream, err := builder.Build()
	require.NoError(t, err)
	Intercept(stream.Resources(), unreachable{})
	require.ErrorIs(t, stream.Run(t.Context()), errVersion)
}

func TestAMissingFieldOrMethodIsAnErrorThatNamesIt(t *testing.T) {
	for name, option := range map[string]service.CLIOptFunc{
		"common.CLIOpts.Renamed":        func(b *service.CLIOptBuilder) { field(b, "opts", "Renamed") },
		"service.CLIOptBuilder.Renamed": func(b *service.CLIOptBuilder) { invoke(b, "Renamed") },
	} {
		_, err := RunCLI(t.Context(), nil, option)
		require.ErrorContains(t, err, name+" is missing or has changed; "+versionFix)
	}

	t.Cleanup(func() { errVersion = nil })
	offsetOf(reflect.TypeFor[service.Message](), "part", reflect.TypeFor[int]())
	require.ErrorContains(t, errVersion, "service.Message.part is missing or has changed")
}
