/* Workers decode spans with every block watched, and the caller's thread writes the lines. */
#include "base/memory.h"
#include "base/spool.h"
#include "base/text.h"
#include "decode/spans.h"
#include "export/listing.h"
#include "export/listing_code.h"
#include "reconstruct/id_list.h"

#include <inttypes.h>

enum {
    BATCH_EVENTS = 1024
};

/* A long span has millions of events, so they wait in a spool. */
struct decoded_span {
    struct flow_buffer buffer;
    struct spool events;
    bool has_failed;
    struct error failure;
};

struct place {
    int32_t pid, cpu;
    uint64_t tid;
};

struct flow_lister {
    const struct listing *listing;
    struct totals *totals;
    struct span_pool *pool;
    struct code_text *code;
    struct buffer out;
    struct map open_threads; /* by stream: the thread whose flow its last span left on, plus 1 */
    uint64_t span_start;     /* where a clock that counts has got to */
    uint64_t unlisted;

    struct place place, announced;
    bool is_selected;
    uint64_t continued; /* as in `open_threads`, until the span's flow begins */
    struct code_moment moment;
    uint64_t moment_end;
    bool is_on;
    uint64_t address, instructions;
};

static void spool_events(struct flow_buffer *buffer)
{
    struct decoded_span *span = (struct decoded_span *)buffer;
    size_t size = (size_t)(buffer->next - buffer->start) * sizeof *buffer->start;
    span->has_failed =
        span->has_failed || !spool_append(&span->events, buffer->start, size, &span->failure);
    buffer->next = buffer->start;
}

static void *decode_span(void *context, unsigned worker, size_t index)
{
    struct flow_lister *lister = context;
    struct flow_event batch[BATCH_EVENTS];
    struct decoded_span *span = xcalloc(1, sizeof *span);
    span->buffer = (struct flow_buffer){batch, batch, batch + BATCH_EVENTS, spool_events};
    span_pool_decode(lister->pool, worker, index, &span->buffer);
    span->buffer = (struct flow_buffer){0};
    return span;
}

static void discard_span(void *context, void *result)
{
    struct decoded_span *span = result;
    (void)context;
    spool_free(&span->events);
    free(span);
}

static void choose_code(struct flow_lister *lister, uint64_t time)
{
    const struct recording *recording = lister->listing->recording;
    if (recording->clock != TRACE_CLOCK_NS)
        time = UINT64_MAX - 1;
    const struct address_space *space = recording_space(recording, lister->place.pid, time);
    struct address_epoch epoch = address_space_epoch(space, time);
    lister->moment = (struct code_moment){space, time, epoch.id};
    lister->moment_end = epoch.until;
}

