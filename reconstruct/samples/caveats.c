#include "reconstruct/samples/caveats.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    MAX_STACK_SIZE = 65528, /* the most that a sample can hold */
    /* A few stacks end early in any recording, in assembly that has no rules. */
    STACKS_PER_LOSS = 100,
};

/* Frees `text`. */
static void add(struct timeline *timeline, char *text)
{
    timeline_add_caveat(timeline, text);
    free(text);
}

void caveats_of_sampling(struct timeline *timeline, const struct sampling *sampling,
                         uint64_t interval)
{
    if (sampling->unit == PERIOD_EVENTS)
        add(timeline, xasprintf("sampled on %s: self and total count %s, not time, and calls count "
                                "runs of samples",
                                sampling->used, sampling->event));
    else
        add(timeline, xasprintf("sampled on %s, about every %s: times are estimates, and calls "
                                "count runs of samples",
                                sampling->used, text_duration(interval).text));
    timeline_add_caveat(timeline, "samples miss the time that a thread was blocked, and cannot "
                                  "tell how long one call took");
    if (*sampling->others)
        add(timeline, xasprintf("left out: %s; --event NAME shows one", sampling->others));
    if (sampling->call_graph == CALL_GRAPH_NONE)
        timeline_add_caveat(timeline,
                            "its samples name no callers: record with --call-graph fp or dwarf");
    if (sampling->call_graph == CALL_GRAPH_LBR)
        timeline_add_caveat(timeline,
                            "callers come from the LBR, which keeps only the innermost 16 "
                            "or 32, and misses a longjmp or an exception");
}

void caveats_of_unwinding(struct timeline *timeline, const struct sampling *sampling,
                          struct stack_endings endings)
{
    uint64_t cut = endings.counts[STACK_CUT], lost = endings.counts[STACK_LOST];
    uint64_t all = endings.counts[STACK_WHOLE] + cut + lost;
    if (cut)
        add(timeline,
            xasprintf(
                "%s of %s stacks lack their outer frames, since at most %s bytes of each were "
                "copied%s",
                text_count(cut).text, text_count(all).text, text_count(sampling->stack_size).text,
                sampling->stack_size < MAX_STACK_SIZE ? ": record with --call-graph dwarf,65528"
                                                      : ""));
    if (lost * STACKS_PER_LOSS > all)
        add(timeline,
            xasprintf("%s of %s stacks may lack their outer frames: they end in code that "
                      "is missing, or has no unwind table or frame pointer",
                      text_count(lost).text, text_count(all).text));
}
