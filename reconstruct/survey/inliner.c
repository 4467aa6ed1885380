#include "reconstruct/survey/inliner.h"

#include "base/hash.h"
#include "base/memory.h"
#include "image/source.h"

#include <pthread.h>

struct inliner {
    const struct recording *recording;
    struct functions *functions;
    bool has_wrappers;
    pthread_mutex_t lock;
    struct map chains;  /* by image and address */
    struct map indexed; /* the images that are in `symbols` */
    struct map symbols; /* by image and the hash of a readable name */
};

/* Stands for a name that several symbols have. */
static const struct symbol ambiguous;
static const struct inlined_chain no_calls;

struct inliner *inliner_new(const struct recording *recording, struct functions *functions,
                            bool has_wrappers)
{
    struct inliner *inliner = xcalloc(1, sizeof *inliner);
    inliner->recording = recording;
    inliner->functions = functions;
    inliner->has_wrappers = has_wrappers;
    pthread_mutex_init(&inliner->lock, NULL);
    return inliner;
}

void inliner_free(struct inliner *inliner)
{
    if (!inliner)
        return;
    for (size_t i = 0; i < inliner->chains.capacity; i++)
        free((void *)(uintptr_t)inliner->chains.entries[i].value);
    map_free(&inliner->chains);
    map_free(&inliner->indexed);
    map_free(&inliner->symbols);
    pthread_mutex_destroy(&inliner->lock);
    free(inliner);
}

static void index_symbols(struct inliner *inliner, const struct image *image)
{
    map_set(&inliner->indexed, (uintptr_t)image, 0, true);
    size_t count;
    const struct symbol *symbols = symbols_all(image, &count);
    for (size_t i = 0; i < count; i++) {
        if (!symbols[i].name || symbols[i].owner || symbols[i].is_wrapper)
            continue;
        char *name = symbol_readable_name(symbols[i].name);
        uint64_t hash = hash_bytes(name, strlen(name));
        bool is_taken = map_get(&inliner->symbols, (uintptr_t)image, hash);
        map_set_pointer(&inliner->symbols, (uintptr_t)image, hash,
                        is_taken ? &ambiguous : &symbols[i]);
        free(name);
    }
}

/* A function that is inlined in some places and called in others is one function. */
static uint32_t function_named(struct inliner *inliner, const struct image *image, const char *name)
{
    if (!map_get(&inliner->indexed, (uintptr_t)image, 0))
        index_symbols(inliner, image);
    struct functions *functions = inliner->functions;
    const struct symbol *symbol =
        map_get_pointer(&inliner->symbols, (uintptr_t)image, hash_bytes(name, strlen(name)));
    return symbol && symbol != &ambiguous ? functions_of_symbol(functions, image, symbol)
                                          : functions_of_name(functions, name);
}

static const struct inlined_chain *chain_at(struct inliner *inliner, const struct image *image,
                                            uint64_t address)
{
    struct source_frame frames[WATCH_MAX_INLINED];
    size_t count = source_frames_at(image, address, frames, COUNT_OF(frames));
    if (count < 2)
        return &no_calls;
    pthread_mutex_lock(&inliner->lock);
    struct inlined_chain *chain = map_get_pointer(&inliner->chains, (uintptr_t)image, address);
    if (!chain) {
        chain = xcalloc(1, sizeof *chain + count * sizeof *chain->calls);
        while (--count)
            if (!frames[count - 1].is_wrapper || inliner->has_wrappers)
                chain->calls[chain->depth++] = (struct inlined_call){
                    function_named(inliner, image, frames[count - 1].function), frames[count].line};
        map_set_pointer(&inliner->chains, (uintptr_t)image, address, chain);
    }
    pthread_mutex_unlock(&inliner->lock);
    return chain;
}

const struct inlined_chain *inliner_chain(struct inliner *inliner, struct map *cache,
                                          const struct flow_thread_id *thread,
                                          const struct flow_event *event)
{
    /* The function tells apart the images that a process has at one address in turn. */
    uint64_t place = (uint64_t)thread->pid << 32 | event->to_function;
    const struct inlined_chain *chain = map_get_pointer(cache, event->to, place);
    if (chain)
        return chain;
    uint64_t time = recording_code_time(inliner->recording, thread->fragment, event->time);
    const struct mapping *mapping = address_space_find(
        recording_space(inliner->recording, (int32_t)thread->pid, time), event->to, time);
    struct mapped_code code = mapping ? mapping_code(mapping) : (struct mapped_code){0};
    chain = code.image ? chain_at(inliner, code.image, event->to - code.bias) : &no_calls;
    map_set_pointer(cache, event->to, place, chain);
    return chain;
}
