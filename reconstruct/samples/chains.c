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
        vector_push(&chains->frames,
                    (struct stack_node){.function = function_of_file(chains, &code)});
        return;
    }
    struct source_frame frames[MAX_INLINED];
    size_t count = chains->options->has_inlined
                       ? source_frames_at(code.image, address - code.bias, frames, MAX_INLINED)
                       : 0;
    for (size_t i = 0; i + 1 < count; i++)
        vector_push(&chains->frames,
                    (struct stack_node){
                        .function = functions_of_name(functions, frames[i].function),
                        .file = string_table_intern(&chains->timeline->strings, frames[i].file),
                        .line = frames[i].line});
    /* The chain's addresses are inside instructions, and a stack's are after them. */
    if (!symbol->is_wrapper || chains->options->has_wrappers)
        vector_push(&chains->frames, (struct stack_node){.function = functions_of_symbol(
                                                             functions, code.image, symbol),
                                                         .address = address - code.bias + 1});
}

/* Returns the outermost frame at that address, or NULL if it has none. */
static const struct stack_node *frames_at(struct chains *chains, const struct address_space *space,
                                          uint64_t epoch, uint64_t address, uint64_t time)
{
    const uint64_t none = UINT64_MAX;
    uint64_t end = map_get(&chains->places, address, epoch);
    if (!end) {
        size_t first = chains->frames.count;
        const struct mapping *mapping = address_space_find(space, address, time);
        if (mapping)
            add_functions(chains, mapping, address);
        else
            vector_push(&chains->frames, (struct stack_node){0});
        for (size_t i = first; i < chains->frames.count; i++)
            chains->frames.items[i].caller = (uint32_t)(i - first);
        end = chains->frames.count > first ? chains->frames.count : none;
        map_set(&chains->places, address, epoch, end);
    }
    return end == none ? NULL : &chains->frames.items[end - 1];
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
    struct recent_chain *recent = &chains->recent[(uint32_t)sample->tid % COUNT_OF(chains->recent)];
    uint32_t stack = take_shared_frames(recent, epoch, chain, &length);
    while (length--) {
        for (const struct stack_node *frame =
                 frames_at(chains, space, epoch, chain[length], sample->time);
             frame; frame = frame->caller ? frame - 1 : NULL) {
            struct stack_node node = *frame;
            node.caller = stack;
            /* Code with no frame pointers leaves junk at the outer end of a chain. */
            if (stack || node.function)
                stack = stack_table_intern(&chains->timeline->stacks, node);
        }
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
    vector_free(&chains->frames);
    for (size_t i = 0; i < COUNT_OF(chains->recent); i++)
        vector_free(&chains->recent[i].steps);
    map_free(&chains->missing_by_name);
    map_free(&chains->places);
}
