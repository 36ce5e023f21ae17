package testcopy

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
)

// reading says how to select a column on each server, with %s for its name, and
// how to bring what comes back to a form that is the same for the same value.
// A text that canonical cannot read stays as it is, and so differs.
type reading struct {
	mysql, postgres string
	canonical       func(string) string
}

// readingOf goes by the source's type.
func readingOf(dataType string) reading {
	switch dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint", "year", "decimal":
		return reading{"CONCAT(%s)", "%s::text", canonicalNumber}
	case "bit":
		return reading{"CONCAT(CAST(%s AS UNSIGNED))", "%s::text", canonicalNumber}
	case "float", "double":
		// MySQL prints only six digits of a FLOAT, but all those of a double.
		return reading{"%s * 1e0", "%s::float8::text", canonicalDouble}
	case "date", "datetime", "timestamp":
		return reading{"CONCAT(%s)", "%s::text", canonicalMoment}
	case "time":
		return reading{"CONCAT(%s)", "extract(epoch FROM %s)::text", canonicalSeconds}
	case "inet4", "inet6": // a cast to text would add the length of a netmask
		return reading{"%s", "%s", strconv.Quote}
	case "json":
		return reading{"%s", "%s::text", canonicalJSON}
	case "binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob", "vector",
		"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon", "geomcollection", "geometrycollection":
		return reading{"%s", "%s", strconv.Quote}
	}
	return reading{"%s", "%s::text", strconv.Quote}
}

func canonicalNumber(text string) string {
	number, ok := new(big.Rat).SetString(text)
	if !ok {
		return strconv.Quote(text)
	}
	digits, _ := number.FloatPrec()
	return number.FloatString(digits)
}

func canonicalDouble(text string) string {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return strconv.Quote(text)
	}
	return strconv.FormatFloat(number, 'g', -1, 64)
}

func canonicalMoment(text string) string {
	text = strings.TrimSuffix(text, "+00")
	if strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return strconv.Quote(text)
}

// canonicalSeconds takes a number of seconds, or a clock such as -838:59:59.5.
func canonicalSeconds(text string) string {
	var hours, minutes, seconds int
	clock, isNegative := strings.CutPrefix(text, "-")
	if _, err := fmt.Sscanf(clock, "%d:%d:%d", &hours, &minutes, &seconds); err == nil {
		_, fraction, _ := strings.Cut(clock, ".")
		text = fmt.Sprintf("%d.%s0", hours*3600+minutes*60+seconds, fraction)
		if isNegative {
			text = "-" + text
		}
	}
	return canonicalNumber(text) + "s"
}

func canonicalJSON(text string) string {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
		return strconv.Quote(text)
	}
	return "JSON " + jsonText(value)
}

func jsonText(value any) string {
	var members []string
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			members = append(members, strconv.Quote(name)+":"+jsonText(value[name]))
		}
		return "{" + strings.Join(members, ",") + "}"
	case []any:
		for _, member := range value {
			members = append(members, jsonText(member))
		}
		return "[" + strings.Join(members, ",") + "]"
	case json.Number:
		return canonicalNumber(value.String())
	case string:
		return strconv.Quote(value)
	case nil:
		return "null"
	}
	return fmt.Sprint(value)
}
