#include "reconstruct/native/inlined.h"

#include "base/hash.h"
#include "base/memory.h"
#include "decode/watch.h"
#include "image/source.h"

/* The inlined calls at one address: a stretch of `calls`. */
struct chain {
    size_t first, count;
};

struct inliner {
    struct ledger *ledger;
    VECTOR(struct inlined_call) calls;
    VECTOR(struct chain) chains;
    struct map chain_ids; /* by image and address; plus one */
    struct map indexed;   /* the images that are in `symbols` */
    struct map symbols;   /* by image and the hash of a readable name */
};

/* Stands for a name that several symbols have. */
static const struct symbol ambiguous;

struct inliner *inliner_new(struct ledger *ledger)
{
    struct inliner *inliner = xcalloc(1, sizeof *inliner);
    inliner->ledger = ledger;
    vector_reserve(&inliner->calls, 1);
    return inliner;
}

void inliner_free(struct inliner *inliner)
{
    if (!inliner)
        return;
    vector_free(&inliner->calls);
    vector_free(&inliner->chains);
    map_free(&inliner->chain_ids);
    map_free(&inliner->indexed);
    map_free(&inliner->symbols);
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
    struct functions *functions = inliner->ledger->timeline->functions;
    const struct symbol *symbol =
        map_get_pointer(&inliner->symbols, (uintptr_t)image, hash_bytes(name, strlen(name)));
    return symbol && symbol != &ambiguous ? functions_of_symbol(functions, image, symbol)
                                          : functions_of_name(functions, name);
}

static struct chain read_chain(struct inliner *inliner, const struct image *image, uint64_t address)
{
    struct source_frame frames[WATCH_MAX_INLINED];
    size_t first = inliner->calls.count;
    for (size_t i = source_frames_at(image, address, frames, COUNT_OF(frames)); i-- > 1;) {
        const struct source_frame *callee = &frames[i - 1];
        if (!callee->is_wrapper || inliner->ledger->options->show_runtime)
            vector_push(&inliner->calls,
                        (struct inlined_call){function_named(inliner, image, callee->function),
                                              frames[i].line});
    }
    return (struct chain){first, inliner->calls.count - first};
}

void inliner_follow(struct inliner *inliner, struct call_stack *stack,
                    const struct flow_event *event)
{
    const struct frame *top = call_stack_top(stack);
    if (!event->to || !top || top->function != event->to_function || stack->gap)
        return;
    const struct mapped_code *code = ledger_code_at(inliner->ledger, event->to);
    const struct image *image = code->image;
    if (!image)
        return;
    uint64_t address = event->to - code->bias;
    uint64_t id = map_get(&inliner->chain_ids, (uintptr_t)image, address);
    if (!id) {
        vector_push(&inliner->chains, read_chain(inliner, image, address));
        id = inliner->chains.count;
        map_set(&inliner->chain_ids, (uintptr_t)image, address, id);
    }
    struct chain chain = inliner->chains.items[id - 1];
    call_stack_set_inlined(inliner->ledger, stack, inliner->calls.items + chain.first, chain.count);
}
