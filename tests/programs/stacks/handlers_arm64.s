// The function walk of handlers.ml, with handlers linked through x26 as OCaml does it on arm64.
	.text
	.type walk, %function
walk:	.cfi_startproc
	stp x19, x30, [sp, -16]!
	.cfi_adjust_cfa_offset 16
	.cfi_offset 30, -8
	cbz x0, .Lraise
	cmp x0, 5
	b.eq 1f
	sub x0, x0, 1
	bl walk
	b 4f
1:	mov x1, 10
	str x1, [sp]
2:	adr x16, 3f
	stp x26, x16, [sp, -16]!
	.cfi_adjust_cfa_offset 16
	mov x26, sp
	mov x0, 4
	bl walk
	ldr x26, [sp], 16
	.cfi_adjust_cfa_offset -16
3:	bl mark
	ldr x1, [sp]
	subs x1, x1, 1
	str x1, [sp]
	b.ne 2b
4:	ldr x30, [sp, 8]
	add sp, sp, 16
	.cfi_adjust_cfa_offset -16
	ret
	.cfi_adjust_cfa_offset 16
.Lraise:	mov sp, x26
	ldp x26, x16, [sp], 16
	br x16
	.cfi_endproc
	.size walk, . - walk

	.globl main
	.type main, %function
main:	.cfi_startproc
	stp x26, x30, [sp, -16]!
	.cfi_adjust_cfa_offset 16
	.cfi_offset 30, -8
	mov x0, 5
	bl walk
	mov x0, 0
	ldp x26, x30, [sp], 16
	ret
	.cfi_endproc
	.size main, . - main
	.section .note.GNU-stack, "", %progbits
