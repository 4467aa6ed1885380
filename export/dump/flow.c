/* Workers decode spans with every block watched, and the caller's thread writes the lines. */
#include "base/memory.h"
#include "base/text.h"
#include "decode/spooled_span.h"
#include "export/dump/code.h"
#include "export/dump/listing.h"
#include "query/stretches.h"
#include "reconstruct/builder.h"

#include <inttypes.h>

struct place {
    int32_t pid, cpu;
    uint64_t tid;
};

/* A decoded span, and how far it has been listed. */
struct decoded_span {
    struct spooled_span spooled;
    const struct span *span;
    struct stretch_finder finder;
    struct place place;
    bool is_selected, is_on;
    uint64_t continued; /* as in `open_threads`, until its flow begins */
    uint32_t fragment;
    struct code_moment moment;
    uint64_t moment_end;
    uint64_t address, instructions;
};

struct flow_lister {
    const struct listing *listing;
    struct totals *totals;
    struct spans *spans;
    struct window_stretches window; /* with a store */
    struct code_text *code;
    struct buffer out;
    struct map open_threads; /* by stream: the thread whose flow its last span left on, plus 1 */
    uint64_t unlisted;
    struct place announced;
    bool has_failed;
    struct error *error;
    struct decoded_span *now;
};

static struct span_flow *decode_span(void *context, unsigned worker, size_t index)
{
    struct flow_lister *lister = context;
    struct decoded_span *span = xcalloc(1, sizeof *span);
    spooled_span_decode(&span->spooled, lister->spans, worker, index);
    return &span->spooled.flow;
}

static void place_span(void *context, struct span_flow *flow, size_t index)
{
    struct flow_lister *lister = context;
    struct decoded_span *span = (struct decoded_span *)flow;
    span->span = &lister->spans->list.spans.items[index];
    if (lister->listing->store)
        span->finder = window_stretches_in(&lister->window, (uint32_t)index);
    if (span->spooled.has_failed)
        *lister->error = span->spooled.failure;
    lister->has_failed |= span->spooled.has_failed;
}

static void choose_code(struct flow_lister *lister, uint64_t time)
{
    const struct recording *recording = lister->listing->recording;
    time = recording_code_time(recording, lister->now->fragment, time);
    const struct address_space *space = recording_space(recording, lister->now->place.pid, time);
    struct address_epoch epoch = address_space_epoch(space, time);
    lister->now->moment = (struct code_moment){space, time, epoch.id};
    lister->now->moment_end = epoch.until;
}

static void begin_thread(struct flow_lister *lister, const struct flow_event *event)
{
    struct place place = {(int32_t)event->thread.pid, event->thread.cpu, event->thread.id};
    lister->now->place = place;
    lister->now->fragment = event->thread.fragment;
    lister->now->is_selected =
        view_selects_thread(lister->listing->view, place.pid, place.tid, place.cpu);
    choose_code(lister, event->time);
}

/* printf would take most of the time of a listing. */
static void append_number(struct buffer *out, uint64_t value, unsigned base, size_t width,
                          char fill)
{
    char digits[32], *end = digits + sizeof digits, *at = end;
    do {
        *--at = "0123456789abcdef"[base == 16 ? value % 16 : value % 10];
        value = base == 16 ? value / 16 : value / 10;
    } while (value);
    while ((size_t)(end - at) < width)
        *--at = fill;
    buffer_append(out, at, (size_t)(end - at));
}

static void append_id(struct buffer *out, int32_t id, size_t width)
{
    if (id < 0)
        buffer_printf(out, "%*s", (int)width, "-");
    else
        append_number(out, (uint64_t)id, 10, width, ' ');
    buffer_u8(out, ' ');
}

static int32_t shown_tid(const struct place *place)
{
    return place->tid >= FLOW_CORE_THREAD ? -1 : (int32_t)place->tid;
}

static void append_time(const struct flow_lister *lister, struct buffer *out, uint64_t time)
{
    if (lister->listing->recording->clock != TRACE_CLOCK_NS) {
        append_number(out, time, 10, 16, ' ');
        return;
    }
    append_number(out, time / 1000000000, 10, 6, ' ');
    buffer_u8(out, '.');
    append_number(out, time % 1000000000, 10, 9, '0');
}

