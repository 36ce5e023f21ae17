package engine

import (
	"cmp"
	"reflect"
	"runtime/debug"
)

const (
	benthosModule = "github.com/redpanda-data/benthos/v4"
	// supportedVersion must be the one in go.mod. Raise it once this package's tests pass.
	supportedVersion = "v4.60.0"
)

// versionError says how the linked Benthos differs from the supported one.
type versionError string

func (e versionError) Error() string {
	return "this binary has a Benthos that Sluice does not fit: " + string(e) +
		"; fix: build it again after `go get " + benthosModule + "@" + supportedVersion + "`, with no replace directive for that module"
}

// errVersion, unless it is nil, fails every command and the build of every component.
var errVersion = checkVersion(BenthosVersion())

// BenthosVersion is the linked version. It is empty if the build has no record of it.
func BenthosVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == benthosModule {
				return module.Version
			}
		}
	}
	return ""
}

func checkVersion(linked string) error {
	if linked != "" && linked != supportedVersion {
		return versionError("it is " + linked)
	}
	return nil
}

// lacking is for a Benthos that passed for the supported version, as a fork can.
func lacking(owner reflect.Type, name string) versionError {
	return versionError(owner.String() + "." + name + " is missing or has changed")
}

// offsetOf finds an unexported field that is used too often for reflection. It
// runs before main, so it must not panic.
func offsetOf(owner reflect.Type, name string, want reflect.Type) uintptr {
	found, _ := owner.FieldByName(name)
	if found.Type != want {
		errVersion = cmp.Or[error](errVersion, lacking(owner, name))
	}
	return found.Offset
}

// recoverVersionError turns a panic of field or invoke into an error.
func recoverVersionError(err *error) {
	switch cause := recover().(type) {
	case nil:
	case versionError:
		*err = cause
	default:
		panic(cause)
	}
}
