/* A call tree as the tables that pprof and OpenTelemetry share: a sample for each path of calls on
 * each track, with the line of each call. Strings, functions, locations and stacks count from 1. */
#ifndef EXPORT_PROFILE_PROFILE_H
#define EXPORT_PROFILE_PROFILE_H

#include "export/exporter.h"

enum profile_value {
    VALUE_CALLS,
    VALUE_INSTRUCTIONS,
    VALUE_COST, /* time, or the count of a sampled event */
    VALUE_WAITING,
    VALUE_ALLOCATIONS, /* only a profile that has some has these two */
    VALUE_BYTES,
    PROFILE_VALUES,
};

/* A value's type and unit, or a label's key and value. */
struct string_pair {
    uint32_t first, second;
};

struct profile_function {
    uint32_t name, file, start_line;
};

struct profile_location {
    uint32_t function, line;
};

struct profile_sample {
    uint32_t stack;
    uint32_t first_label, label_count;
    uint32_t type; /* of what it allocated, as one more label; or 0 */
    uint64_t values[PROFILE_VALUES];
};

struct profile {
    struct string_table strings;
    VECTOR(struct profile_function) functions;
    VECTOR(struct profile_location) locations;
    struct stack_table stacks; /* a node's `function` is a location */
    VECTOR(struct string_pair) labels;
    VECTOR(struct profile_sample) samples;
    VECTOR(struct string_pair) value_types;
    VECTOR(uint32_t) comments;
    uint32_t type_key;
    uint64_t date, duration; /* 0 if unknown */
};

void profile_make(struct profile *profile, const struct export_settings *settings,
                  const struct call_tree *tree);
void profile_free(struct profile *profile);

/* Appends a stack's locations as a packed field, innermost first. */
void profile_put_stack(struct buffer *out, unsigned field, const struct profile *profile,
                       uint32_t stack);

#endif
