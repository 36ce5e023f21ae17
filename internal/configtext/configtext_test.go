package configtext

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
)

func init() {
	spec := service.NewConfigSpec().Fields(
		service.NewStringField("text"), service.NewStringListField("texts"), service.NewStringMapField("headers"),
		service.NewIntField("int"), service.NewIntListField("ints"), service.NewFloatField("float"), service.NewBoolField("bool"),
		service.NewAnyField("any"), service.NewBloblangField("code"), service.NewObjectField("object", service.NewStringField("text")))
	service.MustRegisterInput("probe", spec, nil)
}

// reader has one variable, V.
func reader(value string) Variables {
	return func(name string) (string, bool) {
		if name != "V" {
			return "", false
		}
		return value, true
	}
}

// probeOf reads the fields of the probe, and checks that what follows them keeps its line.
func probeOf(t *testing.T, fields, value string) (probe map[string]any) {
	t.Helper()
	text := "input:\n  probe:\n    " + strings.ReplaceAll(fields, "\n", "\n    ") + "\noutput: {}\n"
	doc, err := reader(value).Read([]byte(text))
	require.NoError(t, err, fields)
	require.False(t, reference.MatchString(doc.Text), doc.Text)
	require.Equal(t, strings.Count(text, "\n"), Get(doc.Root, "output").Line, doc.Text)
	require.NoError(t, Get(Get(doc.Root, "input"), "probe").Decode(&probe), doc.Text)
	return probe
}

func FuzzAValueStaysText(f *testing.F) {
	for _, value := range []string{
		"!Passw0rd", "#abc12", "&abc", "@dmin", "0123456", "123456", "*x", "a: b", "a #b", `"a"`, "it's", `a\nb\`, "null", "~", "1e3", "true",
		"two\nlines\n", "", " a ", "[a, b]", "{a: b}", "${V}", "${{V}}", "{V}", "- a", "|", "%", "\t\r\x00\u0085\u2028\uFEFF", "密码", "plain",
	} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, v string) {
		if !utf8.ValidString(v) {
			t.Skip()
		}
		for fields, want := range map[string]any{
			"text: ${V}":                              v,
			"text: ${V} # ${V}":                       v,
			`text: "${V}"`:                            v,
			"text: '${V}'":                            v,
			"text: &a !!str ${V}":                     v,
			"text: u:${V}@tcp(db)/${V}":               "u:" + v + "@tcp(db)/" + v,
			"text: $${V}":                             "$" + v,
			`text: "\"\\${V}\t\\"`:                    `"\` + v + "\t\\",
			"text: ' it''s ${V}'' '":                  " it's " + v + "' ",
			"text: é\n  ${V}\n\n  b":                  "é " + v + "\nb",
			"text: | # a | b\n  ${V}\n  # b":          v + "\n# b\n",
			"text: >-\n\n  a\n  ${V}":                 "\na " + v,
			"texts:\n- ${V}\n- |2\n    ${V}":          []any{v, "  " + v + "\n"},
			`texts: [a, "${V}", 'b${V}', c${V}]`:      []any{"a", v, "b" + v, "c" + v},
			"headers: {a: ${V}, b: c}":                map[string]any{"a": v, "b": "c"},
			"object: {text: ${V}}":                    map[string]any{"text": v},
			"headers: {a: &x ${V}, b: *x}":            map[string]any{"a": v, "b": v},
			"headers:\n  <<: {a: ${V}}\n  <x${V}: ok": map[string]any{"a": v, "<x" + v: "ok"},
		} {
			if len(v) > 100 && strings.Contains(fields, "<x") {
				continue // YAML limits the length of a key
			}
			key, _, _ := strings.Cut(fields, ":")
			require.Equal(t, want, probeOf(t, fields, v)[key], fields)
		}
		if v != "" && !strings.Contains(v, ",") {
			require.Equal(t, []any{v}, probeOf(t, "texts: [${V}]", v)["texts"])
		}
	})
}

func TestOtherFieldsReadAValueAsYAML(t *testing.T) {
	for _, c := range []struct {
		fields, value string
		want          any
	}{
		{"int: ${V}", "12", 12},
		{"int: ${V}000", "12", 12000},
		{`int: "${V}"`, "0x10", 16},
		{"int: ${UNSET}", "", nil},
		{"float: ${V}", "1e3", 1000.0},
		{"bool: ${V}", "true", true},
		{"texts: ${V}", "[a, 012]", []any{"a", "012"}},
		{"texts: ${V}", `["a, b", 'c''d']`, []any{"a, b", "c'd"}},
		{"texts: ${V}", "[]", []any{}},
		{"texts: ${V}", "", nil},
		{"texts: [x, ${V}]", "shop.*, *.orders,", []any{"x", "shop.*", "*.orders"}},
		{"texts: [${V}]", "", []any{}},
		{"ints: [${V}]", "1, 2", []any{1, 2}},
		{"ints: ${V}", "- 1\n- 2", []any{1, 2}},
		{"headers: ${V}", "{a: b,\n c: '${d}'}", map[string]any{"a": "b", "c": "${d}"}},
		{"any: ${V}", "5", 5},
		{"any: ${V}", "0123", "0123"},
		{"any: ${V}", "#abc", "#abc"},
		{"any: '${V}'", "5", "5"},
		{"any: ${V}", `{"a": [1]}`, map[string]any{"a": []any{1}}},
		{"text: ${V:b}", "", "b"},
		{`text: "${V:a\tb}"`, "", "a\tb"},
		{"texts: ${V:[a, b]}", "", []any{"a", "b"}},
		{"text: ${V:${! @table }}", "", "${! @table }"},
		{"text: ${V:b}", "#a", "#a"},
		{"text: ${V|base64decode}", "I2EKYg==", "#a\nb"},
		{"text: ${V:I2E=|base64decode}", "", "#a"},
		{"text: ${{V}} ${{V:b}} ${{!c}}", "a", "${V} ${V:b} ${{!c}}"},
		{"code: |\n  root.a = ${V}\n  root.b = 1", `this.a + "b"`, "root.a = this.a + \"b\"\nroot.b = 1\n"},
		{"code: |\n  root.a = \"\\\"${V}\"", "a\"\\\nb", `root.a = "\"a\"\\\nb"` + "\n"},
		{"code: |\n  root.a = \"\"\"${V}\"\"\"", "a\nb", "root.a = \"\"\"a\nb\"\"\"\n"},
		{"code: ${V}", "root.a = 1\nroot.b = 2", "root.a = 1\nroot.b = 2"},
	} {
		key, _, _ := strings.Cut(c.fields, ":")
		require.Equal(t, c.want, probeOf(t, c.fields, c.value)[key], c.fields)
	}
}

