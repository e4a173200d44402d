//go:build !amd64 || purego

package tile

const vectorized = false

func mulSubVector(*Tile, *Row, *Row, int) {}
func rbfVector(_, _ *Tile)                {}
func maternVector(_, _ *Tile)             {}
