#include "capture/flight/trigger.h"

#include "base/memory.h"
#include "capture/kernel_record.h"
#include "capture/target/breakpoint.h"

#include <asm/perf_regs.h>
#include <errno.h>

/* Where Go keeps the running goroutine. */
#ifdef __aarch64__
#define G_REGISTER PERF_REG_ARM64_X28
#else
#define G_REGISTER PERF_REG_X86_R14
#endif

enum {
    MAX_HIT_SIZE = 256 /* more than a sample and a LOST record take */
};

static bool offer_recipe(struct error *error)
{
    error_add_hint(error,
                   "time the call in the program, and call an empty function if it is slow:");
    error_add_hint(error, "    //go:noinline");
    error_add_hint(error, "    func tooSlow() {}");
    error_add_hint(error, "    ... if time.Since(start) > limit { tooSlow() }");
    return error_hint(error, "then record with --trigger main.tooSlow, and no --slower-than");
}

bool trigger_plan(struct trigger *trigger, const struct record_options *options,
                  const struct located_function *function, struct warnings *warnings,
                  struct error *error)
{
    *trigger = (struct trigger){
        .name = options->trigger, .slower_than = options->slower_than, .bias = function->bias};
    struct call_edges *edges = &trigger->edges;
    if (!trigger->slower_than) {
        edges->entry = function->symbol->start;
        return true;
    }
    if (!call_edges_find(edges, function->file.image, function->symbol) || !edges->exits.count ||
        edges->exits.items[0] == edges->entry) {
        error_format(error, "cannot time %s: it has no entry and return that breakpoints can tell",
                     trigger->name);
        return offer_recipe(error);
    }
    if (edges->has_tail_call)
        warnings_add(warnings, "trigger on its caller, or build with -fno-optimize-sibling-calls",
                     "%s can end by jumping to another function, whose time is not counted",
                     trigger->name);
    return true;
}

static bool open_breakpoint(const struct trigger *trigger, struct event_set *events,
                            const struct int_list *cpus, uint64_t address, struct error *error)
{
    struct event_request request = {.attr = breakpoint_attr(trigger->bias + address),
                                    .name = "a hardware breakpoint",
                                    .role = ROLE_TRIGGER,
                                    .cpus = cpus};
    request.attr.remove_on_exec = true;
    if (trigger->slower_than && address == trigger->edges.entry)
        request.attr.wakeup_events = 0;
    if (trigger->edges.is_go) {
        request.attr.sample_type = PERF_SAMPLE_REGS_USER;
        request.attr.sample_regs_user = UINT64_C(1) << G_REGISTER;
    }
    return event_set_add(events, &request, error);
}

bool trigger_open(const struct trigger *trigger, struct event_set *events,
                  const struct int_list *cpus, struct error *error)
{
    const struct call_edges *edges = &trigger->edges;
    if (!trigger->name)
        return true;
    if (!open_breakpoint(trigger, events, cpus, edges->entry, error)) {
        if (events->failure != ENOSPC)
            return false;
        error_format(error, "no hardware breakpoint is free for --trigger");
        return error_hint(error, "detach any debugger, or other recorder, from the process");
    }
    for (size_t i = 0; i < edges->exits.count; i++) {
        if (open_breakpoint(trigger, events, cpus, edges->exits.items[i], error))
            continue;
        if (events->failure != ENOSPC)
            return false;
        error_format(
            error, "cannot time %s: it has %zu returns, and there are hardware breakpoints for %zu",
            trigger->name, edges->exits.count, i);
        return offer_recipe(error);
    }
    return true;
}

static struct call_event to_event(struct trigger *trigger, struct kernel_record *record)
{
    const struct perf_origin *origin = &record->origin;
    struct call_event event = {CALL_STEPS_LOST, origin->time, origin->pid, origin->tid,
                               (uint64_t)origin->tid};
    uint64_t first = cursor_u64(&record->body), second = cursor_u64(&record->body);
    if (record->type == PERF_RECORD_LOST)
        trigger->lost += second;
    if (record->type != PERF_RECORD_SAMPLE)
        return event;
    event.step = record->address == trigger->bias + trigger->edges.entry ? CALL_ENTERED : CALL_LEFT;
    if (first == PERF_SAMPLE_REGS_ABI_64)
        event.context = second;
    return event;
}

static void read_ring(struct trigger *trigger, struct ring *ring)
{
    trigger->records.size = 0;
    ring_take_records(ring, &trigger->records);
    struct cursor records = cursor_of(trigger->records.bytes, trigger->records.size);
    for (struct kernel_record record; kernel_record_next(&records, &record);)
        call_timer_add(&trigger->timer, to_event(trigger, &record));
    /* The kernel reports a loss only with the ring's next record, which may be long in coming. */
    if (trigger->records.size + MAX_HIT_SIZE > ring->size && trigger->slower_than)
        call_timer_add(&trigger->timer,
                       (struct call_event){.step = CALL_STEPS_LOST,
                                           .time = vector_last(&trigger->timer.pending)->time + 1});
}

/* Returns the newest time among the events that wait to be paired. */
static uint64_t gather(struct trigger *trigger, struct event_set *events)
{
    VECTOR_EACH (ring, &events->rings)
        if ((*ring)->role == ROLE_TRIGGER)
            read_ring(trigger, &(*ring)->ring);
    uint64_t newest = 0;
    VECTOR_EACH (event, &trigger->timer.pending)
        newest = GREATER(newest, event->time);
    return newest;
}

bool trigger_has_fired(struct trigger *trigger, struct event_set *events, struct trigger_hit *hit)
{
    uint64_t newest = gather(trigger, events);
    if (!newest)
        return false;
    if (!trigger->slower_than) {
        *hit = (struct trigger_hit){.tid = trigger->timer.pending.items[0].tid};
        return true;
    }
    /* A call can begin on one CPU just after we read its ring, and end on the next just before. */
    gather(trigger, events);
    return call_timer_find_slow(&trigger->timer, newest, trigger->slower_than, hit);
}

bool trigger_is_behind(const struct trigger *trigger)
{
    return trigger->timer.pending.count != 0;
}

void trigger_reset(struct trigger *trigger, struct event_set *events)
{
    gather(trigger, events);
    call_timer_free(&trigger->timer);
    trigger->lost = 0;
}

void trigger_free(struct trigger *trigger)
{
    vector_free(&trigger->edges.exits);
    call_timer_free(&trigger->timer);
    buffer_free(&trigger->records);
}
