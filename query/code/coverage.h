/* Which lines, functions and branches ran, and which did not, in each image that ran at all. */
#ifndef QUERY_CODE_COVERAGE_H
#define QUERY_CODE_COVERAGE_H

#include "query/code/code_counts.h"

enum covered_kind {
    COVERED_FUNCTION,
    COVERED_BRANCH,
    COVERED_LINE,
};

struct covered {
    const char *file;
    const char *function; /* for COVERED_FUNCTION; as linked */
    uint64_t count;       /* for a branch, how often it was taken */
    uint64_t not_taken;
    uint64_t order; /* among those on one line */
    uint32_t line;
    enum covered_kind kind;
};

struct coverage {
    VECTOR(struct covered) items; /* by file, kind and line */
    size_t images_without_lines;
};

void coverage_make(struct coverage *coverage, const struct code_counts *counts);

#endif
