package mapper_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/jsontree"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/mapping"
)

var rounds = flag.Int("rounds", 1000, "how many random mappings to try")

var environment = bloblang.GlobalEnvironment().OnlyPure().WithDisabledImports().WithMaxMapRecursion(20).
	WithoutFunctions("range", "bytes", "uuid_v4", "nanoid").WithoutMethods("repeat")

// outcome is all that can be seen of a result.
type outcome struct {
	IsDeleted                  bool
	Err, Body, Value, Metadata string
}

// withTypes shows a value so that no two types look alike.
func withTypes(value any) string {
	var shown []string
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			shown = append(shown, fmt.Sprintf("%q:%s", key, withTypes(v[key])))
		}
		return "{" + strings.Join(shown, ",") + "}"
	case []any:
		for _, element := range v {
			shown = append(shown, withTypes(element))
		}
		return "[" + strings.Join(shown, ",") + "]"
	}
	return fmt.Sprintf("%T(%v)", value, value)
}

func outcomeOf(msg *service.Message, err error) outcome {
	if msg == nil {
		return outcome{IsDeleted: true}
	}
	metadata := map[string]any{}
	_ = msg.MetaWalkMut(func(name string, value any) error {
		metadata[name] = value
		return nil
	})
	body, _ := msg.AsBytes()
	value, _ := msg.AsStructured()
	return outcome{Err: fmt.Sprint(err), Body: string(body), Value: withTypes(value), Metadata: withTypes(metadata)}
}

func messageOf(body string) *service.Message {
	msg := service.NewMessage([]byte(body))
	msg.MetaSetMut("m", int64(1))
	return msg
}

func byBenthos(parsed *bloblang.Executor, mutates bool, body string) outcome {
	msg, run := messageOf(body), (*service.Message).BloblangQuery
	if mutates {
		run = (*service.Message).BloblangMutate
	}
	result, err := run(msg, parsed)
	if err != nil && mutates {
		result = msg
	} else if err != nil {
		result = messageOf(body) // merge may have changed the value that msg had parsed, and not its bytes
	}
	return outcomeOf(result, err)
}

// requireSameAsBenthos maps all the bodies with one worker before it looks at any result.
func requireSameAsBenthos(t *testing.T, source string, mutates bool, bodies ...string) (m *mapper.Mapper, successes int) {
	t.Helper()
	parsed, err := environment.Parse(source)
	if err != nil {
		return nil, 0
	}
	m = mapper.New(engine.MappingOf(parsed), source, mutates)
	if m.DependsOnOrder() || m.UsesBatch() {
		return nil, 0
	}
	w := m.Worker()
	defer w.Release()
	results, errs := make(service.MessageBatch, len(bodies)), make([]error, len(bodies))
	for i, body := range bodies {
		msg := messageOf(body)
		isDeleted, err := w.Map(msg, engine.ContentOf(msg))
		errs[i] = err
		if !isDeleted {
			results[i] = w.Message()
			written := w.Append(nil)
			content := engine.Content{Bytes: written}
			if !w.IsPlain() || i%2 == 0 {
				content.Value = w.Content().Value
			}
			engine.SetContent(results[i], content)
		}
		if errs[i] == nil {
			successes++
		}
	}
	for i, body := range bodies {
		got, want := outcomeOf(results[i], errs[i]), byBenthos(parsed, mutates, body)
		for tries := 0; got != want && tries < 200; tries++ { // some methods go by the order of a Go map
			want = byBenthos(parsed, mutates, body)
		}
		require.Equal(t, want, got, "mutates: %v\n%s\n%q", mutates, source, body)
	}
	return m, successes
}

func TestRandomMappingsAgreeWithBenthos(t *testing.T) {
	partial := 0
	for seed := range *rounds {
		g := generator{rand.New(rand.NewPCG(uint64(seed), 1))}
		m, successes := requireSameAsBenthos(t, g.mapping(), seed%3 == 0, g.body(), g.body(), g.body(), g.body(), g.body(), g.body())
		if m != nil && !m.Want.Whole && successes > 0 {
			partial++
		}
	}
	require.Greater(t, partial, *rounds/4, "too few mappings ran on part of a document")
}

func TestRandomTextsAgreeWithBenthos(t *testing.T) {
	for seed := range *rounds / 3 {
		g := generator{rand.New(rand.NewPCG(uint64(seed), 2))}
		source := "k:${! " + g.expression(2) + " }" + g.oneOf("", "-${! "+g.expression(0)+" }")
		parsed, err := service.NewInterpolatedString(source)
		if err != nil || mapping.AnalyzeAny(source).DependsOnOrder() {
			continue
		}
		text := mapper.NewText(parsed, source)
		for range 4 {
			body := g.body()
			got := fmt.Sprint(text.TryString(messageOf(body)))
			want := fmt.Sprint(parsed.TryString(messageOf(body)))
			for tries := 0; got != want && tries < 200; tries++ {
				want = fmt.Sprint(parsed.TryString(messageOf(body)))
			}
			require.Equal(t, want, got, "%s\n%q", source, body)
		}
	}
}

