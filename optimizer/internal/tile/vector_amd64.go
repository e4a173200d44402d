//go:build !purego

package tile

import "golang.org/x/sys/cpu"

var vectorized = cpu.X86.HasAVX2 && cpu.X86.HasFMA

//go:noescape
func mulSubVector(c *Tile, a, b *Row, rows int)

//go:noescape
func rbfVector(t, slope *Tile)

//go:noescape
func maternVector(t, slope *Tile)
