package condition_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/processor_eventfilter/condition"
)

const row = `{"id":18446744073709551615,"n":3,"m":-2,"price":"10.50","cost":"9.75","huge":"12345678901234567890.01","gift":1,
	"name":"Ann","none":null,"my col":"x","doc":{"a":{"b":[5,6]},"a.b":1},"tags":["a","b"],"items":[{"qty":1},{"qty":7}]}`

func evaluate(c *condition.Condition) (bool, error) {
	in := condition.Input{Item: message.ItemOf(service.NewMessage([]byte(row))), Values: make([]jsonscan.Value, len(c.Fields))}
	in.Item.Message().MetaSet("table", "orders")
	members, _ := jsonscan.Members(nil, row)
	for _, m := range members {
		for i, field := range c.Fields {
			if m.Name == field {
				in.Values[i] = jsonscan.ValueOf(m.Value)
			}
		}
	}
	if c.Whole {
		in.Members = members
	}
	return c.Holds(&in)
}

func TestAComparisonMeansTheSameWhereverItStands(t *testing.T) {
	for source, want := range map[string]bool{
		`this.id == 18446744073709551615`:                  true,
		`this.id == 18446744073709551614`:                  false,
		`this.id > 18446744073709551614`:                   true,
		`this.id == "18446744073709551615"`:                true,
		`this.id > -1`:                                     true,
		`[1, 18446744073709551614].contains(this.id)`:      false,
		"[\n1,\n18446744073709551615\n].contains(this.id)": true,
		`[this.n, 10.5].contains(this.price)`:              true,
		`this.price == 10.5`:                               true,
		`this.price > this.cost`:                           true,
		`this.price > "9.00"`:                              true,
		`this.price.number() * 2 == 21`:                    true,
		`this.huge > 12345678901234567890`:                 true,
		`this.huge >= 12345678901234567890.02`:             false,
		`this.gift == true`:                                true,
		`this.none > 1`:                                    false,
		`this.none <= 1`:                                   false,
		`this.none == null`:                                true,
		`this.none != "a"`:                                 true,
		`this.name == "ann"`:                               false,
		`this.name.lowercase() == "ann"`:                   true,
		`this."my col" == "x"`:                             true,
		`this.doc.a.b.1 == 6`:                              true,
		`this.doc."a.b" == 1`:                              true,
		`this.doc.a == {"b": [5, 6.0]}`:                    true,
		`this.m == -2 && this.n - 1 == 2`:                  true,
		`!(this.n > 2)`:                                    false,
		`@table == "orders" && meta("table") != "x"`:       true,
		`json("n") == 3 && this.get("name") == "Ann"`:      true,
		`this.tags.fold(this.n, this.tally + 1) == 5`:      true,
		`{name: 1}.Ann == 1`:                               true,
		`this.items.any(item -> item.qty > this.n)`:        true,
	} {
		for _, form := range []string{"%s", "root = %s\n", "if %s { true } else { false }", "let x = %s\nroot = $x", "match {\n%s => true\n_ => false\n}"} {
			text := fmt.Sprintf(form, source)
			c, err := condition.Compile(text, condition.UntypedRows)
			require.NoError(t, err, text)
			got, err := evaluate(c)
			require.NoError(t, err, text)
			require.Equal(t, want, got, text)
		}
	}
}

func TestDialects(t *testing.T) {
	for source, want := range map[string][3]bool{
		`this.price == 10.5`:     {condition.Rows: true, condition.UntypedRows: true},
		`this.price > this.cost`: {condition.UntypedRows: true},
		`this.price == "10.5"`:   {},
	} {
		for dialect, holds := range want {
			c, err := condition.Compile(source, condition.Dialect(dialect))
			require.NoError(t, err)
			got, err := evaluate(c)
			require.NoError(t, err)
			require.Equal(t, holds, got, "%s in dialect %d", source, dialect)
		}
	}
}

