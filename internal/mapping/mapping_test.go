package mapping_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/mapping"
)

// summary lists the fields, with * for the whole document, and then the metadata.
func summary(r mapping.Reads) string {
	var names []string
	for _, field := range r.Fields {
		names = append(names, strings.Join(field.Path, "/"))
		if len(field.Path) == 0 {
			names[len(names)-1] = "*"
		}
	}
	for _, name := range r.Metadata {
		names = append(names, "@"+name)
	}
	return strings.Join(names, " ")
}

func TestWhatIsRead(t *testing.T) {
	for source, want := range map[string]string{
		`this.a.b.0 > 1.5 && this."c.d" == "this.e" # this.f`:       "a/b/0 c.d",
		`op == "delete" && from == meta.id && match.x`:              "op from meta/id match/x",
		`json("a.b~1c") + json(path: "d") + json(this.e)`:           "a/b.c d * e",
		`this.a.get("b.c") + this.get("d") + this.e.get($x)`:        "a/b/c d e",
		`this.a."*".b + content()`:                                  "a *",
		`@a + @"b c" + meta("d") + metadata(e) + @.keys()`:          "e @a @b c @d @ @",
		`this.a.any(this.b > c) && this.d.all(x -> x.e > this.f)`:   "a d f",
		`this.a.any(this.b.any(x -> this.c)) && x`:                  "a x",
		`this.a.fold(this.b, this.tally + this.value)`:              "a b",
		`this.a.fold(query: t -> t.tally + c, initial: b)`:          "a c b",
		`this.a.(b | c) + this.d.(x -> x.e + f)`:                    "a d f",
		`this.a.catch(err -> err + b)`:                              "a b",
		`match this.a { this.b => c, _ => json("d") }`:              "a d",
		"match {\n this.a => b\n _ => c\n}":                         "a b c",
		`match if a { b } else { c } { d => e }`:                    "a b c",
		`match this.a { x -> x > this.b => 1 }`:                     "a *",
		`{ a: b, "c": d.replace_all(old: "x", new: e) }`:            "a b d e",
		"let a = b\nmeta c = d\ne.f = $a\nif g { root.h = root.e }": "b d g",
		"map m {\n root = this.a + @b\n}\nroot = c.apply(\"m\")":    "c @b",
		"import \"./maps.blobl\"\nroot = a":                         "* a @",
		`from "./mapping.blobl"`:                                    "* @",
		`this.a == 'x'`:                                             "* @",
	} {
		require.Equal(t, want, summary(mapping.Analyze(source)), source)
	}
}

func TestUseOfTheBatch(t *testing.T) {
	for text, want := range map[string]bool{
		`root = json("a").from(0)`:                       true,
		`root = json("a").from_all()`:                    true,
		`http://host/#it's/${! batch_index() }`:          true,
		`root = "${! batch_size() }"`:                    true, // it may be interpolated text
		"# maps\n  import \"./maps.blobl\"":              true,
		strings.Repeat("(", 40):                          true,
		`root = "batch_index()" # or batch_size()`:       false,
		`root = this.from + from`:                        false,
		`${{! batch_index() }} isn't run`:                false,
		`select 'x' from "table" where date_from(a) > 1`: false,
	} {
		require.Equal(t, want, mapping.AnalyzeAny(text).UsesBatch(), text)
	}
}

func TestSplit(t *testing.T) {
	parts, err := mapping.Split(`{${! if a { "}" } else { {"b":1}.b } }}${{!c}}$${!@d}`)
	require.NoError(t, err)
	require.Equal(t, []mapping.Part{{"{", false}, {`if a { "}" } else { {"b":1}.b }`, true}, {"}${!c}$", false}, {"@d", true}, {"", false}}, parts)

	_, err = mapping.Split("a${! b")
	require.ErrorContains(t, err, "not closed")
	for text, want := range map[string]string{"a": "a false", "a${! b }c": "a true", "a${! b": "a true", "${{!a}}b": "${!a}b false"} {
		fixed, varies := mapping.Prefix(text)
		require.Equal(t, want, fmt.Sprint(fixed, " ", varies))
	}
}

