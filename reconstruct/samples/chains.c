#include "reconstruct/samples/chains.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "image/jit/jit_file.h"

enum {
    MAX_INLINED = 64,
    MAX_WARNINGS = 5,
};

/* One sample cannot tell where a nameless function starts, so its file stands for it. */
static uint32_t function_of_file(struct chains *chains, const struct mapped_code *code)
{
    const char *name = file_base_name(code->name);
    char *label = name[0] == '[' ? xstrdup(name) : xasprintf("[%s]", name);
    uint32_t function = functions_of_name(chains->timeline->functions, label);
    free(label);
    if (!code->image && jit_is_anonymous(code->name)) {
        chains->lacks_jit_names = true;
    } else if (!code->image && !map_get(&chains->missing_by_name, (uintptr_t)code->name, 0)) {
        map_set(&chains->missing_by_name, (uintptr_t)code->name, 0, 1);
        vector_push(&chains->missing, xasprintf("%s: %s", code->name, code->problem));
    }
    return function;
}

static void add_functions(struct chains *chains, const struct mapping *mapping, uint64_t address)
{
    struct functions *functions = chains->timeline->functions;
    struct mapped_code code = mapping_code(mapping);
    const struct symbol *symbol = code.image ? symbols_at(code.image, address - code.bias) : NULL;
    /* Where code keeps no frame pointer, the kernel can take a function pointer for a return
     * address. One less than that is padding. */
    if (!symbol && code.image)
        symbol = symbols_at(code.image, ++address - code.bias);
    if (!symbol) {
        vector_push(&chains->functions, function_of_file(chains, &code));
        return;
    }
    struct source_frame frames[MAX_INLINED];
    size_t count = chains->options->has_inlined
                       ? source_frames_at(code.image, address - code.bias, frames, MAX_INLINED)
                       : 0;
    for (size_t i = 0; i + 1 < count; i++)
        vector_push(&chains->functions, functions_of_name(functions, frames[i].function));
    if (!symbol->is_wrapper || chains->options->has_wrappers)
        vector_push(&chains->functions, functions_of_symbol(functions, code.image, symbol));
}

static const uint32_t *functions_at(struct chains *chains, const struct address_space *space,
                                    uint64_t epoch, uint64_t address, uint64_t time)
{
    uint64_t place = map_get(&chains->places, address, epoch);
    if (!place) {
        vector_push(&chains->functions, 0);
        map_set(&chains->places, address, epoch, place = chains->functions.count);
        const struct mapping *mapping = address_space_find(space, address, time);
        if (mapping)
            add_functions(chains, mapping, address);
        else
            vector_push(&chains->functions, 0);
        chains->functions.items[place - 1] = (uint32_t)(chains->functions.count - place);
    }
    return &chains->functions.items[place - 1];
}

/* Shortens both chains at the frame where they part, and returns the stack outside it. */
static uint32_t take_shared_frames(struct recent_chain *recent, uint64_t epoch,
                                   const uint64_t *chain, size_t *length)
{
    size_t shared = 0, most = recent->epoch == epoch ? LESSER(*length, recent->steps.count) : 0;
    while (shared < most && recent->steps.items[shared].address == chain[*length - 1 - shared])
        shared++;
    recent->epoch = epoch;
    recent->steps.count = shared;
    *length -= shared;
    return shared ? recent->steps.items[shared - 1].stack : 0;
}

uint32_t chains_resolve(struct chains *chains, const struct sideband_event *sample)
{
    const struct address_space *space =
        recording_space(chains->timeline->recording, sample->pid, sample->time);
    uint64_t epoch = address_space_epoch(space, sample->time).id;
    const uint64_t *chain = sample->chain;
    size_t length = sample->chain_length;
    if (sample->user) {
        unwinder_complete(&chains->unwinder, space, sample);
        chain = chains->unwinder.chain.items;
        length = chains->unwinder.chain.count;
    }
    struct recent_chain *recent = &chains->recent[(uint32_t)sample->tid % COUNT_OF(chains->recent)];
    uint32_t stack = take_shared_frames(recent, epoch, chain, &length);
    while (length--) {
        const uint32_t *list = functions_at(chains, space, epoch, chain[length], sample->time);
        /* Code with no frame pointers leaves junk at the outer end of a chain. */
        for (uint32_t at = list[0]; at; at--)
            if (stack || list[at])
                stack = stack_table_intern(&chains->timeline->stacks, (struct stack_node){
                                                                          .caller = stack,
                                                                          .function = list[at],
                                                                      });
        vector_push(&recent->steps, (struct chain_step){chain[length], stack});
    }
    return stack ? stack : stack_table_intern(&chains->timeline->stacks, (struct stack_node){0});
}

void chains_warn(const struct chains *chains, struct warnings *warnings)
{
    size_t shown = LESSER(chains->missing.count, MAX_WARNINGS);
    for (size_t i = 0; i < shown; i++)
        warnings_add(warnings,
                     i + 1 < shown
                         ? NULL
                         : "pass --symfs DIR, or run 'backtrail pack' on the machine that "
                           "recorded this",
                     "no symbols for %s", chains->missing.items[i]);
    if (shown < chains->missing.count)
        warnings_add(warnings, "'backtrail info' lists them", "no symbols for %zu more files",
                     chains->missing.count - shown);
    if (chains->lacks_jit_names)
        warnings_add(warnings, JIT_NAMES_HINT, "no names for code that was made at run time");
}

void chains_free(struct chains *chains)
{
    VECTOR_EACH (description, &chains->missing)
        free(*description);
    vector_free(&chains->missing);
    vector_free(&chains->functions);
    for (size_t i = 0; i < COUNT_OF(chains->recent); i++)
        vector_free(&chains->recent[i].steps);
    map_free(&chains->missing_by_name);
    map_free(&chains->places);
    unwinder_free(&chains->unwinder);
}
