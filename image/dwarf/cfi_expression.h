/* Evaluates the DWARF expressions of call frame information, which libdw only parses. */
#ifndef IMAGE_DWARF_CFI_EXPRESSION_H
#define IMAGE_DWARF_CFI_EXPRESSION_H

#include "image/dwarf/cfi.h"

#include <elfutils/libdw.h>

struct cfi_expression {
    const Dwarf_Op *operations;
    size_t count;
};

/* `cfa` is the canonical frame address, if that is known yet. Returns false if the expression is
 * damaged, branches, or needs a register or memory that is not known. */
bool cfi_expression_evaluate(struct cfi_expression expression, const struct cfi_frame *frame,
                             uint64_t cfa, struct cfi_stack *stack, uint64_t *result);

#endif