// The names include words that are keywords elsewhere in Bloblang.
var names = []string{"a", "b", "from", "meta", "map", "x"}

// forms are expressions. E stands for another expression, N for a name and P for a path.
var forms = []string{
	`this.P`, `P`, `this."N"`, `json("P")`, `this.get("P")`, `this.N.get("N")`, `@N`, `meta("N")`, `metadata("N")`, `"this.N"`, `1`,
	`[E, E]`, "[\nE, # this.N\nE\n]", `{"k": E}`, `{N.string(): E}`, `(E | E)`, `(E).string()`, "(E).\n  string()", `(E).or(E)`,
	`throw("e").catch(E)`, `throw("e").catch(x -> [x, E])`, `(E).(E)`, `(E).(x -> E)`, `(E).(_ -> E)`, `(x -> E)`,
	`[E].map_each(E)`, `[E].map_each(x -> E)`, `[E].map_each(query: map -> E)`, `[E].fold(E, [this, E])`, `[E].fold(query: x -> [x, E], initial: E)`,
	`[E].filter((E) != null)`, `match E { _ => E }`, `match { _ => E }`, "match E\n{\n x -> (E) != 0 => E\n}", `match (E) { (E) != 0 => E, _ => E }`,
	"if (E) != 0 { E } else { E }", "if P == 0\n{ E }\nelse if true { E }", `"k".replace_all(old: "k", new: (E).string())`,
}

func TestPlainField(t *testing.T) {
	for source, want := range map[string][]string{
		`this.a.b`: {"a", "b"}, `this."a.b".0`: {"a.b", "0"}, `json("a.b~1c")`: {"a", "b.c"}, "this.a # this.b": {"a"},
		`this`: nil, `json()`: nil, `json(this.a)`: nil, `json("a.*")`: nil, `json("a").b`: nil, `this.a.string()`: nil, `this.a | 1`: nil, `a.b`: nil, ``: nil,
	} {
		list, err := mapping.Tokenize(source)
		require.NoError(t, err)
		field, ok := list.PlainField()
		require.Equal(t, want != nil, ok, source)
		if ok {
			require.Equal(t, want, field.Path, source)
		}
	}
}

var placeholder = regexp.MustCompile(`[ENP]`)

func expand(r *rand.Rand, form string, depth int) string {
	return placeholder.ReplaceAllStringFunc(form, func(kind string) string {
		switch {
		case kind == "N":
			return names[r.IntN(len(names))]
		case kind == "P":
			return expand(r, []string{"N", "N.N"}[r.IntN(2)], 0)
		case depth == 0:
			return expand(r, forms[r.IntN(slices.Index(forms, `1`))], 0)
		}
		return expand(r, forms[r.IntN(len(forms))], depth-1)
	})
}

func randomMapping(r *rand.Rand) string {
	statements := []string{"E", "root = E", "let N = E\nroot.N = E", "map N {\n root = E\n}\nroot = (E).apply(\"a\")", "if P != 0 {\n N.N = E\n}"}
	return expand(r, statements[r.IntN(len(statements))], 2)
}

// evaluate runs a mapping on a message of two levels of names. The values for
// which isChanged reports true are not their usual ones.
func evaluate(executor *bloblang.Executor, isChanged func(path ...string) bool) string {
	value := func(path ...string) string { return fmt.Sprint(path, isChanged(path...)) }
	document := map[string]map[string]string{}
	for _, outer := range names {
		document[outer] = map[string]string{}
		for _, inner := range names {
			document[outer][inner] = value(outer, inner)
		}
	}
	body, _ := json.Marshal(document)
	msg := service.NewMessage(body)
	for name := range maps.Keys(document) {
		msg.MetaSet(name, value("@", name))
	}
	result, err := msg.BloblangQuery(executor)
	if err != nil || result == nil {
		return fmt.Sprint("failed: ", err != nil)
	}
	if text, _ := result.AsBytes(); string(text) != string(body) {
		return string(text)
	}
	return "unchanged"
}

