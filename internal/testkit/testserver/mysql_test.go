package testserver

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachFlavorIsTheVersionItClaims(t *testing.T) {
	versions := map[Flavor]string{MySQL57: `^5\.7\.`, MySQL80: `^8\.0\.`, MySQL84: `^8\.4\.`, MySQL9: `^9\.`, MariaDB: `MariaDB`}
	for flavor, version := range versions {
		t.Run(string(flavor), func(t *testing.T) {
			require.Regexp(t, version, StartMySQL(t, flavor).Query(t, "SELECT VERSION()")[0][0])
		})
	}
}