static void begin_thread(struct flow_lister *lister, const struct flow_event *event)
{
    const struct view *view = lister->listing->view;
    struct place place = {(int32_t)event->from, (int32_t)event->to_function, event->to};
    lister->place = place;
    lister->is_selected = id_list_selects(&view->pids, (uint32_t)place.pid) &&
                          id_list_selects(&view->tids, place.tid) &&
                          id_list_selects(&view->cpus, (uint32_t)place.cpu);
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
    append_id(out, shown_tid(&lister->place), 7);
    append_id(out, lister->place.cpu, 3);
    append_time(lister, out, time);
    buffer_u8(out, ' ');
    buffer_text(out, kind);
    buffer_append(out, "          ", 10 - strlen(kind));
    append_number(out, from, 16, 16, ' ');
    buffer_u8(out, ' ');
    append_number(out, event->to, 16, 16, ' ');
    buffer_text(out, from || event->to || is_named_by_function(event) ? "  " : "");
    if (from)
        code_text_place(lister->code, &lister->moment, from, out);
    if (event->to || is_named_by_function(event))
        buffer_text(out, from ? " => " : "=> ");
    if (is_named_by_function(event))
        append_function(lister, event->to_function);
    else if (event->to)
        code_text_place(lister->code, &lister->moment, event->to, out);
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
    const struct place *place = &lister->place;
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
static void list_run(struct flow_lister *lister, const struct flow_event *event, uint64_t time)
{
    struct straight_run run = {lister->address, event->instructions - lister->instructions, 0,
                               false};
    if (!run.count)
        return;
    if (ends_block(event) && event->size) {
        run.end = event->from + event->size;
        run.ends_in_branch = !(event->flags & FLOW_NO_BRANCH);
    }
    announce_place(lister, time);
    if (lister->is_on && code_text_run(lister->code, &lister->moment, &run, &lister->out))
        lister->address = run.end;
    else
        lister->unlisted += run.count;
}

static void list_event(struct flow_lister *lister, const struct flow_event *event)
{
    const struct listing *listing = lister->listing;
    uint64_t time = lister->span_start + event->time;
    bool is_in_window =
        time >= listing->view->from && (!listing->view->until || time <= listing->view->until);
    bool is_shown = is_in_window && lister->is_selected;
    if (is_shown && listing->kind != LISTING_BRANCHES)
        list_run(lister, event, time);
    lister->instructions = event->instructions;
    if (event->kind == FLOW_THREAD)
        begin_thread(lister, event);
    else if (event->time >= lister->moment_end)
        choose_code(lister, event->time);

    /* Where a span begins is an accident of decoding, not an event. */
    bool continues = event->kind == FLOW_ON && lister->continued == lister->place.tid + 1;
    if (event->kind != FLOW_THREAD)
        lister->continued = 0;
    const char *kind = is_shown && !continues ? kind_name(event) : NULL;
    if (kind && listing->kind == LISTING_BRANCHES)
        list_branch(lister, event, time, kind);
    else if (kind && listing->kind == LISTING_INSTRUCTIONS && !ends_block(event))
        list_note(lister, event, time, kind);

    if (ends_block(event) || event->kind == FLOW_ON) {
        lister->address = event->to;
        lister->is_on = true;
    } else if (event->kind == FLOW_TRANSACTION && event->from) {
        lister->address = event->from;
    } else if (event->kind == FLOW_OFF || event->kind == FLOW_GAP) {
        lister->is_on = false;
    }
    if (event->kind == FLOW_GAP) {
        lister->totals->gaps[event->detail]++;
        totals_of_function(lister->totals, event->to_function)->gaps++;
    }
}

static bool list_span(struct flow_lister *lister, const struct span *span,
                      struct decoded_span *decoded, struct error *error)
{
    struct cursor bytes;
    if (decoded->has_failed)
        *error = decoded->failure;
    if (decoded->has_failed || !spool_finish(&decoded->events, &bytes, error))
        return false;
    lister->continued = map_get(&lister->open_threads, span->stream, span->trace_id);
    lister->instructions = 0;
    lister->is_on = false;
    const struct flow_event *event = (const struct flow_event *)bytes.at;
    for (size_t count = bytes.left / sizeof *event; count--; event++) {
        list_event(lister, event);
        output_drain_if_full(lister->listing->output, &lister->out);
        if (!count && lister->listing->recording->clock >= TRACE_CLOCK_CYCLES)
            lister->span_start += event->time;
    }
    lister->totals->instructions += lister->instructions;
    map_set(&lister->open_threads, span->stream, span->trace_id,
            lister->is_on ? lister->place.tid + 1 : 0);
    return true;
}

static bool list_spans(struct flow_lister *lister, struct error *error)
{
    bool good = true;
    const struct span *span = span_pool_spans(lister->pool)->spans.items;
    for (struct decoded_span *decoded; good && !output_has_failed(lister->listing->output) &&
                                       (decoded = span_pool_next(lister->pool));
         span++) {
        good = list_span(lister, span, decoded, error);
        discard_span(lister, decoded);
    }
    output_drain(lister->listing->output, &lister->out);
    return good;
}

bool listing_flow(const struct listing *listing, struct totals *totals, struct warnings *warnings,
                  struct error *error)
{
    struct flow_lister lister = {.listing = listing, .totals = totals, .announced.tid = UINT64_MAX};
    lister.code =
        code_text_new(listing->recording->machine, listing->kind == LISTING_INSTRUCTIONS, error);
    if (!lister.code)
        return false;
    struct decoder_options options = {listing->recording, listing->functions,
                                      watches_new_for_everything(), listing->reference};
    struct span_job job = {decode_span, discard_span, &lister, listing->jobs};
    lister.pool = span_pool_new(&options, &job, warnings, error);
    bool good = lister.pool && list_spans(&lister, error);
    if (lister.unlisted)
        warnings_add(warnings, NULL, "instructions that ran, but could not be listed: %s",
                     text_count(lister.unlisted).text);
    if (lister.pool)
        span_pool_free(lister.pool);
    code_text_free(lister.code);
    watches_free(options.watches);
    map_free(&lister.open_threads);
    buffer_free(&lister.out);
    return good;
}
