package charset

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

type listedCollation struct {
	id            int
	name, charset string
	isDefault     bool
}

func listCollations(t *testing.T, server *testserver.MySQL) (list []listedCollation) {
	from := "COLLATION_NAME FROM information_schema.COLLATIONS"
	if server.Flavor == testserver.MariaDB {
		from = "FULL_COLLATION_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY"
	}
	for _, row := range server.Query(t, "SELECT ID, IS_DEFAULT, "+from+" ORDER BY ID") {
		id, err := strconv.Atoi(row[0])
		require.NoError(t, err)
		name := strings.Replace(row[2], "utf8_", "utf8mb3_", 1)
		charset, _, _ := strings.Cut(name, "_")
		list = append(list, listedCollation{id, name, charset, row[1] == "Yes" && charset != "utf8mb4"})
	}
	return list
}

func TestGenerateCollations(t *testing.T) {
	if !*generate {
		t.Skip("needs -generate")
	}
	ofMySQL := listCollations(t, testserver.SharedMySQL(t, testserver.MySQL9))
	ofMariaDB := listCollations(t, testserver.SharedMySQL(t, testserver.MariaDB))
	var out []byte
	write := func(c listedCollation, servers string) {
		if c.isDefault {
			servers += " default"
		}
		out = fmt.Appendln(out, c.id, c.name, servers)
	}
	for _, c := range ofMySQL {
		if slices.Contains(ofMariaDB, c) {
			write(c, "both")
		} else {
			write(c, "mysql")
		}
	}
	for _, c := range ofMariaDB {
		if !slices.Contains(ofMySQL, c) {
			write(c, "mariadb")
		}
	}
	require.NoError(t, os.WriteFile("collations.txt", out, 0o600))
}

func TestCollationNamesMatchTheServers(t *testing.T) {
	for _, flavor := range testserver.AllFlavors {
		for _, c := range listCollations(t, testserver.SharedMySQL(t, flavor)) {
			assert.Equal(t, c.name, CollationName(c.id, flavor == testserver.MariaDB), flavor)
			assert.Equal(t, c.name, KnownCollation(c.name), flavor)
			assert.Equal(t, c.isDefault, DefaultCollation(c.charset) == c.name, "%s on %s", c.name, flavor)
		}
	}
}