func TestAnAnchorTakesTheTypeOfItsUse(t *testing.T) {
	doc, err := reader("123").Read([]byte("spare: &x ${V}\ninput: {probe: {text: *x}}"))
	require.NoError(t, err)
	require.Equal(t, "!!str", Get(doc.Root, "spare").Tag)
}

func TestOnlyAVariableInUseIsMissed(t *testing.T) {
	doc, err := reader("").Read([]byte("a: ${A} ${A} ${B:} ${V} # ${C} ${D|nonsense}"))
	require.NoError(t, err)
	require.Equal(t, []string{"A"}, doc.Unset)
}

func TestErrorsGiveTheLineAndNoValue(t *testing.T) {
	for _, c := range []struct{ fields, value, want string }{
		{"int: ${V}", "Qz7", "line 3: the variable V does not give a whole number, which int takes"},
		{"bool: ${V}", "*Qz7", "line 3: the variable V does not give true or false"},
		{"texts: ${V}", "[Qz7", "line 3: the variable V does not give a list"},
		{"object: ${V}", "Qz7", "line 3: the variable V does not give a mapping"},
		{"text: ${V|base64decode}", "Qz7", "line 3: the variable V is not base64"},
		{"text: ${V|rot13}", "Qz7", "is not a function"},
		{"text: ${V}", "Qz7\xff", "not UTF-8"},
		{"text: *${V}", "Qz7", "unknown anchor 'V'"},
		{"text: a\n    int: 1\n    'text': b", "", `line 5 repeats the key "text" of line 3`},
		{"any: [{a: 1,\n      a: 2}]", "", `line 4 repeats the key "a" of line 3`},
		{"headers: ${V}", "{Qz7: a, Qz7: b}", "line 3 repeats the key from a variable"},
		{"text: ${V}${V}", strings.Repeat("a", MaxBytes/2), "more than"},
	} {
		_, err := reader(c.value).Read([]byte("input:\n  probe:\n    " + c.fields))
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "Qz7")
	}
}

func TestAMergeIsNoRepeat(t *testing.T) {
	_, err := reader("").Read([]byte("a: &a {k: 1}\nb: &b {k: 2}\nc: {<<: *a, <<: *b, k: 3}"))
	require.NoError(t, err)
}

var sampleConfigs = []string{
	"input:\n  probe:\n    text: ${V}\n    code: |\n      root = \"${V}\"\n\n    texts: [${V}, '${V}']\n",
	"\uFEFFa: &a\r\n  - \"x ${V}\r\n    y\"\r\n  - >+\r\n    ${V}\r\n\r\nb: *a # ${V}\r\n? ${V}\r\n: c",
	"a: &a {k: 1.5, t: 2027-01-02 23:00:00, b: !!binary aGk=, n: }\nc: {<<: *a, d: [*a, '${{V}}', -0x1F]}",
}

// FuzzRead compares Read with putting the value into the parsed scalars.
func FuzzRead(f *testing.F) {
	for _, text := range sampleConfigs {
		f.Add(text)
	}
	const value, word = " #a: \"b'\n\\", "Word0fTheTest"
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := reader(value).Read([]byte(text))
		want, wantErr := parse(strings.ReplaceAll(strings.TrimLeft(text, "\uFEFF"), "${V}", word))
		isSimple := utf8.ValidString(text) && strings.Count(text, "$") == strings.Count(text, "${V}") && !strings.Contains(text, word)
		if err != nil || wantErr != nil || !isSimple || strings.Contains(text, "probe") {
			return
		}
		scalars := func(root *yaml.Node) (all []string) {
			for node := range descend(root) {
				if node.Kind == yaml.ScalarNode {
					all = append(all, strings.ReplaceAll(node.Value, word, value))
				}
			}
			return all
		}
		require.Equal(t, scalars(want), scalars(doc.Root), doc.Text)
	})
}

func FuzzFormat(f *testing.F) {
	for _, text := range sampleConfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		root, err := ReadVerbatim([]byte(text))
		var want, got any
		if err != nil || root.Decode(&want) != nil {
			return
		}
		formatted, err := Format(root)
		require.NoError(t, err)
		require.False(t, reference.MatchString(formatted), formatted)
		again, err := parse(formatted)
		require.NoError(t, err, formatted)
		require.NoError(t, again.Decode(&got), formatted)
		// As YAML, in which NaN equals itself.
		wantText, _ := yaml.Marshal(want)
		gotText, _ := yaml.Marshal(got)
		require.ElementsMatch(t, strings.Split(string(wantText), "\n"), strings.Split(string(gotText), "\n"), formatted)
		require.Equal(t, root.Line, again.Line, formatted)
	})
}
