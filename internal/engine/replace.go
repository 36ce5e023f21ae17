package engine

import "github.com/redpanda-data/benthos/v4/public/service"

// Replacements holds components that are built in place of the stock ones of the
// same name. Lint and the docs still go by the stock ones.
var Replacements = service.NewEmptyEnvironment()

var replacements = anEnv

func init() {
	defer recoverVersionError(&errVersion)
	replacements = as(anEnv, field(Replacements, "internal").Interface())
}

func isReplaced(kind, name string) bool {
	_, found := replacements.GetDocs(name, ofType(aComponentSpec.Type, kind))
	return found
}