const order = `{"op":"update","before":{"id":1,"x":{"k":1}},"after":{"z":"\u2028<","id":18446744073709551615,"ref":"r","x":{"k":[1.0,{"b":1,"a":2}],"j":null}}}`

// corners are mappings in which a part of the document gets somewhere by a side door.
var corners = []string{
	`root = this.after.or(this.before).without("ref")` + "\nroot.n = this.before.id * 1.5",
	"let v = root.after\nroot.after.y = this.before\nroot.n = $v.y.x.k",
	"root.a = {}\nlet v = root.a\nroot.a.b = this.after\nroot.n = $v.b.x.j",
	"map m {\n root = json(\"y\").keys()\n}\nroot.y = this.after\nroot.n = this.op.apply(\"m\")",
	"root = this.after\nroot.\"\\xff\" = 1", "root = this.after\nroot.n = throw(\"no\")", "root = this.after\nroot.n = \"NaN\".number()",
	"root.a = if false { this.op }", "root.a = deleted()\nlet v = this.op", "root.a = root\nroot.b = this.op", "if root.type() == \"object\" {\n root.a = this.op\n}",
	"root.\"\\xff\" = this.op", "root.a = this.op\nroot = {}",
	`root = this.after.assign({"x": {"j": 1}})`, `root = this.after.merge({"id": this.before})`, `root = this.after.with("x.j", "id")`,
	`root = match { this.op == "delete" => this.before, _ => this.after }`, `root = ""`, "root = content()", "meta m = this.after\nroot = deleted()", "",
}

func TestCornersAgreeWithBenthos(t *testing.T) {
	for _, source := range corners {
		for _, mutates := range []bool{false, true} {
			m, _ := requireSameAsBenthos(t, source, mutates, order, "null", `"text"`, "", order)
			require.True(t, m != nil || source == "", source)
		}
	}
}

func TestOnlyWhatIsReadIsBuilt(t *testing.T) {
	for source, want := range map[string]string{
		`root = this.after.or(this.before).without("ref")`: `{after:+{ref:+{}} before:+{ref:+{}}}`,
		"root.n = this.after.id + 1":                       `{after:{id:*}}`,
		`root = this.after.assign({"n": 1})`:               `{after:+{n:*}}`,
		`root = if this.op == "delete" { deleted() }`:      `{op:*}`,
		`root = match { this.op == "a" => this.before }`:   `{before:+{} op:*}`,
		"root = this.after.keys()":                         `{after:*}`,
	} {
		parsed, err := environment.Parse(source)
		require.NoError(t, err)
		require.Equal(t, want, show(mapper.New(engine.MappingOf(parsed), source, false).Want, false), source)
	}
}

// show marks what is built whole with *, and what is carried with +.
func show(want *jsontree.Want, isCarried bool) string {
	if want.Whole {
		return "*"
	}
	var members []string
	for _, name := range slices.Sorted(maps.Keys(want.Members)) {
		members = append(members, name+":"+show(want.Members[name], isCarried || want.Carried))
	}
	return map[bool]string{true: "+"}[isCarried || want.Carried] + "{" + strings.Join(members, " ") + "}"
}

func FuzzMapping(f *testing.F) {
	for _, source := range corners {
		f.Add(source, order, false)
	}
	g := generator{rand.New(rand.NewPCG(1, 2))}
	for n := range 50 {
		f.Add(g.mapping(), g.body(), n%3 == 0)
	}
	f.Fuzz(func(t *testing.T, source, body string, mutates bool) {
		if len(source) < 500 && strings.Count(source, "(")+strings.Count(source, "[")+strings.Count(source, "{") < 20 { // Benthos's parser backtracks
			requireSameAsBenthos(t, source, mutates, body, order, body)
		}
	})
}

func BenchmarkMap(b *testing.B) {
	body := []byte(`{"op":"insert","database":"shop","table":"t0","key":{"id":123457},"before":null,"after":{"id":123457,"customer":55983,"status":"paid",` +
		`"total":"3352.29","tax":"63.5385","weight":423.125,"quantity":7,"gift":1,"email":"user123457@example.com","city":"München",` +
		`"ref":"Leave it at the door, ref 0123456789abcdef0123456789abcdef0123456789abcdef01234567","due":"2026-03-29","created":"2026-01-01T00:02:03.580",` +
		`"updated":"2026-01-02T10:17:37Z"},"ts_ms":1798937206000,"position":"binlog.000002:22334455:456"}`)
	source := `root = this.after.or(this.before).without("ref")` + "\nroot.grams = root.weight * 1000"
	parsed, err := environment.Parse(source)
	require.NoError(b, err)
	w, msg := mapper.New(engine.MappingOf(parsed), source, false).Worker(), service.NewMessage(body)
	var text []byte
	b.ReportAllocs()
	for b.Loop() {
		_, err = w.Map(msg, engine.Content{Bytes: body})
		text = w.Append(text[:0])
	}
	require.NoError(b, err)
	require.True(b, json.Valid(text))
}
