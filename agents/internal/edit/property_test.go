package edit_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/orchestrator/orchestrator/agents/internal/edit"
	"github.com/orchestrator/orchestrator/internal/testutil"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// Both forms of one change give the same bytes, whatever the file's line endings.
func TestBothFormsAgree(t *testing.T) {
	line := rapid.StringMatching(`[ \t]{0,2}[a-zé(){}&<]{1,6}`)
	rapid.Check(t, func(rt *rapid.T) {
		lines := rapid.SliceOfN(line, 1, 12).Draw(rt, "lines")
		for i := range lines {
			lines[i] += fmt.Sprint(" // ", i)
		}
		from := rapid.IntRange(0, len(lines)-1).Draw(rt, "from")
		to := rapid.IntRange(from+1, len(lines)).Draw(rt, "to")
		replacement := rapid.SliceOfN(line, 1, 4).Draw(rt, "replacement")
		edited := slices.Concat(lines[:from], replacement, lines[to:])
		start := rapid.SampledFrom([]string{"", "\ufeff"}).Draw(rt, "start")
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(rt, "newline")
		stored := func(lines []string) string { return start + strings.Join(lines, newline) + newline }
		sent := func(lines []string) string { return strings.Join(lines, "\n") + "\n" }
		for _, response := range []string{expandFences(formatWholeFile("a.c", sent(edited))), formatReplacement("a.c", sent(lines[from:to]), sent(replacement))} {
			dir := tree{"a.c": stored(lines)}.create(t)
			_, err := edit.Apply(dir, response, edit.Options{})
			if got := readTree(t, dir)["a.c"]; err != nil || got != stored(edited) {
				rt.Fatalf("%q gave %q, %v", response, got, err)
			}
		}
	})
}

// checkInvariants holds for every reply: it is applied or is a fault, every change is reported, a fault
// changes nothing, and nothing out of bounds is touched.
func checkInvariants(t *testing.T, response, target string) error {
	before := tree{
		"x.go": goFile, "f.py": pyFile, "store/db.go": "a\r\nb", "a.md": "Install\n=======\n", "in.txt": "-> f.py",
		"out": "-> ..", "meta": "-> .git", ".git/config": "a\n", "orchestrator.yaml": "a\n",
	}
	dir := before.create(t)
	changed, err := edit.Apply(dir, response, edit.Options{Files: slices.Sorted(maps.Keys(before)), Target: target})
	if getErrorKind(t, err) != "" && len(changed) > 0 {
		return fmt.Errorf("changed %q despite %w", changed, err)
	}
	after := readTree(t, dir)
	for _, name := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		old, existed := before[name]
		if now, exists := after[name]; now == old && exists == existed {
			continue
		}
		if !slices.Contains(changed, name) || strings.HasPrefix(name, "../") || strings.HasPrefix(name, ".git/") || name == "orchestrator.yaml" {
			return fmt.Errorf("%s changed; reported %q", name, changed)
		}
	}
	return nil
}

func TestRandomEditsKeepInvariants(t *testing.T) {
	name := rapid.SampledFrom(strings.Fields("x.go f.py store/db.go a.md in.txt new.d new.d/a.go x.go/a.go out out/a.go meta/config orchestrator.yaml"))
	body := rapid.SampledFrom([]string{"", "\n", "a\n", "package x\n", "  return 1\n", "=======\n", "~\n", "f.py\n"})
	piece := rapid.Custom(func(rt *rapid.T) string {
		a, b, old, replacement := name.Draw(rt, "a"), name.Draw(rt, "b"), body.Draw(rt, "old"), body.Draw(rt, "new")
		return rapid.SampledFrom([]string{formatWholeFile(a, old), formatReplacement(a, old, replacement), "DELETE " + a + "\n", "RENAME " + a + " -> " + b + "\n", old}).Draw(rt, "piece")
	})
	rapid.Check(t, func(rt *rapid.T) {
		if err := checkInvariants(t, expandFences(strings.Join(rapid.SliceOfN(piece, 1, 4).Draw(rt, "pieces"), "")), ""); err != nil {
			rt.Fatal(err)
		}
	})
}

func FuzzApply(f *testing.F) {
	for _, c := range responseCases {
		f.Add(expandFences(c.response), c.options.Target)
	}
	f.Fuzz(func(t *testing.T, response, target string) {
		testutil.RequireNoError(t, checkInvariants(t, response, target))
	})
}

// BenchmarkApply gives each shape at two sizes, to show that time grows in proportion.
func BenchmarkApply(b *testing.B) {
	for _, lines := range []int{10_000, 100_000} {
		same := strings.Repeat("x = f(1)\n", lines)
		for _, c := range [][2]string{
			{"whole", expandFences(formatWholeFile("a.py", same))},
			{"near_miss", formatReplacement("a.py", same[:len(same)/2]+"y\n", "z\n")},
			{"talk", same},
		} {
			b.Run(fmt.Sprint(c[0], "_", lines), func(b *testing.B) {
				dir := tree{"a.py": same}.create(b)
				for b.Loop() {
					_, err := edit.Apply(dir, c[1], edit.Options{})
					getErrorKind(b, err)
				}
			})
		}
	}
}
