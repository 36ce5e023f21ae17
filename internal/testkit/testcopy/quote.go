package testcopy

import "strings"

// Quote makes a name fit for Target's statements.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
