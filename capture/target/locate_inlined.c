/* Finds the copies of a function that a compiler has put inside its callers. A copy has no entry,
 * so its places are those of the first line that it has code for. */
#include "base/files/file.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "capture/target/locate.h"
#include "image/go/go_image.h"

enum {
    MAX_FRAMES = 64
};

struct statement {
    uint64_t address;
    uint64_t copy; /* a hash of the calls that lead to it; 0 if it is in no copy */
    uint32_t line;
};

struct statements {
    VECTOR(struct statement) list;
};

static void add_statement(void *context, const struct source_line *line)
{
    struct statements *statements = context;
    vector_push(&statements->list, (struct statement){.address = line->address});
}

static void add_go_statement(void *context, struct source_frame position, uint64_t address)
{
    (void)position;
    add_statement(context, &(struct source_line){.address = address});
}

static void find_copy(struct statement *statement, const struct image *image, const char *function)
{
    struct source_frame frames[MAX_FRAMES];
    size_t count = source_frames_at(image, statement->address, frames, MAX_FRAMES), own = 0;
    while (own + 1 < count && strcmp(frames[own].function, function) != 0)
        own++;
    if (own + 1 >= count)
        return;
    uint64_t callers[MAX_FRAMES] = {(uintptr_t)symbols_at(image, statement->address)};
    for (size_t i = own + 1; i < count; i++)
        callers[i - own] = frames[i].line;
    statement->copy = hash_bytes(callers, sizeof callers) | 1;
    statement->line = frames[own].line;
}

static int compare_statements(const void *left, const void *right)
{
    const struct statement *a = left, *b = right;
    return a->line != b->line ? COMPARE(a->line, b->line) : COMPARE(a->address, b->address);
}

static void add_copies(struct location *location, const struct loaded_code *code,
                       struct source_frame function)
{
    struct statements statements = {0};
    const char *file = file_base_name(function.file);
    if (image_go(code->image))
        go_image_each_line(image_go(code->image), file, add_go_statement, &statements);
    if (!statements.list.count)
        source_each_statement(code->image, file, add_statement, &statements);
    VECTOR_EACH (statement, &statements.list)
        find_copy(statement, code->image, function.function);
    vector_sort(&statements.list, compare_statements);
    struct map found = {0};
    VECTOR_EACH (statement, &statements.list) {
        struct code_place place;
        if (statement->copy && !map_get(&found, statement->copy, 0) &&
            code_place_at(&place, code, statement->address)) {
            map_set(&found, statement->copy, 0, true);
            vector_push(&location->places, place);
        }
    }
    map_free(&found);
    vector_free(&statements.list);
}

size_t locate_add_inlined(struct location *location)
{
    size_t named = location->places.count;
    struct map searched = {0}; /* overloads and clones share a name */
    for (size_t i = 0; i < named; i++) {
        struct code_place place = location->places.items[i];
        struct source_frame frames[MAX_FRAMES];
        size_t count = place.function ? source_frames_at(place.code->image, place.link_address,
                                                         frames, MAX_FRAMES)
                                      : 0;
        if (!count || !*frames[count - 1].file)
            continue;
        struct source_frame function = frames[count - 1];
        uint64_t name = hash_bytes(function.function, strlen(function.function));
        if (!map_get(&searched, (uintptr_t)place.code, name))
            add_copies(location, place.code, function);
        map_set(&searched, (uintptr_t)place.code, name, true);
    }
    map_free(&searched);
    return location->places.count - named;
}
