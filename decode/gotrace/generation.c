#include "decode/gotrace/generation.h"

#include "base/memory.h"

/* 146 years. Later times are held here, so that sums and differences cannot overflow. */
#define LATEST_TIME (UINT64_C(1) << 62)

uint64_t gotrace_generation_time(const struct gotrace_generation *generation, uint64_t ticks)
{
    double time = (double)ticks * generation->tick;
    return time < (double)LATEST_TIME ? (uint64_t)time : LATEST_TIME;
}

static struct cursor entry_of(const struct gotrace_generation *generation, const struct map *table,
                              uint64_t id)
{
    const uint8_t *entry = map_get_pointer(table, id, 0);
    return entry ? cursor_from(generation->bytes, (uint64_t)(entry - generation->bytes.at))
                 : cursor_of(NULL, 0);
}

struct cursor gotrace_string(const struct gotrace_generation *generation, uint64_t id)
{
    struct cursor entry = entry_of(generation, &generation->strings, id);
    return cursor_take(&entry, cursor_varint(&entry));
}

size_t gotrace_stack(const struct gotrace_generation *generation, uint64_t id,
                     struct gotrace_frame *frames)
{
    struct cursor entry = entry_of(generation, &generation->stacks, id);
    uint64_t count = cursor_varint(&entry);
    count = LESSER(count, GO_TRACE_MAX_FRAMES);
    for (struct gotrace_frame *frame = frames; frame < frames + count; frame++) {
        frame->pc = cursor_varint(&entry);
        frame->function = cursor_varint(&entry);
        frame->file = cursor_varint(&entry);
        frame->line = cursor_varint(&entry);
    }
    return count;
}

static bool holds(const struct map *table, uint64_t id)
{
    return !id || map_get(table, id, 0);
}

bool gotrace_generation_knows(const struct gotrace_generation *generation,
                              const struct gotrace_event *event)
{
    const char *layout = gotrace_event_layout(event->kind);
    for (size_t i = 0; layout[i]; i++)
        if (layout[i] != 'n' &&
            !holds(layout[i] == 's' ? &generation->strings : &generation->stacks, event->args[i]))
            return false;
    return true;
}

static bool read_table(struct map *table, struct cursor entries, enum go_event kind)
{
    while (entries.left) {
        if (cursor_u8(&entries) != kind)
            return false;
        uint64_t id = cursor_varint(&entries);
        if (!id || map_get(table, id, 0))
            return false;
        map_set_pointer(table, id, 0, entries.at);
        uint64_t size = cursor_varint(&entries);
        if (kind == GO_EVENT_STRING) {
            cursor_bytes(&entries, size);
            continue;
        }
        if (size > GO_TRACE_MAX_BATCH)
            return false;
        for (uint64_t i = 0; i < 4 * size && !entries.overrun; i++)
            cursor_varint(&entries);
    }
    return !entries.overrun;
}

static bool read_samples(struct gotrace_generation *generation, struct cursor entries)
{
    while (entries.left) {
        struct gotrace_event sample = {.kind = cursor_u8(&entries)};
        if (sample.kind != GO_EVENT_SAMPLE)
            return false;
        sample.time = cursor_varint(&entries);
        sample.thread = cursor_varint(&entries);
        sample.proc = cursor_varint(&entries);
        sample.goroutine = cursor_varint(&entries);
        sample.args[0] = cursor_varint(&entries);
        sample.args[1] = generation->samples.count;
        vector_push(&generation->samples, sample);
    }
    return !entries.overrun;
}

static bool read_clocks(struct gotrace_generation *generation, uint64_t ticks,
                        struct cursor *entries)
{
    while (entries->left) {
        uint8_t kind = cursor_u8(entries);
        if (kind == GO_EVENT_FREQUENCY) {
            uint64_t frequency = cursor_varint(entries);
            if (!frequency)
                return false;
            generation->tick = 1.0 / ((double)frequency / 1e9);
        } else if (kind == GO_EVENT_CLOCKS) {
            generation->date_ticks = ticks + cursor_varint(entries);
            cursor_varint(entries); /* the monotonic clock */
            uint64_t seconds = cursor_varint(entries);
            generation->date = seconds * 1000000000 + cursor_varint(entries);
        } else if (kind != GO_EVENT_SYNC) {
            return false;
        }
    }
    return !entries->overrun;
}

