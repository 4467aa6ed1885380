#include "image/functions.h"

#include "base/fatal.h"
#include "base/files/file.h"
#include "base/memory.h"
#include "base/string_table.h"
#include "image/source.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

/* Pages never move, so reading a function needs no lock. */
enum {
    PAGE_FUNCTIONS = 4096,
    MAX_PAGES = 16384,
    MAX_WRAPPER_PROLOGUE = 256,
};

struct functions {
    pthread_mutex_t lock;
    struct map ids; /* by image and address; or by NULL and name */
    struct string_table synthetic_names;
    _Atomic uint32_t count;
    struct function *pages[MAX_PAGES];
};

struct functions *functions_new(void)
{
    struct functions *functions = xcalloc(1, sizeof *functions);
    pthread_mutex_init(&functions->lock, NULL);
    functions_of_name(functions, "[unknown]");
    return functions;
}

void functions_free(struct functions *functions)
{
    if (!functions)
        return;
    for (uint32_t id = 0; id < functions->count; id++)
        free((char *)functions_get(functions, id)->name);
    for (size_t i = 0; i < MAX_PAGES && functions->pages[i]; i++)
        free(functions->pages[i]);
    map_free(&functions->ids);
    string_table_free(&functions->synthetic_names);
    pthread_mutex_destroy(&functions->lock);
    free(functions);
}

/* Gives the id of the function with this key, and the function to fill in if it is new. The caller
 * then counts it, which shows it to readers. */
static struct function *claim(struct functions *functions, const struct image *image, uint64_t key,
                              uint32_t *id)
{
    uint64_t known = map_get(&functions->ids, (uintptr_t)image, key);
    *id = known ? (uint32_t)known - 1 : functions->count;
    if (known)
        return NULL;
    if (*id / PAGE_FUNCTIONS == MAX_PAGES)
        fatal_out_of_memory();
    struct function **page = &functions->pages[*id / PAGE_FUNCTIONS];
    if (!*page)
        *page = xcalloc(PAGE_FUNCTIONS, sizeof **page);
    map_set(&functions->ids, (uintptr_t)image, key, *id + 1);
    return &(*page)[*id % PAGE_FUNCTIONS];
}

static uint32_t intern_code(struct functions *functions, const struct image *image,
                            uint64_t address, const char *name, unsigned flags)
{
    uint32_t id;
    pthread_mutex_lock(&functions->lock);
    struct function *added = claim(functions, image, address, &id);
    if (added) {
        char *readable =
            name ? symbol_readable_name(name)
                 : xasprintf("%s+0x%" PRIx64, file_base_name(image_path(image)), address);
        *added = (struct function){readable, image, address, flags | (name ? 0 : FUNCTION_UNNAMED)};
        functions->count++;
    }
    pthread_mutex_unlock(&functions->lock);
    return id;
}

/* A wrapper that has its function inlined is the only frame which that function gets. */
static const char *inlined_body(const struct image *image, const struct symbol *wrapper)
{
    struct source_frame frames[16];
    for (uint64_t at = wrapper->start;
         at < wrapper->end && at - wrapper->start < MAX_WRAPPER_PROLOGUE; at += 4) {
        size_t depth = source_frames_at(image, at, frames, COUNT_OF(frames));
        if (depth > 1 && !frames[depth - 2].is_wrapper)
            return frames[depth - 2].function;
    }
    return NULL;
}

uint32_t functions_of_symbol(struct functions *functions, const struct image *image,
                             const struct symbol *symbol)
{
    if (symbol->owner)
        symbol = symbol->owner;
    const char *body = symbol->is_wrapper ? inlined_body(image, symbol) : NULL;
    return intern_code(functions, image, symbol->start, body ? body : symbol->name,
                       symbol->is_wrapper && !body ? FUNCTION_WRAPPER : 0);
}

uint32_t functions_of_address(struct functions *functions, const struct image *image,
                              uint64_t address)
{
    return intern_code(functions, image, address, NULL, FUNCTION_UNBOUNDED);
}

uint32_t functions_of_name(struct functions *functions, const char *name)
{
    uint32_t id;
    pthread_mutex_lock(&functions->lock);
    struct function *added =
        claim(functions, NULL, string_table_intern(&functions->synthetic_names, name), &id);
    if (added) {
        *added = (struct function){.name = xstrdup(name), .flags = FUNCTION_SYNTHETIC};
        functions->count++;
    }
    pthread_mutex_unlock(&functions->lock);
    return id;
}

void functions_restore(struct functions *functions, const struct function *function)
{
    uint32_t id;
    pthread_mutex_lock(&functions->lock);
    uint64_t key = function->image
                       ? function->address
                       : string_table_intern(&functions->synthetic_names, function->name);
    struct function *added = claim(functions, function->image, key, &id);
    if (added) {
        *added = *function;
        added->name = xstrdup(function->name);
        functions->count++;
    }
    pthread_mutex_unlock(&functions->lock);
}

const struct function *functions_get(const struct functions *functions, uint32_t id)
{
    return &functions->pages[id / PAGE_FUNCTIONS][id % PAGE_FUNCTIONS];
}

uint32_t functions_count(const struct functions *functions)
{
    return functions->count;
}
