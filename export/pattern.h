/* Chooses functions by name: the name itself, or a shell pattern. */
#ifndef EXPORT_PATTERN_H
#define EXPORT_PATTERN_H

#include "base/vector.h"
#include "image/functions.h"

/* Start with the first two fields set. */
struct pattern {
    const struct functions *functions;
    const char *text;
    VECTOR(int8_t) verdicts; /* by function: 1, -1, or 0 before it is tried */
};

bool pattern_matches_name(const char *pattern, const char *name);
/* The same, remembered for each function. */
bool pattern_matches(struct pattern *pattern, uint32_t function);
void pattern_free(struct pattern *pattern);

#endif
