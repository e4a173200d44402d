package sobol_test

import (
	"slices"
	"testing"

	"github.com/orchestrator/orchestrator/optimizer/internal/sobol"
)

func TestPointsAreEvenlySpread(t *testing.T) {
	const dims, n = 512, 256
	s := sobol.New(dims, 7)
	var slots [dims][n]bool
	var squares [16][16]bool
	for i := range n {
		x := s.At(i)
		for j, u := range x {
			if slots[j][int(u*n)] {
				t.Fatalf("dimension %d has two points in one of its %d slots", j, n)
			}
			slots[j][int(u*n)] = true
		}
		square := &squares[int(x[0]*16)][int(x[1]*16)]
		if *square {
			t.Fatal("the first two dimensions have two points in one square")
		}
		*square = true
	}
	if slices.Equal(s.At(1), sobol.New(dims, 8).At(1)) {
		t.Error("two seeds give the same point")
	}
}
