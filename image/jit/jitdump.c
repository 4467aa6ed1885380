#include "image/jit/jitdump.h"

#include "base/map.h"

enum {
    MAGIC = 0x4a695444,
    HEADER_SIZE = 40,
    RECORD_HEADER_SIZE = 16,
    LAST_VERSION = 2,
    FLAG_ARCH_TIMESTAMP = 1,
};

enum record_type {
    CODE_LOAD,
    CODE_MOVE,
};

struct reader {
    const uint8_t *file;
    struct code_pieces *pieces;
    struct map loads; /* by the compiler's index: a place among the pieces, plus 1 */
};

bool jitdump_has_magic(struct cursor bytes)
{
    return cursor_u32(&bytes) == MAGIC;
}

/* As in perf, the code is what ends the record: some compilers pad the name. */
static bool read_load(struct reader *reader, struct cursor body, uint64_t time)
{
    cursor_bytes(&body, 16); /* the process, the thread, and an address that perf ignores too */
    uint64_t start = cursor_u64(&body), size = cursor_u64(&body), index = cursor_u64(&body);
    const char *name = cursor_string(&body);
    if (body.overrun || size > body.left)
        return false;
    if (!size)
        return true;
    uint64_t offset = (uint64_t)(body.at - reader->file) + body.left - size;
    vector_push(&reader->pieces->list, (struct code_piece){start, size, time, offset, name});
    map_set(&reader->loads, index, 0, reader->pieces->list.count);
    return true;
}

static bool read_move(struct reader *reader, struct cursor body, uint64_t time)
{
    cursor_bytes(&body, 24); /* the same, and the old address */
    uint64_t start = cursor_u64(&body);
    cursor_u64(&body); /* the size, which cannot change */
    uint64_t place = map_get(&reader->loads, cursor_u64(&body), 0);
    if (place && !body.overrun) {
        struct code_piece moved = reader->pieces->list.items[place - 1];
        moved.start = start;
        moved.time = time;
        vector_push(&reader->pieces->list, moved);
    }
    return !body.overrun;
}

/* Stays put if no whole record is there. */
static bool read_record(struct reader *reader, struct cursor *records, struct jitdump *dump)
{
    struct cursor rest = *records;
    uint32_t type = cursor_u32(&rest), size = cursor_u32(&rest);
    uint64_t time = cursor_u64(&rest);
    struct cursor body = cursor_take(&rest, (uint64_t)size - RECORD_HEADER_SIZE);
    if (rest.overrun || (type == CODE_LOAD && !read_load(reader, body, time)) ||
        (type == CODE_MOVE && !read_move(reader, body, time)))
        return false;
    if (!dump->first_time)
        dump->first_time = time;
    *records = rest;
    return true;
}

bool jitdump_read(struct cursor bytes, size_t max_pieces, struct jitdump *dump,
                  struct code_pieces *pieces, struct error *error)
{
    struct cursor header = bytes;
    uint32_t magic = cursor_u32(&header), version = cursor_u32(&header), size = cursor_u32(&header);
    cursor_bytes(&header, 20); /* the machine, the process, and a time that V8 gives as a date */
    uint64_t flags = cursor_u64(&header);
    struct cursor records = cursor_from(bytes, size);
    if (magic != MAGIC && bytes.left >= sizeof magic)
        return error_set(error, "it is not a little-endian jitdump");
    if (header.overrun || records.overrun || size < HEADER_SIZE)
        return error_set(error, "its header is cut short");
    if (version > LAST_VERSION || flags & ~(uint64_t)FLAG_ARCH_TIMESTAMP)
        return error_set(error, "its version (%u) or flags are unknown", version);
    *dump = (struct jitdump){.counts_ticks = flags & FLAG_ARCH_TIMESTAMP};
    struct reader reader = {.file = bytes.at, .pieces = pieces};
    while (pieces->list.count <= max_pieces && read_record(&reader, &records, dump))
        continue;
    map_free(&reader.loads);
    dump->unread = records.left;
    return pieces->list.count <= max_pieces || error_set(error, "it has too many functions");
}
