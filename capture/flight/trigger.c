#include "capture/flight/trigger.h"

#include "base/memory.h"
#include "base/text.h"
#include "capture/flight/call_edges.h"
#include "capture/system/kernel_record.h"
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
    MAX_SITES = 4096,
    MAX_HIT_SIZE = 256 /* more than a sample and a LOST record take */
};

static bool offer_recipe(struct error *error)
{
    error_add_hint(error,
                   "or time the call in the program, and call an empty function if it is slow:");
    error_add_hint(error, "    //go:noinline");
    error_add_hint(error, "    func tooSlow() {}");
    error_add_hint(error, "    ... if time.Since(start) > limit { tooSlow() }");
    return error_hint(error, "then record with --trigger main.tooSlow, and no --slower-than");
}

static void add_site(struct trigger *trigger, const struct code_place *function,
                     uint64_t link_address, enum call_step step, bool is_go)
{
    struct trigger_site site = {.step = step, .is_go = is_go};
    if (code_place_at(&site.place, function->code, link_address))
        vector_push(&trigger->sites, site);
}

/* A function that never returns, or returns at once, has no slow call, and gets no site. */
static bool add_edges(struct trigger *trigger, const struct code_place *place,
                      struct warnings *warnings)
{
    struct call_edges edges;
    bool decoded = call_edges_find(&edges, place->code->image, place->function);
    if (edges.exits.count && edges.exits.items[0] != edges.entry) {
        add_site(trigger, place, edges.entry, CALL_ENTERED, edges.is_go);
        VECTOR_EACH (exit, &edges.exits)
            add_site(trigger, place, *exit, CALL_LEFT, edges.is_go);
    }
    if (edges.has_tail_call)
        warnings_add(warnings, "trigger on its caller, or build with -fno-optimize-sibling-calls",
                     "%s can end by jumping to another function, whose time is not counted",
                     trigger->name);
    vector_free(&edges.exits);
    return decoded;
}

static int compare_sites(const void *left, const void *right)
{
    const struct trigger_site *a = left, *b = right;
    return a->step != b->step ? COMPARE(a->step, b->step)
                              : COMPARE(a->place.address, b->place.address);
}

bool trigger_plan(struct trigger *trigger, const struct record_options *options,
                  struct warnings *warnings, struct error *error)
{
    trigger->name = options->trigger;
    trigger->slower_than = options->slower_than;
    size_t inlined = locate_add_inlined(&trigger->location);
    if (inlined && trigger->slower_than) {
        trigger->location.places.count -= inlined;
        warnings_add(warnings,
                     "mark it //go:noinline or __attribute__((noinline)), or time a caller",
                     "%s is also inlined, and those calls cannot be timed (copies: %zu)",
                     trigger->name, inlined);
    }
    bool decoded = true;
    VECTOR_EACH (place, &trigger->location.places) {
        if (trigger->slower_than)
            decoded &= add_edges(trigger, place, warnings);
        else
            add_site(trigger, place, place->link_address, CALL_ENTERED, false);
        if (trigger->sites.count > MAX_SITES) {
            error_format(error, "--trigger: %s stands for more than %s places in the code",
                         trigger->name, text_count(MAX_SITES).text);
            return error_hint(error, "name less of the program");
        }
    }
    if (!decoded || !trigger->sites.count) {
        error_format(error, "cannot time %s: it has no entry and return that breakpoints can tell",
                     trigger->name);
        error_add_hint(error, "trigger on its caller");
        return offer_recipe(error);
    }
    vector_sort(&trigger->sites, compare_sites);
    for (size_t i = 0; i < trigger->sites.count; i++)
        map_set(&trigger->sites_by_address, trigger->sites.items[i].place.address, 0, i + 1);
    trigger->breakpoints = trigger->sites.count;
    return true;
}

static bool open_event(const struct trigger *trigger, struct event_set *events,
                       struct event_request request, struct error *error)
{
    request.role = ROLE_TRIGGER;
    request.attr.remove_on_exec = true;
    if (trigger->slower_than) {
        request.attr.sample_type = PERF_SAMPLE_REGS_USER;
        request.attr.sample_regs_user = UINT64_C(1) << G_REGISTER;
    }
    return event_set_add(events, &request, error);
}

bool trigger_open(struct trigger *trigger, struct event_set *events, const struct int_list *cpus,
                  struct error *error)
{
    for (size_t i = 0; i < trigger->breakpoints; i++) {
        const struct trigger_site *site = &trigger->sites.items[i];
        struct event_request request = {.attr = breakpoint_attr(site->place.address),
                                        .name = "a hardware breakpoint",
                                        .cpus = cpus};
        if (trigger->slower_than && site->step == CALL_ENTERED)
            request.attr.wakeup_events = 0;
        if (open_event(trigger, events, request, error))
            continue;
        trigger->lacks_breakpoints = events->failure == ENOSPC && !trigger->uprobes.name;
        trigger->breakpoints = trigger->lacks_breakpoints ? i : trigger->breakpoints;
        return false;
    }
    struct event_request request = {.attr = {.type = PERF_TYPE_TRACEPOINT,
                                             .config = trigger->uprobes.tracepoint,
                                             .sample_period = 1,
                                             .wakeup_events = 1,
                                             .exclude_kernel = true},
                                    .name = "a uprobe",
                                    .cpus = cpus};
    return !trigger->uprobes.name || open_event(trigger, events, request, error);
}

static bool explain_too_many_sites(const struct trigger *trigger, int failure, struct error *error)
{
    error_format(error,
                 "%s needs %zu breakpoints%s; the hardware has %zu free, and uprobes cannot be "
                 "used: %s",
                 trigger->name, trigger->sites.count,
                 trigger->slower_than ? " for its entries and returns" : "", trigger->breakpoints,
                 strerror(failure));
    error_add_hint(error, failure == EACCES || failure == EPERM
                              ? "run as root, which can use uprobes"
                              : "uprobes need Linux 5.5 or later, with CONFIG_UPROBE_EVENTS");
    if (!trigger->breakpoints)
        return error_hint(error, "or detach any debugger, or other recorder, from the process");
    if (trigger->slower_than)
        return offer_recipe(error);
    return error_hint(error, "or name code with fewer copies: a mangled name picks one overload");
}

bool trigger_fall_back(struct trigger *trigger, struct error *error)
{
    if (!trigger->lacks_breakpoints)
        return false;
    trigger->lacks_breakpoints = false;
    for (size_t i = trigger->breakpoints; i < trigger->sites.count; i++)
        if (!uprobes_add(&trigger->uprobes, &trigger->sites.items[i].place))
            return explain_too_many_sites(trigger, errno, error);
    return true;
}

static struct call_event to_event(struct trigger *trigger, struct kernel_record *record)
{
    const struct perf_origin *origin = &record->origin;
    struct call_event event = {CALL_STEPS_LOST, origin->time, origin->pid, origin->tid,
                               (uint64_t)origin->tid};
    uint64_t first = cursor_u64(&record->body), second = cursor_u64(&record->body);
    trigger->lost += kernel_record_lost(record);
    uint64_t number = map_get(&trigger->sites_by_address, record->address, 0);
    if (record->type != PERF_RECORD_SAMPLE || !number)
        return event;
    const struct trigger_site *site = &trigger->sites.items[number - 1];
    event.step = site->step;
    if (site->is_go && first == PERF_SAMPLE_REGS_ABI_64)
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
    uprobes_free(&trigger->uprobes);
    map_free(&trigger->sites_by_address);
    vector_free(&trigger->sites);
    location_free(&trigger->location);
    call_timer_free(&trigger->timer);
    buffer_free(&trigger->records);
}