static bool take_batch(struct gotrace_generation *generation, struct gotrace_batch batch)
{
    if (!batch.events.left)
        return true;
    struct cursor entries = batch.events;
    switch (cursor_u8(&entries)) {
    case GO_EVENT_STRINGS:
        return read_table(&generation->strings, entries, GO_EVENT_STRING);
    case GO_EVENT_STACKS:
        return read_table(&generation->stacks, entries, GO_EVENT_STACK);
    case GO_EVENT_SAMPLES:
        return read_samples(generation, entries);
    case GO_EVENT_FREQUENCY:
    case GO_EVENT_SYNC:
        return read_clocks(generation, batch.ticks, &batch.events);
    default:
        vector_push(&generation->batches, batch);
        return true;
    }
}

static bool has_all_names(const struct gotrace_generation *generation)
{
    struct gotrace_frame frames[GO_TRACE_MAX_FRAMES];
    for (size_t i = 0; i < generation->stacks.capacity; i++) {
        const struct map_entry *stack = &generation->stacks.entries[i];
        size_t count = stack->value ? gotrace_stack(generation, stack->key, frames) : 0;
        while (count--)
            if (!holds(&generation->strings, frames[count].function) ||
                !holds(&generation->strings, frames[count].file))
                return false;
    }
    return true;
}

/* Before 1.26 nothing marks the end of the last generation. The tables are written last, so one
 * that was cut between two batches lacks some of them. */
static bool looks_whole(const struct gotrace_generation *generation)
{
    VECTOR_EACH (batch, &generation->batches) {
        struct cursor events = batch->events;
        struct gotrace_event event;
        uint64_t ticks = 0;
        while (events.left && gotrace_event_read(&events, &ticks, &event))
            if (!gotrace_generation_knows(generation, &event))
                return false;
    }
    return generation->tick > 0 && generation->batches.count && has_all_names(generation);
}

static enum generation_outcome read_batches(struct gotrace_generation *generation,
                                            struct cursor *file, bool has_end_mark)
{
    while (file->left) {
        struct cursor next = *file;
        uint8_t kind = cursor_u8(&next);
        if (kind == GO_EVENT_GENERATION_END) {
            *file = next;
            return GENERATION_WHOLE;
        }
        if (kind == GO_EVENT_FOREIGN_BATCH)
            cursor_u8(&next);
        else if (kind != GO_EVENT_BATCH)
            return GENERATION_DAMAGED;
        uint64_t number = cursor_varint(&next);
        if (next.overrun)
            break;
        if (generation->number && number != generation->number)
            return number > generation->number && !has_end_mark ? GENERATION_WHOLE
                                                                : GENERATION_DAMAGED;
        generation->number = number;
        struct gotrace_batch batch = {.thread = cursor_varint(&next)};
        batch.ticks = cursor_varint(&next);
        uint64_t size = cursor_varint(&next);
        if (!number || size > GO_TRACE_MAX_BATCH)
            return GENERATION_DAMAGED;
        batch.events = cursor_take(&next, size);
        if (next.overrun)
            return GENERATION_CUT;
        if (kind == GO_EVENT_BATCH && !take_batch(generation, batch))
            return GENERATION_DAMAGED;
        *file = next;
    }
    return !has_end_mark && looks_whole(generation) ? GENERATION_WHOLE : GENERATION_CUT;
}

static int compare_batches(const void *left, const void *right)
{
    const struct gotrace_batch *a = left, *b = right;
    return a->thread != b->thread ? COMPARE(a->thread, b->thread)
                                  : COMPARE(a->events.at, b->events.at);
}

static int compare_samples(const void *left, const void *right)
{
    const struct gotrace_event *a = left, *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->args[1], b->args[1]);
}

enum generation_outcome gotrace_generation_read(struct gotrace_generation *generation,
                                                struct cursor *file, bool has_end_mark)
{
    gotrace_generation_free(generation);
    generation->bytes = *file;
    enum generation_outcome outcome = read_batches(generation, file, has_end_mark);
    generation->bytes.left -= file->left;
    if (outcome != GENERATION_WHOLE)
        return outcome;
    if (generation->tick <= 0 || !has_all_names(generation))
        return GENERATION_DAMAGED;
    VECTOR_EACH (sample, &generation->samples)
        sample->time = gotrace_generation_time(generation, sample->time);
    vector_sort(&generation->samples, compare_samples);
    vector_sort(&generation->batches, compare_batches);
    return GENERATION_WHOLE;
}

void gotrace_generation_free(struct gotrace_generation *generation)
{
    vector_free(&generation->batches);
    vector_free(&generation->samples);
    map_free(&generation->strings);
    map_free(&generation->stacks);
    *generation = (struct gotrace_generation){0};
}