/* NULL for what is no branch. */
static const char *kind_name(const struct flow_event *event)
{
    static const char *const transactions[] = {"tx-begin", "tx-commit", "tx-abort"};
    static const char *const names[FLOW_END + 1] = {
        [FLOW_CALL] = "call",
        [FLOW_RETURN] = "return",
        [FLOW_JUMP] = "jump",
        [FLOW_BRANCH] = "jump",
        [FLOW_EXCEPTION] = "exception",
        [FLOW_EXCEPTION_RETURN] = "resume",
        [FLOW_ON] = "on",
        [FLOW_OFF] = "off",
        [FLOW_GAP] = "gap",
    };
    if (event->kind == FLOW_TRANSACTION)
        return transactions[event->detail];
    if (event->flags & (FLOW_NOT_TAKEN | FLOW_NO_BRANCH))
        return NULL;
    return event->flags & FLOW_SYSCALL ? "syscall" : names[event->kind];
}

static bool is_named_by_function(const struct flow_event *event)
{
    return event->kind == FLOW_GAP || event->kind == FLOW_EXCEPTION;
}

static void append_function(struct flow_lister *lister, uint32_t function)
{
    text_append_harmless(&lister->out, functions_get(lister->listing->functions, function)->name);
}

static void list_branch(struct flow_lister *lister, const struct flow_event *event, uint64_t time,
                        const char *kind)
{
    struct buffer *out = &lister->out;
    uint64_t from = event->from - (event->flags & FLOW_SYSCALL ? event->size : 0);
    append_id(out, shown_tid(&lister->now->place), 7);
    append_id(out, lister->now->place.cpu, 3);
    append_time(lister, out, time);
    buffer_u8(out, ' ');
    buffer_text(out, kind);
    buffer_append(out, "          ", 10 - strlen(kind));
    append_number(out, from, 16, 16, ' ');
    buffer_u8(out, ' ');
    append_number(out, event->to, 16, 16, ' ');
    buffer_text(out, from || event->to || is_named_by_function(event) ? "  " : "");
    if (from)
        code_text_place(lister->code, &lister->now->moment, from, out);
    if (event->to || is_named_by_function(event))
        buffer_text(out, from ? " => " : "=> ");
    if (is_named_by_function(event))
        append_function(lister, event->to_function);
    else if (event->to)
        code_text_place(lister->code, &lister->now->moment, event->to, out);
    buffer_u8(out, '\n');
}

static void begin_note(struct flow_lister *lister, uint64_t time)
{
    buffer_text(&lister->out, "# ");
    append_time(lister, &lister->out, time);
    buffer_u8(&lister->out, ' ');
}

static void announce_place(struct flow_lister *lister, uint64_t time)
{
    const struct place *place = &lister->now->place;
    if (lister->listing->kind != LISTING_INSTRUCTIONS ||
        memcmp(place, &lister->announced, sizeof *place) == 0)
        return;
    lister->announced = *place;
    if (shown_tid(place) < 0 && place->cpu < 0)
        return;
    begin_note(lister, time);
    if (shown_tid(place) >= 0)
        buffer_printf(&lister->out, "thread %d%s", shown_tid(place), place->cpu < 0 ? "" : " on ");
    if (place->cpu >= 0)
        buffer_printf(&lister->out, "CPU %d", place->cpu);
    buffer_u8(&lister->out, '\n');
}

static void list_note(struct flow_lister *lister, const struct flow_event *event, uint64_t time,
                      const char *kind)
{
    announce_place(lister, time);
    begin_note(lister, time);
    buffer_text(&lister->out, kind);
    if (is_named_by_function(event)) {
        buffer_text(&lister->out, ": ");
        append_function(lister, event->to_function);
    }
    buffer_u8(&lister->out, '\n');
}

static bool ends_block(const struct flow_event *event)
{
    return event->kind <= FLOW_BRANCH || event->kind == FLOW_EXCEPTION_RETURN;
}

/* Lists the instructions that ran since the last event. */
static void list_instructions(struct flow_lister *lister, const struct flow_event *event,
                              uint64_t time)
{
    struct decoded_span *now = lister->now;
    struct straight_run run = {.start = now->address,
                               .count = event->instructions - now->instructions};
    if (!run.count)
        return;
    if (ends_block(event) && event->size) {
        run.end = event->from + event->size;
        run.ends_in_branch = !(event->flags & FLOW_NO_BRANCH);
        run.target =
            event->flags & (FLOW_NO_BRANCH | FLOW_NOT_TAKEN | FLOW_INDIRECT) ? 0 : event->to;
    } else if (event->kind == FLOW_EXCEPTION) {
        run.end = event->from;
    }
    announce_place(lister, time);
    /* What is known of its end helps to tell the instruction set, but need not hold at a fault. */
    struct straight_run bare = {.start = run.start, .count = run.count};
    if (now->is_on && code_text_run(lister->code, &now->moment, &run, &lister->out))
        now->address = run.end;
    else if (now->is_on && !ends_block(event) &&
             code_text_run(lister->code, &now->moment, &bare, &lister->out))
        now->address = bare.end;
    else
        lister->unlisted += run.count;
}

