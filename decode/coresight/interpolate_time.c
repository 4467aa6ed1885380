#include "decode/coresight/interpolate_time.h"

#include "base/memory.h"

#define HELD_FOR_STAMP 32768
#define HELD_FOR_COUNT 256

static void release_event(struct interpolator *interpolator, const struct flow_event *event,
                          uint64_t time)
{
    interpolator->latest = GREATER(interpolator->latest, time);
    if (interpolator->is_provisional) {
        vector_push(&interpolator->provisional, *event);
        vector_last(&interpolator->provisional)->time = interpolator->latest;
    } else if (interpolator->released++ >= interpolator->skip) {
        struct flow_event *copy = flow_buffer_claim(interpolator->out);
        *copy = *event;
        copy->time = interpolator->latest;
    }
}

void interpolator_confirm(struct interpolator *interpolator)
{
    VECTOR_EACH (event, &interpolator->provisional)
        *flow_buffer_claim(interpolator->out) = *event;
    interpolator->released += interpolator->provisional.count;
    interpolator->provisional.count = 0;
}

/* No later timestamp has come in time, so the last one is used. */
static void release_undated(struct flow_buffer *held)
{
    struct interpolator *interpolator = (struct interpolator *)held;
    bool counts = interpolator->trace->time_source == TIME_FROM_INSTRUCTIONS;
    bool is_scaled = interpolator->trace->frequency;
    for (const struct flow_event *event = held->start; event < held->next; event++) {
        uint64_t count = counts ? event->instructions : 0;
        release_event(interpolator, event,
                      interpolator->time +
                          (is_scaled && count ? trace_time(interpolator->trace, count) : count));
    }
    held->next = held->start;
}

void interpolator_init(struct interpolator *interpolator, const struct recording *recording)
{
    const struct coresight *trace = recording->coresight;
    size_t capacity =
        trace->time_source == TIME_FROM_INSTRUCTIONS ? HELD_FOR_COUNT : HELD_FOR_STAMP;
    struct flow_event *events = xreallocarray(NULL, capacity, sizeof *events);
    *interpolator =
        (struct interpolator){.held = {events, events, events + capacity, release_undated},
                              .trace = trace,
                              .nominal_pace = recording->clock == TRACE_CLOCK_TICKS ? 0 : 1};
}

void interpolator_release(struct interpolator *interpolator)
{
    free(interpolator->held.start);
    vector_free(&interpolator->provisional);
}

void interpolator_begin(struct interpolator *interpolator, struct flow_buffer *out, uint64_t start,
                        uint64_t limit, uint64_t skip)
{
    interpolator->held.next = interpolator->held.start;
    interpolator->out = out;
    interpolator->start = interpolator->time = interpolator->latest = start;
    interpolator->limit = limit;
    interpolator->skip = skip;
    interpolator->pace = 0;
    interpolator->is_provisional = false;
    interpolator->provisional.count = 0;
    interpolator->instructions = interpolator->released = interpolator->clamped = 0;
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

void interpolator_stamp(struct interpolator *interpolator, uint64_t instructions, uint64_t time)
{
    interpolator->clamped += time < interpolator->time;
    time = LESSER(GREATER(time, interpolator->time), interpolator->limit);
    uint64_t length = time - interpolator->time, count = instructions - interpolator->instructions;
    double pace = count ? (double)length / (double)count : 0;

    /* Time passes unseen while flow is off, so code around such a pause keeps its usual pace. */
    const struct flow_event *resumption = find_resumption(&interpolator->held);
    double usual = interpolator->pace > 0 ? interpolator->pace : interpolator->nominal_pace;
    if (!resumption && pace > 0)
        interpolator->pace = pace;
    else if (usual > 0)
        pace = LESSER(pace, usual);
    if (interpolator->trace->conversion.mult && holds_watched_branch(&interpolator->held))
        pace = 0;

    for (const struct flow_event *event = interpolator->held.start; event < interpolator->held.next;
         event++) {
        if (resumption && event >= resumption)
            release_event(interpolator, event,
                          time - duration_of(event->instructions, instructions, pace, length));
        else
            release_event(interpolator, event,
                          interpolator->time + duration_of(interpolator->instructions,
                                                           event->instructions, pace, length));
    }
    interpolator->held.next = interpolator->held.start;
    interpolator->time = time;
    interpolator->instructions = instructions;
}

void interpolator_end(struct interpolator *interpolator, uint64_t instructions)
{
    if (interpolator->trace->time_source == TIME_FROM_INSTRUCTIONS) {
        release_undated(&interpolator->held);
        return;
    }
    double pace = interpolator->pace > 0 ? interpolator->pace : interpolator->nominal_pace;
    if (interpolator->nominal_pace > 0 && interpolator->trace->conversion.mult)
        pace = LESSER(pace, interpolator->nominal_pace); /* the thread may go on, on another CPU */
    interpolator_stamp(interpolator, instructions,
                       interpolator->time + duration_of(interpolator->instructions, instructions,
                                                        pace,
                                                        interpolator->limit - interpolator->time));
}
