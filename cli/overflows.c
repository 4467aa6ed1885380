#include "cli/overflows.h"

#include "base/memory.h"
#include "base/text.h"
#include "decode/pt/packet.h"
#include "decode/recording.h"

enum {
    MAX_PERIOD = 1 << 20 /* bytes between two PSBs; the rest of a longer one is not searched */
};

/* `period` starts at a PSB. Few periods hold the two bytes of an OVF, and only those are parsed. */
static uint64_t count_in_period(struct cursor period)
{
    if (!period.left || !memmem(period.at, period.left, "\x02\xf3", 2))
        return 0;
    uint64_t count = 0;
    struct packet_reader reader = {.bytes = period};
    for (struct packet packet; packet_read(&reader, &packet);)
        count += packet.kind == PACKET_OVF;
    return count;
}

/* Counts the period that `open` holds the start of, and empties it. */
static uint64_t close_period(struct buffer *open)
{
    uint64_t count = count_in_period(cursor_of(open->bytes, open->size));
    open->size = 0;
    return count;
}

static uint64_t count_in_chunk(const struct trace_chunk *chunk, struct buffer *open)
{
    struct cursor rest = cursor_of(chunk->bytes, chunk->size);
    uint64_t count = chunk->after_hole ? close_period(open) : 0;
    const uint8_t *psb = packet_find_psb(rest);
    struct cursor front = cursor_take(&rest, psb ? (size_t)(psb - rest.at) : rest.left);
    if (open->size && open->size < MAX_PERIOD)
        buffer_append(open, front.at, LESSER(front.left, (size_t)MAX_PERIOD));
    if (!psb)
        return count;
    count += close_period(open);
    while ((psb = packet_find_psb(cursor_from(rest, PSB_SIZE))))
        count += count_in_period(cursor_take(&rest, (size_t)(psb - rest.at)));
    buffer_append(open, rest.at, LESSER(rest.left, (size_t)MAX_PERIOD));
    return count;
}

void overflows_warn(const char *path, struct warnings *warnings)
{
    struct warnings for_decoding = {0};
    struct error ignored;
    struct recording *recording =
        recording_open(&(struct input_options){.path = path}, &for_decoding, &ignored);
    warnings_free(&for_decoding);
    if (!recording)
        return;
    uint64_t count = 0;
    struct buffer open = {0};
    VECTOR_EACH (stream, &recording->streams) {
        VECTOR_EACH (chunk, &stream->chunks)
            count += count_in_chunk(chunk, &open);
        count += close_period(&open);
    }
    buffer_free(&open);
    recording_close(recording);
    if (count)
        warnings_add(warnings, "make less trace with --timing coarse, or with --filter",
                     "the CPU made trace faster than it could store it (overflows: %s)",
                     text_count(count).text);
}
