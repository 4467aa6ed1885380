#include "capture/target/locate.h"

#include "base/memory.h"
#include "capture/target/procfs.h"

enum {
    MAX_SUGGESTIONS = 5
};

struct search {
    const char *name;
    uint64_t entry_point;
    bool in_program; /* otherwise in the libraries */
    struct located_function *found;
    struct buffer suggestions;
    unsigned suggestion_count;
};

static void suggest_from(struct search *search, const struct image *image)
{
    size_t count;
    const struct symbol *symbols = symbols_all(image, &count);
    for (size_t i = 0; i < count && search->suggestion_count < MAX_SUGGESTIONS; i++)
        if (symbols[i].name && !symbols[i].is_wrapper && strcasestr(symbols[i].name, search->name))
            buffer_printf(&search->suggestions, "%s%s", search->suggestion_count++ ? ", " : "",
                          symbols[i].name);
}

/* Returns false if the function is not in this mapping of its file. */
static bool place(struct located_function *function, const struct perf_mapping *mapping)
{
    size_t count;
    const struct image_segment *segments = image_segments(function->file.image, &count);
    uint64_t address = function->symbol->start;
    for (size_t i = 0; i < count; i++) {
        function->offset = address - segments[i].address + segments[i].offset;
        function->bias = mapping->start + function->offset - mapping->offset - address;
        if (address - segments[i].address < segments[i].size)
            return function->offset - mapping->offset < mapping->size;
    }
    return false;
}

static void search_mapping(void *context, struct process_change *change)
{
    struct search *search = context;
    const struct perf_mapping *mapping = &change->mapping;
    struct located_function function = {0};
    bool is_program = search->entry_point - mapping->start < mapping->size;
    if (search->found->symbol || is_program != search->in_program ||
        !mapped_elf_open(&function.file, change->origin.pid, mapping, NULL))
        return;
    function.symbol = symbols_named(function.file.image, search->name);
    if (function.symbol && place(&function, mapping)) {
        function.path = xstrdup(mapping->path);
        *search->found = function;
        return;
    }
    suggest_from(search, function.file.image);
    mapped_elf_close(&function.file);
}

bool locate_function(struct located_function *function, int32_t pid, const char *name,
                     const char *purpose, struct error *error)
{
    *function = (struct located_function){0};
    struct search search = {name, procfs_entry_point(pid), true, function, {0}, 0};
    procfs_each_mapping(pid, search_mapping, &search);
    search.in_program = false;
    procfs_each_mapping(pid, search_mapping, &search);
    if (!function->symbol && !search.entry_point) {
        error_format(error, "cannot look for %s in process %d", name, pid);
        error_add_hint(error, "run as the user who owns it, or as root");
    } else if (!function->symbol) {
        error_format(error, "%s: no function '%s' in the program or its libraries", purpose, name);
        if (search.suggestion_count)
            error_add_hint(error, "similar names: %s", buffer_string(&search.suggestions));
        error_add_hint(error, "an inlined function has no address: mark it //go:noinline or "
                              "__attribute__((noinline))");
        error_add_hint(error, "if a script or wrapper starts the program, attach with -p instead");
    }
    buffer_free(&search.suggestions);
    return function->symbol != NULL;
}

void located_function_free(struct located_function *function)
{
    if (function->symbol)
        mapped_elf_close(&function->file);
    free(function->path);
    *function = (struct located_function){0};
}