// requireSound changes everything that the analysis calls unread, and wants the same result.
func requireSound(t *testing.T, source string, executor *bloblang.Executor) (isTelling bool) {
	reads := mapping.Analyze(source)
	require.False(t, reads.Opaque, source)
	isUnread := func(path ...string) bool {
		if path[0] == "@" {
			return !slices.Contains(reads.Metadata, "") && !slices.Contains(reads.Metadata, path[1])
		}
		return !slices.ContainsFunc(reads.Fields, func(field mapping.Field) bool {
			shared := min(len(field.Path), len(path))
			return slices.Equal(field.Path[:shared], path[:shared])
		})
	}
	usual := evaluate(executor, func(...string) bool { return false })
	require.Equal(t, usual, evaluate(executor, isUnread), "%s\nreads %s", source, summary(reads))
	return usual != evaluate(executor, func(...string) bool { return true })
}

func TestChangingWhatIsUnreadNeverChangesTheResult(t *testing.T) {
	r, telling := rand.New(rand.NewPCG(1, 2)), 0
	for range 3000 {
		source := randomMapping(r)
		executor, err := bloblang.Parse(source)
		if err == nil && requireSound(t, source, executor) {
			telling++
		}
	}
	require.Greater(t, telling, 1500, "too few of the mappings depend on the message")
}

// unfit matches what reads files, gives another result each time, or takes without bound.
var unfit = regexp.MustCompile(`(import|from)\s+"|random|uuid|nanoid|ksuid|count|range|bytes|repeat|keys|values|apply`)

func FuzzAnalyze(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, form := range forms {
		f.Add(expand(r, form, 0))
	}
	pure := bloblang.NewEnvironment().OnlyPure()
	f.Fuzz(func(t *testing.T, source string) {
		mapping.AnalyzeAny(source)
		// Benthos's parser is slow on deep brackets.
		if strings.Count(source, "(")+strings.Count(source, "[")+strings.Count(source, "{") > 5 || unfit.MatchString(source) {
			return
		}
		if executor, err := pure.WithoutFunctions("now").Parse(source); err == nil && !strings.Contains(source, "timestamp") {
			requireSound(t, source, executor)
		}
	})
}

// FuzzSplit checks that text which Benthos takes is cut where Benthos cuts it.
func FuzzSplit(f *testing.F) {
	f.Add(`a${! {"a":"}"}.a }${{!b}}$${!1}`)
	f.Fuzz(func(t *testing.T, text string) {
		parts, splitErr := mapping.Split(text)
		if strings.Count(text, "{")+strings.Count(text, "[") > 6 || strings.Contains(text, "(") {
			return
		}
		render := func(text string) (string, error) {
			parsed, err := service.NewInterpolatedString(text)
			if err != nil {
				return "", err
			}
			return parsed.TryString(service.NewMessage([]byte("{}")))
		}
		want, err := render(text)
		if err != nil {
			return
		}
		require.NoError(t, splitErr)
		var got string
		for _, part := range parts {
			if part.IsExpression {
				part.Text, err = render("${! " + part.Text + " }")
				require.NoError(t, err)
			}
			got += part.Text
		}
		require.Equal(t, []rune(want), []rune(got))
	})
}

func TestMergingIntoAConstantDependsOnOrder(t *testing.T) {
	for source, depends := range map[string]bool{
		`root = {"tags": {"a": 1}}.assign(this)`:                      true,
		"let v = {\"tags\": {\"a\": 1}}\nroot = $v.merge(this.after)": true,
		`root = this.assign({"x": {"a": {"b": 1}}.merge(this)})`:      true,
		`root = this.assign({"tags": {"a": 1}})`:                      false,
		`root = {"tags": {"a": this.a}}`:                              false,
	} {
		require.Equal(t, depends, mapping.Analyze(source).DependsOnOrder(), source)
	}
}
