package optimizer

import "testing"

func FuzzConstraint(f *testing.F) {
	for _, seed := range []string{"a + b <= 10", "0 < sqrt(a) * -b ** 2 < 1e3", "(a % 2) == 0", "a <", "abs(a.b"} {
		f.Add(seed)
	}
	s, err := newSpace([]Param{Float("a", 0, 1), Int("b", 1, 9), Float("a.b", 0, 1)}, nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		comparisons, err := parseConstraint(s, text)
		if err != nil {
			return
		}
		if len(comparisons) == 0 || len(comparisons[0].params) == 0 {
			t.Fatalf("%q was accepted without a comparison of a parameter", text)
		}
		for _, c := range comparisons {
			c.left([]float64{0.5, 3, 1})
			c.right([]float64{0.5, 3, 1})
		}
	})
}
