/* Chooses functions by name, and remembers the answer for each. */
#ifndef QUERY_PATTERN_H
#define QUERY_PATTERN_H

#include "image/functions.h"
#include "image/symbols/name_match.h"

/* With just the first two fields set, it takes the name itself or a shell pattern. */
struct pattern {
    const struct functions *functions;
    const char *text;
    struct name_match match;
    VECTOR(int8_t) verdicts; /* by function: 1, -1, or 0 before it is tried */
};

/* Reads the text as a person means it (image/symbols/name_match.h), among the functions that a run
 * met. Fails if it is ambiguous. */
bool pattern_resolve(struct pattern *pattern, struct error *error);
bool pattern_matches(struct pattern *pattern, uint32_t function);
void pattern_free(struct pattern *pattern);

#endif
