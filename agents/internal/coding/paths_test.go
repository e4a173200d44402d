package coding

import (
	"strings"
	"testing"

	"github.com/orchestrator/orchestrator/specs"
)

func TestSelectTargets(t *testing.T) {
	tracked := []string{"My App/Main.swift", "a/main.py", "b/main.py", "src/app.js", "src/util.py", "tests/test_util.py"}
	for _, c := range []struct{ request, planned, targets, omitted string }{
		{"Add My App/Helper.swift", "My App/Helper.swift", "My App/Helper.swift", ""},
		{"Add `My App/Helper.swift`", "", "My App/Helper.swift", ""},
		{"Make f in util.py return 2", "", "src/util.py", ""},
		{"Fix main.py", "b/main.py", "b/main.py", ""},
		{"Add util.py to package b", "b/util.py", "b/util.py", ""},
		{"Add util.py at the root", "util.py", "util.py", ""},
		{"Write count.py", "invented/count.py", "count.py", "invented/count.py"},
		{"Support Node.js, as https://example.com/a.html says", "src/app.js", "src/app.js", ""},
		{"Rename x in src/util.py and its callers", "src/util.py,a/main.py", "src/util.py", "a/main.py"},
		{"Fix src/util.py so that tests/test_util.py passes", "", "src/util.py", "tests/test_util.py"},
		{"Fix src/util.py and add tests/test_new.py", "", "src/util.py,tests/test_new.py", ""},
		{"Add five files", "1.c,2.c,3.c,4.c,5.c", "1.c,2.c,3.c,4.c", "5.c"},
	} {
		plan := specs.Plan{Spec: specs.Spec{Request: c.request}, Files: NormalizePaths(strings.Split(c.planned, ","))}
		if targets, omitted := selectTargets(plan, tracked); strings.Join(targets, ",") != c.targets || strings.Join(omitted, ",") != c.omitted {
			t.Errorf("%q: selected %q and omitted %q, expected %q and %q", c.request, targets, omitted, c.targets, c.omitted)
		}
	}
}
