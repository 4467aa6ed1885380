#include "decode/coresight/pacer.h"

#include "base/memory.h"

#define HELD_FOR_STAMP 32768
#define HELD_FOR_COUNT 256

static void release_event(struct pacer *pacer, const struct flow_event *event, uint64_t time)
{
    pacer->latest = GREATER(pacer->latest, time);
    if (pacer->is_provisional) {
        vector_push(&pacer->provisional, *event);
        vector_last(&pacer->provisional)->time = pacer->latest;
    } else if (pacer->released++ >= pacer->skip) {
        struct flow_event *copy = flow_buffer_claim(pacer->out);
        *copy = *event;
        copy->time = pacer->latest;
    }
}

void pacer_confirm(struct pacer *pacer)
{
    VECTOR_EACH (event, &pacer->provisional)
        *flow_buffer_claim(pacer->out) = *event;
    pacer->released += pacer->provisional.count;
    pacer->provisional.count = 0;
}

/* With no stamp in sight, the last one has to serve. */
static void release_undated(struct flow_buffer *held)
{
    struct pacer *pacer = (struct pacer *)held;
    bool counts = pacer->trace->time_source == TIME_FROM_INSTRUCTIONS;
    bool is_scaled = pacer->trace->frequency;
    for (const struct flow_event *event = held->start; event < held->next; event++) {
        uint64_t count = counts ? event->instructions : 0;
        release_event(pacer, event,
                      pacer->time + (is_scaled && count ? trace_time(pacer->trace, count) : count));
    }
    held->next = held->start;
}

void pacer_init(struct pacer *pacer, const struct recording *recording)
{
    const struct coresight *trace = recording->coresight;
    size_t capacity =
        trace->time_source == TIME_FROM_INSTRUCTIONS ? HELD_FOR_COUNT : HELD_FOR_STAMP;
    struct flow_event *events = xreallocarray(NULL, capacity, sizeof *events);
    *pacer = (struct pacer){.held = {events, events, events + capacity, release_undated},
                            .trace = trace,
                            .nominal_pace = recording->clock == TRACE_CLOCK_TICKS ? 0 : 1};
}

void pacer_release(struct pacer *pacer)
{
    free(pacer->held.start);
    vector_free(&pacer->provisional);
}

void pacer_begin(struct pacer *pacer, struct flow_buffer *out, uint64_t start, uint64_t limit,
                 uint64_t skip)
{
    pacer->held.next = pacer->held.start;
    pacer->out = out;
    pacer->start = pacer->time = pacer->latest = start;
    pacer->limit = limit;
    pacer->skip = skip;
    pacer->pace = 0;
    pacer->is_provisional = false;
    pacer->provisional.count = 0;
    pacer->instructions = pacer->released = pacer->clamped = 0;
}

/* The event after the last that stops flow, or NULL if none does. */
static const struct flow_event *find_resumption(const struct flow_buffer *held)
{
    for (const struct flow_event *event = held->next; event > held->start; event--)
        if (event[-1].kind == FLOW_OFF || event[-1].kind == FLOW_GAP)
            return event;
    return NULL;
}

/* A model orders threads by their watched branches, so it needs those never to be dated late. */
static bool holds_watched_branch(const struct flow_buffer *held)
{
    for (const struct flow_event *event = held->start; event < held->next; event++)
        if (event->kind <= FLOW_BRANCH && event->detail)
            return true;
    return false;
}

static uint64_t duration_of(uint64_t from, uint64_t until, double pace, uint64_t most)
{
    double duration = until > from ? (double)(until - from) * pace : 0;
    return duration < (double)most ? (uint64_t)duration : most;
}

void pacer_stamp(struct pacer *pacer, uint64_t instructions, uint64_t time)
{
    pacer->clamped += time < pacer->time;
    time = LESSER(GREATER(time, pacer->time), pacer->limit);
    uint64_t length = time - pacer->time, count = instructions - pacer->instructions;
    double pace = count ? (double)length / (double)count : 0;

    /* Time passes unseen while flow is off, so code around such a pause keeps its usual pace. */
    const struct flow_event *resumption = find_resumption(&pacer->held);
    double usual = pacer->pace > 0 ? pacer->pace : pacer->nominal_pace;
    if (!resumption && pace > 0)
        pacer->pace = pace;
    else if (usual > 0)
        pace = LESSER(pace, usual);
    if (pacer->trace->conversion.mult && holds_watched_branch(&pacer->held))
        pace = 0;

    for (const struct flow_event *event = pacer->held.start; event < pacer->held.next; event++) {
        if (resumption && event >= resumption)
            release_event(pacer, event,
                          time - duration_of(event->instructions, instructions, pace, length));
        else
            release_event(pacer, event,
                          pacer->time +
                              duration_of(pacer->instructions, event->instructions, pace, length));
    }
    pacer->held.next = pacer->held.start;
    pacer->time = time;
    pacer->instructions = instructions;
}

void pacer_end(struct pacer *pacer, uint64_t instructions)
{
    if (pacer->trace->time_source == TIME_FROM_INSTRUCTIONS) {
        release_undated(&pacer->held);
        return;
    }
    double pace = pacer->pace > 0 ? pacer->pace : pacer->nominal_pace;
    if (pacer->nominal_pace > 0 && pacer->trace->conversion.mult)
        pace = LESSER(pace, pacer->nominal_pace); /* the thread may go on, on another CPU */
    pacer_stamp(pacer, instructions,
                pacer->time + duration_of(pacer->instructions, instructions, pace,
                                          pacer->limit - pacer->time));
}
