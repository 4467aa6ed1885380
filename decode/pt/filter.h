/* The address ranges to which Intel PT was limited. */
#ifndef DECODE_PT_FILTER_H
#define DECODE_PT_FILTER_H

#include "image/address_space.h"

struct pt_filter_range {
    uint64_t start, size;
    struct cursor path; /* of the file that `start` is an offset in; empty for an address */
    bool stops;         /* tracing ends for good in it */
};

struct pt_filter {
    size_t count;
    struct pt_filter_range ranges[4]; /* as many as the processor has registers for */
};

/* Reads the kernel's syntax: "filter START/SIZE[@PATH]" or "stop ...", with commas between them.
 * `text` must outlive the filter. Returns false, and leaves the filter empty, if it is malformed.
 */
bool pt_filter_parse(const char *text, struct pt_filter *filter);
/* Whether code at `address` is traced. `code` is what lies there, or zeroed if nothing does. */
bool pt_filter_traces(const struct pt_filter *filter, const struct mapped_code *code,
                      uint64_t address);

#endif
