package mapper_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// generator makes mappings and documents over a few names, so that they often meet.
type generator struct{ *rand.Rand }

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) name() string { return g.oneOf("a", "b", "c") }

func (g generator) repeat(most int, separator string, next func() string) string {
	all := make([]string, g.IntN(most+1))
	for i := range all {
		all[i] = next()
	}
	return strings.Join(all, separator)
}

func (g generator) document(depth int) string {
	space := g.oneOf("", "", "", "", " ", "\n\t")
	switch kind := g.IntN(10); {
	case depth > 0 && kind < 4+depth:
		return "{" + space + g.repeat(6, ","+space, func() string {
			name := g.oneOf("a", "b", "c", "a", "b", "c", "d", "e", "0", `\u0061`, "a.b", "", "é", `\"`, "\u2028", `\ud800`)
			return `"` + name + `"` + space + ":" + space + g.document(depth-1)
		}) + "}"
	case depth > 0 && kind < 8:
		return "[" + g.repeat(3, ",", func() string { return g.document(depth - 1) }) + space + "]"
	}
	return g.oneOf("null", "true", "false", "0", "-0", "7", "1.50", "1E+400", "18446744073709551616", "9007199254740993", `""`, `"a"`, `"b"`,
		`"<&>"`, `"\/\b\f\n\u00e9\u0000"`, "\"\u2029\x7f\"", `"\ud83d\ude00\udc00"`, `"杭州"`, `"`+strings.Repeat("long ", 40)+`"`)
}

// body is mostly an object, and now and then not JSON.
func (g generator) body() string {
	text := fmt.Sprintf(`{"b":%s,"a":%s,"z":%s,"c":%s}`, g.document(3), g.document(4), g.document(1), g.document(2))
	switch at := g.IntN(len(text)); g.IntN(30) {
	case 0:
		return text[:at]
	case 1:
		return text[:at] + g.oneOf("\xff", ",", "}", `"`, "\x01", "\\", "1") + text[at:]
	case 2:
		return g.oneOf(text+text, "", strings.Repeat("[", 70)+text+strings.Repeat("]", 70))
	case 3, 4:
		return g.document(2)
	}
	return text
}

func (g generator) path(most int) string {
	return g.repeat(most, "", func() string {
		return "." + g.oneOf(g.name(), g.name(), g.name(), g.name(), g.name(), g.oneOf("0", "d", `"a.b"`, `"*"`, `"-"`))
	})
}

// template has E for an expression, P for a path, and N and Q for a name and a quoted path.
func (g generator) expand(template string, depth int) string {
	var text strings.Builder
	for _, c := range template {
		switch c {
		case 'E':
			text.WriteString(g.expression(depth - 1))
		case 'P':
			text.WriteString(g.path(2))
		case 'N':
			text.WriteString(g.name())
		case 'Q':
			text.WriteString(`"` + g.name() + g.oneOf("", "", "."+g.name()) + `"`)
		case 'S':
			text.WriteString(g.statement(depth - 1))
		default:
			text.WriteRune(c)
		}
	}
	return text.String()
}

func (g generator) expression(depth int) string {
	switch kind := g.IntN(10); {
	case depth <= 0 && kind < 8, kind < 2:
		return g.expand(g.oneOf("this.NP", "this.NP", "this.N", "thisP", "rootP", "$v.or(this.N)P", "$vP", "NP"), 0)
	case depth <= 0:
		return g.expand(g.oneOf("1", "2.5", `"a"`, "null", "deleted()", "@m", `meta("m")`, "@", "json(Q)", "content()", "(1000000000000000000000.0)", "(0.0000001)", "{}", `"\xff"`,
			`0.ts_parse("2006").catch(0.ts_tz("UTC"))`, `"NaN".number()`, "errored()", `{"a":1}`), 0)
	case kind < 8: // what the flow follows
		return g.expand(g.oneOf("E.or(E)", "E.without(Q)", "E.without(Q, Q)", "(E | E)", "(E)P", "E.catch(E)", `{"a": E, "b": E}`, `{"N": E}.N`,
			"E.with(Q, Q)", `E.assign({"N": E})`, `E.merge({"N": E})`, "(if E.exists(Q) { E } else { E })", "(if E == null { E })",
			`(if this.N.type() == "object" { E } else if E != null { E })`, "(match { this.exists(Q) => E, _ => E })",
			"(match {\n E == null => E\n {} => E\n})"), depth)
	}
	return g.expand(g.oneOf("E.keys()", "E.length()", "E.string()", "E.type()", "[E, E]", "(E == E)", "(E + 1)", "E.merge(E)", "E.assign(E)", "E.get(Q)",
		"E.(N | N)", "E.(x -> xP)", "E.(x -> E)", "E.catch(e -> e)", "E.not_empty()", "E.without(E)", `E.apply("m")`, "{E: E}", "E.collapse()",
		"(match E { this == null => E, _ => E })", "[E].map_each(x -> [x, E])", "[E].map_each(thisP)", `E.bloblang("root = this.a")`, "throw(E.string())"), depth)
}

func (g generator) statement(depth int) string {
	if depth > 1 && g.IntN(8) == 0 {
		return g.expand("if E != null {\n S\n} else {\n S\n S\n}", depth)
	}
	return g.expand(g.oneOf("root = E", "root = E", "root.NP = E", "root.NP = E", "root.N = E", "root.NP = deleted()", "NP = E", "let v = E", "let v = E",
		g.oneOf("meta m = E", "meta = E", "meta m = deleted()")), depth)
}

func (g generator) mapping() string {
	if g.IntN(20) == 0 {
		return g.expression(2)
	}
	text := g.oneOf("", g.expand("let v = E\n", 1)) + g.statement(1+g.IntN(3)) + "\n" + g.repeat(3, "\n", func() string { return g.statement(1 + g.IntN(2)) })
	if strings.Contains(text, "apply") {
		return g.expand("map m {\n root = E\n}\n", 1) + text
	}
	return text
}