func TestFieldsAreThoseOfTheObjectAlone(t *testing.T) {
	for source, want := range map[string]string{
		`this.a.b > 1 && this."c d" == "this.e" # this.f`:       "a,c d",
		`from == "a" && meta.id > 1`:                            "from,meta",
		`status == "live"`:                                      "status",
		`this.items.any(this.qty > 1)`:                          "items",
		`this.items.any(i -> i.qty > this.least)`:               "items,least",
		`match this.doc { this.x > 1 => true, _ => false }`:     "doc",
		`match { this.x > 1 => this.y, _ => false }`:            "x,y",
		`this.doc.(this.a | this.b) == 1`:                       "doc",
		"let limit = 3\nroot = this.n > $limit && @op == \"a\"": "n",
		`this.s.replace_all(old: "a", new: this.t) == ""`:       "s,t",
		`this.exists("a")`:                                      "*",
		`json("a") == this.b`:                                   "b*",
	} {
		c, err := condition.Compile(source, condition.Rows)
		require.NoError(t, err, source)
		got := strings.Join(c.Fields, ",")
		if c.Whole {
			got += "*"
		}
		require.Equal(t, want, got, source)
	}
}

func TestFaults(t *testing.T) {
	for source, cause := range map[string]string{
		`this.a = 1`: "compare with ==", `this.a == 'x'`: "double quotes", `(this.a`: "closing )", `this.a.nope()`: "nope",
		`this.a >`: "expected", `this.a == 1 AND this.b == 2`: "expected", strings.Repeat("(", 99): "nested more than",
	} {
		_, err := condition.Compile(source, condition.Rows)
		require.ErrorContains(t, err, cause, source)
	}
	for source, cause := range map[string]string{
		`this.name > 1`: "cannot order a string and a number", `this.name`: "expected true or false", `if this.n > 5 { true }`: "",
	} {
		c, err := condition.Compile(source, condition.Rows)
		require.NoError(t, err)
		_, err = evaluate(c)
		require.ErrorContains(t, err, cause, source)
	}
}

func randomCondition(r *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	number := func() string {
		return pick("this.n", "this.m", "n", "3", "-2", "2.5", "this.n + 1", "this.n * this.m", "this.doc.a.b.0", "(this.none | 3)", "this.tags.length()")
	}
	text := func() string {
		return pick("this.name", `"Ann"`, `"a>b"`, `"""B"""`, "this.tags.0", "this.name.uppercase()")
	}
	order := pick("==", "!=", "<", "<=", ">", ">=")
	switch kind := r.IntN(3 + min(depth, 1)*7); kind {
	case 0:
		return number() + " " + order + " " + number()
	case 1:
		return text() + order + text()
	case 2:
		return "[" + number() + ", 3].contains(" + number() + ")"
	case 3:
		return "!(" + randomCondition(r, depth-1) + ")"
	case 4:
		return "(" + randomCondition(r, depth-1) + ")"
	case 5:
		return "if " + randomCondition(r, 0) + " { " + randomCondition(r, depth-1) + " } else { " + randomCondition(r, depth-1) + " }"
	case 6:
		return "if " + randomCondition(r, 0) + " { 1 } else { 4 } " + pick("", "- 1 ", "-1 ") + order + " " + number()
	}
	return randomCondition(r, depth-1) + pick(" && ", " || ", " &&\n") + randomCondition(r, depth-1)
}

func TestAgreesWithBloblangOnPlainValues(t *testing.T) {
	var object any
	require.NoError(t, json.Unmarshal([]byte(row), &object))
	r, compared := rand.New(rand.NewPCG(1, 2)), 0
	for range 600 {
		source := randomCondition(r, 3)
		executor, err := bloblang.Parse("root = " + source)
		if err != nil {
			continue
		}
		want, err := executor.Query(object)
		require.NoError(t, err, source)
		c, err := condition.Compile(source, condition.Events)
		require.NoError(t, err, source)
		got, err := evaluate(c)
		require.NoError(t, err, source)
		require.Equal(t, want, got, source)
		compared++
	}
	require.Greater(t, compared, 400)
}

// FuzzCompile checks that what compiles can be run, and gives one answer.
func FuzzCompile(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 20 {
		f.Add(randomCondition(r, 1))
	}
	f.Fuzz(func(t *testing.T, source string) {
		// Bloblang can read files and the clock, and its parser is slow on deep brackets.
		if strings.Count(source, "(")+strings.Count(source, "[")+strings.Count(source, "{") > 4 || strings.Contains(source, "import") || strings.Contains(source, "from") {
			return
		}
		if _, err := bloblang.NewEnvironment().OnlyPure().Parse(source); err != nil && strings.Contains(err.Error(), "unrecognised") {
			return
		}
		c, err := condition.Compile(source, condition.Rows)
		if err != nil {
			return
		}
		first, _ := evaluate(c)
		second, _ := evaluate(c)
		require.Equal(t, first, second)
	})
}