static void list_event(struct flow_lister *lister, const struct flow_event *event)
{
    const struct listing *listing = lister->listing;
    uint64_t time = lister->now->span->origin + event->time;
    const struct stretch *stretch =
        listing->store ? stretch_find(&lister->now->finder, event) : NULL;
    if (stretch)
        time = GREATER(time, stretch->start);
    bool is_in_window =
        !listing->store || (stretch && time >= listing->view->from &&
                            (!listing->view->until || time <= listing->view->until));
    bool is_shown = is_in_window && lister->now->is_selected;
    if (is_shown && listing->kind != LISTING_BRANCHES)
        list_instructions(lister, event, time);
    lister->now->instructions = event->instructions;
    if (event->kind == FLOW_THREAD)
        begin_thread(lister, event);
    else if (event->time >= lister->now->moment_end)
        choose_code(lister, event->time);

    /* Where a span begins is an accident of decoding, not an event. */
    bool continues = event->kind == FLOW_ON && lister->now->continued == lister->now->place.tid + 1;
    if (event->kind != FLOW_THREAD)
        lister->now->continued = 0;
    const char *kind = is_shown && !continues ? kind_name(event) : NULL;
    if (kind && listing->kind == LISTING_BRANCHES)
        list_branch(lister, event, time, kind);
    else if (kind && listing->kind == LISTING_INSTRUCTIONS && !ends_block(event))
        list_note(lister, event, time, kind);

    if (ends_block(event) || event->kind == FLOW_ON) {
        lister->now->address = event->to;
        lister->now->is_on = true;
    } else if (event->kind == FLOW_TRANSACTION && event->from) {
        lister->now->address = event->from;
    } else if (event->kind == FLOW_OFF || event->kind == FLOW_GAP) {
        lister->now->is_on = false;
    }
    if (event->kind == FLOW_GAP) {
        lister->totals->gaps[event->detail]++;
        totals_of_function(lister->totals, event->to_function)->gaps++;
    }
}

static void list_run(struct flow_lister *lister, const struct flow_run *run)
{
    struct decoded_span *now = lister->now = (struct decoded_span *)run->flow;
    if (run->first == now->spooled.flow.events)
        now->continued = map_get(&lister->open_threads, now->span->stream, now->span->trace_id);
    for (const struct flow_event *event = run->first; event < run->end; event++) {
        list_event(lister, event);
        output_drain_if_full(lister->listing->output, &lister->out);
    }
    if (run->end[-1].kind != FLOW_END)
        return;
    lister->totals->instructions += now->instructions;
    map_set(&lister->open_threads, now->span->stream, now->span->trace_id,
            now->is_on ? now->place.tid + 1 : 0);
}

static void list_spans(struct flow_lister *lister)
{
    const struct listing *listing = lister->listing;
    if (listing->store)
        window_stretches_read(
            &lister->window, listing->store,
            &(struct view_plan){.from = listing->view->from,
                                .until = listing->view->until ? listing->view->until : UINT64_MAX});
    struct span_reducer reducer = {decode_span, place_span, spooled_span_free, lister};
    struct flow_cursor *cursor = flow_cursor_new(lister->spans, reducer, lister->window.has_span);
    for (struct flow_run *run; !lister->has_failed && !output_has_failed(listing->output) &&
                               (run = flow_cursor_next(cursor));) {
        list_run(lister, run);
        flow_cursor_release(cursor, run);
    }
    flow_cursor_free(cursor);
    window_stretches_free(&lister->window);
    output_drain(listing->output, &lister->out);
}

bool listing_flow(const struct listing *listing, struct totals *totals, struct warnings *warnings,
                  struct error *error)
{
    struct flow_lister lister = {
        .listing = listing, .totals = totals, .announced.tid = UINT64_MAX, .error = error};
    lister.code =
        code_text_new(listing->recording->machine, listing->kind == LISTING_INSTRUCTIONS, error);
    if (!lister.code)
        return false;
    struct decoder_options options = {listing->recording, listing->functions,
                                      builder_watches_for_everything(listing->recording),
                                      listing->reference};
    lister.spans = spans_new(&options, listing->workers,
                             listing->store ? &listing->store->spans->list : NULL, warnings, error);
    if (lister.spans)
        list_spans(&lister);
    bool good = lister.spans && !lister.has_failed;
    if (lister.unlisted)
        warnings_add(warnings, NULL,
                     "instructions that are counted, but lie in gaps and are not listed: %s",
                     text_count(lister.unlisted).text);
    spans_free(lister.spans);
    code_text_free(lister.code);
    watches_free(options.watches);
    map_free(&lister.open_threads);
    buffer_free(&lister.out);
    return good;
}
