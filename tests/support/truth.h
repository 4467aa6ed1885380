/* Reads the truth file of an emulated run (capture/emulate/truth_format.h). */
#ifndef TESTS_SUPPORT_TRUTH_H
#define TESTS_SUPPORT_TRUTH_H

#include "base/cursor.h"
#include "base/files/file.h"
#include "capture/emulate/truth_format.h"

struct truth {
    struct mapped_file file;
    struct cursor rest;
};

/* Opens the file, and checks that it is whole. */
bool truth_open(struct truth *truth, const char *path, struct error *error);
void truth_close(struct truth *truth);

/* The next record, or NULL at the end. It lives until truth_close. */
const struct truth_record *truth_next(struct truth *truth);

/* A resume's `depth` addresses: where it lands, then the return addresses, innermost first. */
static inline const uint64_t *truth_stack(const struct truth_record *resume)
{
    return (const uint64_t *)(resume + 1);
}

#endif
