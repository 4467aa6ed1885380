/* LLVM's text sample profile, for clang -fprofile-sample-use. Each function has a count for each
 * line and discriminator, counted from its own first line, with the targets of the calls there. An
 * inlined call has the same again, one level further in. Counts are exact, and not samples. */
#include "base/memory.h"
#include "export/exporter.h"
#include "export/names.h"
#include "image/symbols/symbols.h"
#include "query/code/code_counts.h"

#include <inttypes.h>

enum {
    MAX_INLINED = 64
};

enum entry_kind {
    ENTRY_LINE,
    ENTRY_FUNCTION, /* at the top, or inlined at a line of its parent */
    ENTRY_TARGET,   /* of a call on its parent's line */
};

struct entry {
    uint32_t parent, first_child, last_child, next_sibling; /* 0 for none */
    uint32_t name;
    uint32_t offset, discriminator;
    enum entry_kind kind;
    uint64_t count, head;
};

struct profile {
    const struct image_counts *counts;
    struct string_table names;
    VECTOR(struct entry) entries; /* entry 0 is the parent of the functions */
    struct map children;
};

static uint32_t child_of(struct profile *profile, struct entry wanted)
{
    uint64_t key = (uint64_t)wanted.parent << 32 | wanted.name;
    uint64_t subkey = (uint64_t)wanted.discriminator << 32 | wanted.offset << 2 | wanted.kind;
    uint32_t id = (uint32_t)map_get(&profile->children, key, subkey);
    if (id)
        return id;
    id = (uint32_t)profile->entries.count;
    vector_push(&profile->entries, wanted);
    map_set(&profile->children, key, subkey, id);
    struct entry *entries = profile->entries.items, *parent = &entries[wanted.parent];
    *(parent->last_child ? &entries[parent->last_child].next_sibling : &parent->first_child) = id;
    parent->last_child = id;
    return id;
}

/* The format cannot quote, and a linked name of C or C++ needs no quoting. */
static uint32_t name_of(struct profile *profile, const char *name)
{
    for (const char *letter = name; *letter; letter++)
        if (*letter <= ' ' || *letter > '~' || *letter == ':')
            return 0;
    return *name && !strchr("#![0123456789", *name) ? string_table_intern(&profile->names, name)
                                                    : 0;
}

/* The entry for the line of an instruction; 0 if it has none. */
static uint32_t line_at(struct profile *profile, uint64_t address)
{
    struct source_frame frames[MAX_INLINED];
    size_t count = source_frames_at(profile->counts->image, address, frames, COUNT_OF(frames));
    struct entry entry = {0};
    for (size_t i = count; i--;) {
        const struct source_frame *frame = &frames[i];
        entry.kind = ENTRY_FUNCTION;
        entry.name = frame->linked_name ? name_of(profile, frame->linked_name) : 0;
        if (!entry.name || !frame->line)
            return 0;
        /* LLVM takes offsets modulo 2^16, and only a discriminator's base. */
        entry = (struct entry){.parent = child_of(profile, entry),
                               .offset = (frame->line - frame->start_line) & 0xffff,
                               .discriminator = frame->discriminator & 1 ? 0
                                                : frame->discriminator & 64
                                                    ? (frame->discriminator >> 2 & 0xfe0) |
                                                          (frame->discriminator >> 1 & 0x1f)
                                                    : frame->discriminator >> 1 & 0x1f};
    }
    return count ? child_of(profile, entry) : 0;
}

static void add_instruction(void *context, uint64_t address, uint64_t count)
{
    struct profile *profile = context;
    uint32_t id = line_at(profile, address);
    if (!id)
        return;
    struct entry *entries = profile->entries.items;
    uint64_t more = count - LESSER(count, entries[id].count);
    for (; id; id = entries[id].parent)
        entries[id].count += more;
}

static void add_call(struct profile *profile, const struct call_count *call)
{
    const struct symbol *callee = symbols_at(call->callee_image, call->callee);
    uint32_t name = callee && callee->name ? name_of(profile, callee->name) : 0;
    if (!name)
        return;
    uint32_t line = line_at(profile, call->address);
    if (line) {
        uint32_t target =
            child_of(profile, (struct entry){line, .name = name, .kind = ENTRY_TARGET});
        profile->entries.items[target].count += call->count;
    }
    uint32_t function = child_of(profile, (struct entry){.name = name, .kind = ENTRY_FUNCTION});
    profile->entries.items[function].head += call->count;
}

/* It nests no deeper than MAX_INLINED. */
static void put_body(struct buffer *out, const struct profile *profile, uint32_t function,
                     int depth)
{
    const struct entry *entries = profile->entries.items;
    for (enum entry_kind kind = ENTRY_LINE; kind <= ENTRY_FUNCTION; kind++) {
        for (uint32_t id = entries[function].first_child; id; id = entries[id].next_sibling) {
            const struct entry *entry = &entries[id];
            if (entry->kind != kind || (kind == ENTRY_FUNCTION && !entry->count))
                continue;
            buffer_printf(out, "%*s%" PRIu32, depth, "", entry->offset);
            if (entry->discriminator)
                buffer_printf(out, ".%" PRIu32, entry->discriminator);
            if (kind == ENTRY_FUNCTION) {
                buffer_printf(out, ": %s:%" PRIu64 "\n",
                              string_table_text(&profile->names, entry->name), entry->count);
                put_body(out, profile, id, depth + 1);
                continue;
            }
            buffer_printf(out, ": %" PRIu64, entry->count);
            for (uint32_t target = entry->first_child; target;
                 target = entries[target].next_sibling)
                buffer_printf(out, " %s:%" PRIu64,
                              string_table_text(&profile->names, entries[target].name),
                              entries[target].count);
            buffer_u8(out, '\n');
        }
    }
}

void llvm_write(const struct export_settings *settings, const struct code_counts *counts,
                struct stream *stream, struct buffer *summary)
{
    struct profile profile = {0};
    vector_cover(&profile.entries, 0);
    VECTOR_EACH (image, &counts->images) {
        profile.counts = image;
        image_counts_each_instruction(image, add_instruction, &profile);
        VECTOR_EACH (call, &image->calls)
            add_call(&profile, call);
    }
    export_append_comments(&stream->chunk, settings);
    uint64_t functions = 0;
    const struct entry *entries = profile.entries.items;
    for (uint32_t id = entries[0].first_child; id; id = entries[id].next_sibling) {
        if (!entries[id].count)
            continue;
        buffer_printf(&stream->chunk, "%s:%" PRIu64 ":%" PRIu64 "\n",
                      string_table_text(&profile.names, entries[id].name), entries[id].count,
                      entries[id].head);
        put_body(&stream->chunk, &profile, id, 1);
        stream_flush_if_full(stream);
        functions++;
    }
    if (!functions)
        warnings_add(settings->warnings, "build with -g; for Go, write a .pgo file",
                     "no code that ran has DWARF's lines, so the LLVM profile is empty");
    buffer_text(summary, counted(functions, "function").text);
    string_table_free(&profile.names);
    vector_free(&profile.entries);
    map_free(&profile.children);
}
