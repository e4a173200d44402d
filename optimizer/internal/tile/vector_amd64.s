//go:build !purego

#include "textflag.h"

// ROW subtracts a[k][i]·b[k] from the row of c held in lo and hi.
#define ROW(offset, lo, hi) \
	VBROADCASTSD offset(AX), Y10 \
	VFNMADD231PD Y8, Y10, lo \
	VFNMADD231PD Y9, Y10, hi

// func mulSubVector(c *Tile, a, b *Row, rows int)
// Each of two passes keeps four rows of c in registers.
TEXT ·mulSubVector(SB), NOSPLIT, $0-32
	MOVQ c+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ $2, DX

half:
	MOVQ SI, AX
	MOVQ b+16(FP), BX
	MOVQ rows+24(FP), CX
	VMOVUPD 0(DI), Y0
	VMOVUPD 32(DI), Y1
	VMOVUPD 64(DI), Y2
	VMOVUPD 96(DI), Y3
	VMOVUPD 128(DI), Y4
	VMOVUPD 160(DI), Y5
	VMOVUPD 192(DI), Y6
	VMOVUPD 224(DI), Y7

	PCALIGN $32

row:
	PREFETCHT0 1024(AX) // a large factor comes from far memory
	VMOVUPD (BX), Y8
	VMOVUPD 32(BX), Y9
	ROW(0, Y0, Y1)
	ROW(8, Y2, Y3)
	ROW(16, Y4, Y5)
	ROW(24, Y6, Y7)
	ADDQ $64, AX
	ADDQ $64, BX
	DECQ CX
	JNZ  row

	VMOVUPD Y0, 0(DI)
	VMOVUPD Y1, 32(DI)
	VMOVUPD Y2, 64(DI)
	VMOVUPD Y3, 96(DI)
	VMOVUPD Y4, 128(DI)
	VMOVUPD Y5, 160(DI)
	VMOVUPD Y6, 192(DI)
	VMOVUPD Y7, 224(DI)
	ADDQ $256, DI
	ADDQ $32, SI
	DECQ DX
	JNZ  half
	VZEROUPPER
	RET

// CONSTANT defines a vector of four equal numbers.
#define CONSTANT(name, value) \
	DATA name<>+0(SB)/8, $value \
	DATA name<>+8(SB)/8, $value \
	DATA name<>+16(SB)/8, $value \
	DATA name<>+24(SB)/8, $value \
	GLOBL name<>(SB), RODATA|NOPTR, $32

CONSTANT(one, 1.0)
CONSTANT(oneHalf, 0.5)
CONSTANT(third, 0.3333333333333333)
CONSTANT(five, 5.0)
CONSTANT(fiveThirds, 1.6666666666666667)
CONSTANT(farthest, 100.0)
CONSTANT(log2e, 1.4426950408889634)
CONSTANT(ln2, 0.6931471805599453)

// Adding 1.5·2⁵² rounds a number and leaves it in the low bits.
CONSTANT(rounder, 6755399441055744.0)

// 1/k!
CONSTANT(taylor3, 0.16666666666666666)
CONSTANT(taylor4, 0.041666666666666664)
CONSTANT(taylor5, 0.008333333333333333)
CONSTANT(taylor6, 0.001388888888888889)
CONSTANT(taylor7, 0.0001984126984126984)
CONSTANT(taylor8, 2.48015873015873e-05)
CONSTANT(taylor9, 2.7557319223985893e-06)
CONSTANT(taylor10, 2.755731922398589e-07)
CONSTANT(taylor11, 2.505210838544172e-08)
CONSTANT(taylor12, 2.08767569878681e-09)

// DECAY caps Y0 and sets Y1 = exp(−Y0) = 2ⁿ·exp(f), with n the whole number
// nearest to −Y0/ln 2, and exp(f) from its Taylor series.
#define DECAY \
	VMINPD farthest<>(SB), Y0, Y0 \
	VMOVUPD rounder<>(SB), Y2 \
	VFNMADD231PD log2e<>(SB), Y0, Y2 \
	VSUBPD rounder<>(SB), Y2, Y3 \
	VFNMSUB132PD ln2<>(SB), Y0, Y3 \
	VMOVUPD taylor12<>(SB), Y1 \
	VFMADD213PD taylor11<>(SB), Y3, Y1 \
	VFMADD213PD taylor10<>(SB), Y3, Y1 \
	VFMADD213PD taylor9<>(SB), Y3, Y1 \
	VFMADD213PD taylor8<>(SB), Y3, Y1 \
	VFMADD213PD taylor7<>(SB), Y3, Y1 \
	VFMADD213PD taylor6<>(SB), Y3, Y1 \
	VFMADD213PD taylor5<>(SB), Y3, Y1 \
	VFMADD213PD taylor4<>(SB), Y3, Y1 \
	VFMADD213PD taylor3<>(SB), Y3, Y1 \
	VFMADD213PD oneHalf<>(SB), Y3, Y1 \
	VFMADD213PD one<>(SB), Y3, Y1 \
	VFMADD213PD one<>(SB), Y3, Y1 \
	VPSLLQ $52, Y2, Y2 \
	VPADDQ Y2, Y1, Y1

// func rbfVector(t, slope *Tile)
TEXT ·rbfVector(SB), NOSPLIT, $0-16
	MOVQ t+0(FP), DI
	MOVQ slope+8(FP), SI
	VXORPD Y7, Y7, Y7
	XORQ AX, AX

next:
	VMAXPD (DI)(AX*1), Y7, Y0
	VMULPD oneHalf<>(SB), Y0, Y0
	DECAY
	VMOVUPD Y1, (DI)(AX*1)
	VMOVUPD Y1, (SI)(AX*1)
	ADDQ $32, AX
	CMPQ AX, $512
	JNE  next
	VZEROUPPER
	RET

// func maternVector(t, slope *Tile)
TEXT ·maternVector(SB), NOSPLIT, $0-16
	MOVQ t+0(FP), DI
	MOVQ slope+8(FP), SI
	VXORPD Y7, Y7, Y7
	XORQ AX, AX

next:
	VMAXPD (DI)(AX*1), Y7, Y0
	VMULPD five<>(SB), Y0, Y0
	VSQRTPD Y0, Y0
	DECAY
	VADDPD one<>(SB), Y0, Y4 // 1 + s
	VMULPD Y0, Y0, Y5
	VFMADD132PD third<>(SB), Y4, Y5 // 1 + s + s²/3
	VMULPD Y1, Y5, Y5
	VMOVUPD Y5, (DI)(AX*1)
	VMULPD fiveThirds<>(SB), Y4, Y4
	VMULPD Y1, Y4, Y4
	VMOVUPD Y4, (SI)(AX*1)
	ADDQ $32, AX
	CMPQ AX, $512
	JNE  next
	VZEROUPPER
	RET
