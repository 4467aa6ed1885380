/* The rules by which Go's reader orders a trace. It rejects a history that breaks one with little
 * more than "broken trace", so the writer puts each event through this copy of them first. */
#ifndef EXPORT_GOTRACE_RULES_H
#define EXPORT_GOTRACE_RULES_H

#include "base/formats/go_trace_format.h"

struct go_record {
    enum go_event event;
    uint64_t arguments[4];
};

struct go_rules *go_rules_new(void);
void go_rules_free(struct go_rules *rules);

/* Takes the next event in causal order. Returns the rule that it breaks, or NULL. */
const char *go_rules_check(struct go_rules *rules, uint64_t generation, uint64_t thread,
                           const struct go_record *record);

#endif
