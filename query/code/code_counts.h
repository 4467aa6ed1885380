/* How often each instruction, branch and call of a view ran. Addresses are link addresses. */
#ifndef QUERY_CODE_CODE_COUNTS_H
#define QUERY_CODE_CODE_COUNTS_H

#include "image/isa/instruction.h"
#include "query/query.h"

/* Each instruction from here to the next step ran this often. */
struct count_step {
    uint64_t address, count;
};

struct branch_count {
    uint64_t address, taken, not_taken;
};

/* Tail calls too. */
struct call_count {
    uint64_t address, count;
    const struct image *callee_image;
    uint64_t callee;
};

struct image_counts {
    const struct image *image;
    enum isa isa; /* that most of what ran was in */
    /* Each is sorted by address. */
    VECTOR(struct count_step) steps;
    VECTOR(struct branch_count) branches;
    VECTOR(struct call_count) calls;
};

struct code_counts {
    VECTOR(struct image_counts) images; /* by path */
};

/* The query must be of a branch trace. It decodes every span in the window, on all workers. */
void code_counts_make(struct code_counts *counts, const struct query *query);
void code_counts_free(struct code_counts *counts);

/* How often the instruction at `address` ran. */
uint64_t image_counts_at(const struct image_counts *counts, uint64_t address);
/* Zeroes if it never ran. */
struct branch_count image_counts_branch(const struct image_counts *counts, uint64_t address);

/* Calls `visit` for each instruction that ran, in order of address. */
typedef void instruction_visitor(void *context, uint64_t address, uint64_t count);
void image_counts_each_instruction(const struct image_counts *counts, instruction_visitor *visit,
                                   void *context);

#endif
