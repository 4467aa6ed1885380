/* From the innermost frame outward:
 * 1. Find the call frame rule for the frame's address, and let it give the caller's registers.
 * 2. With no rule, as in JIT code, follow the frame pointer if it points into the stack above.
 * 3. Stop at a thread's first frame, at the end of the copy, or at an address that is not code. */
#include "reconstruct/samples/unwinder.h"

#include "base/memory.h"
#include "image/symbols/symbols.h"

enum {
    /* A frame pointer that leads further up than this is some other number. */
    MAX_FRAME_SIZE = 1024 * 1024,
    /* Signal frames may lead anywhere, so only a count ends a loop through them. */
    MAX_SIGNAL_FRAMES = 16,
    CACHE_LINE = 64,
    PREFETCHED_STACK = 1024,
};

struct unwinder_place {
    const struct cfi_rule *rule; /* NULL if there is none */
    bool is_code, has_image;
};

struct walk {
    struct unwinder *unwinder;
    const struct address_space *space;
    uint64_t time, epoch;
    enum machine machine;
    struct cfi_stack stack;
    size_t prefetched; /* bytes of the stack */
    bool is_stack_cut;
    struct cfi_frame frame;
    uint64_t floor; /* the frame's stack pointer, or the least that it can be */
};

static const struct cfi_rule *find_rule(const struct walk *walk, struct mapped_code code,
                                        uint64_t address)
{
    if (!code.image || image_machine(code.image) != walk->machine)
        return NULL;
    struct map *tables = &walk->unwinder->tables;
    struct cfi_table *table = map_get_pointer(tables, (uintptr_t)code.image, 0);
    if (!table)
        map_set_pointer(tables, (uintptr_t)code.image, 0, table = cfi_table_new(code.image));
    return cfi_rule_at(table, address - code.bias);
}

static struct unwinder_place place_of(const struct walk *walk, uint64_t address)
{
    struct unwinder *unwinder = walk->unwinder;
    uint64_t number = map_get(&unwinder->places, address, walk->epoch);
    if (number)
        return unwinder->list.items[number - 1];
    const struct mapping *mapping = address_space_find(walk->space, address, walk->time);
    if (!mapping)
        return (struct unwinder_place){0};
    struct mapped_code code = mapping_code(mapping);
    vector_push(&unwinder->list,
                (struct unwinder_place){find_rule(walk, code, address), true, code.image != NULL});
    map_set(&unwinder->places, address, walk->epoch, unwinder->list.count);
    return *vector_last(&unwinder->list);
}

/* arm64 can sign a return address in its unused bits. The recording does not say how many those
 * are, so each size of address space is tried. */
static uint64_t without_signature(const struct walk *walk, uint64_t address)
{
    static const unsigned sizes[] = {52, 48, 47, 42, 39, 36};
    for (size_t i = 0; walk->machine == MACHINE_ARM64 && i < COUNT_OF(sizes); i++) {
        uint64_t bare = address & ((UINT64_C(1) << sizes[i]) - 1);
        if (place_of(walk, bare - 1).is_code)
            return bare;
    }
    return address;
}

static const struct symbol *symbol_of(const struct walk *walk, uint64_t address)
{
    const struct mapping *mapping = address_space_find(walk->space, address, walk->time);
    struct mapped_code code = mapping ? mapping_code(mapping) : (struct mapped_code){0};
    return code.image ? symbols_at(code.image, address - code.bias) : NULL;
}

/* On arm64, a function that has not saved its return address has no frame record, so frame pointers
 * skip its caller. Gives that caller from the link register, or 0. `recorded` is the one that they
 * give. With no rule to say, a function that has made a call finds itself in the register. */
static uint64_t unrecorded_caller(const struct walk *walk, uint64_t pc, uint64_t recorded)
{
    unsigned link = walk->stack.abi->return_address;
    if (walk->machine != MACHINE_ARM64 || !cfi_frame_has(&walk->frame, link))
        return 0;
    uint64_t caller = without_signature(walk, walk->frame.registers[link]) - 1;
    if (caller == recorded || !place_of(walk, caller).is_code)
        return 0;
    const struct cfi_rule *rule = place_of(walk, pc).rule;
    if (rule)
        return cfi_rule_keeps_link_register(rule) ? caller : 0;
    const struct symbol *own = symbol_of(walk, pc);
    return own && own != symbol_of(walk, caller) ? caller : 0;
}

static bool follow_frame_pointer(struct walk *walk, bool has_called)
{
    const struct cfi_abi *abi = walk->stack.abi;
    struct cfi_frame *frame = &walk->frame;
    uint64_t record = frame->registers[abi->frame_pointer], next, pc;
    if (!cfi_frame_has(frame, abi->frame_pointer) || record % abi->word_size ||
        record - walk->floor > MAX_FRAME_SIZE || !cfi_stack_read(&walk->stack, record, &next) ||
        !cfi_stack_read(&walk->stack, record + abi->word_size, &pc))
        return false;
    uint64_t caller =
        has_called ? 0 : unrecorded_caller(walk, frame->pc, without_signature(walk, pc) - 1);
    if (caller) {
        frame->pc = caller + 1;
        frame->known = UINT32_C(1) << abi->frame_pointer;
        return true;
    }
    walk->floor = record + 2 * (uint64_t)abi->word_size;
    frame->pc = pc;
    frame->known = 0;
    cfi_frame_set(frame, abi->frame_pointer, next);
    /* On arm64 the record can lie anywhere in its frame. */
    if (walk->machine != MACHINE_ARM64) {
        cfi_frame_set(frame, abi->stack_pointer, walk->floor);
        cfi_frame_set(frame, abi->return_address, pc);
    }
    return true;
}

/* Only a frame that has made no call can take up no stack. */
static bool follow_rule(struct walk *walk, const struct cfi_rule *rule, bool has_called)
{
    uint64_t floor = walk->floor;
    if (!cfi_step(rule, &walk->stack, &walk->frame))
        return false;
    walk->floor = walk->frame.registers[walk->stack.abi->stack_pointer];
    return cfi_rule_is_signal(rule) ||
           (walk->floor >= floor + has_called && walk->floor - floor <= UINT32_MAX &&
            floor - walk->stack.address <= walk->stack.bytes.left);
}

/* With no rule, as in the dynamic loader's entry, the ABI marks it by a frame pointer of 0. */
static bool is_outermost(const struct walk *walk, struct unwinder_place place)
{
    unsigned pointer = walk->stack.abi->frame_pointer;
    if (place.rule)
        return cfi_rule_is_outermost(place.rule);
    return place.has_image && cfi_frame_has(&walk->frame, pointer) &&
           !walk->frame.registers[pointer];
}

/* The copy is not in the cache, and each frame's place in it depends on the frame before. */
static void prefetch_stack(struct walk *walk)
{
    uint64_t wanted = walk->floor - walk->stack.address + PREFETCHED_STACK;
    for (; walk->prefetched < LESSER(wanted, walk->stack.bytes.left);
         walk->prefetched += CACHE_LINE)
        __builtin_prefetch(walk->stack.bytes.at + walk->prefetched);
}

static enum stack_ending walk_stack(struct walk *walk)
{
    bool has_called = false;
    for (unsigned signals = 0; signals <= MAX_SIGNAL_FRAMES;) {
        prefetch_stack(walk);
        uint64_t address = walk->frame.pc - has_called;
        struct unwinder_place place = place_of(walk, address);
        if (has_called && !place.is_code)
            return walk->frame.pc ? STACK_LOST : STACK_WHOLE;
        bool is_signal = place.rule && cfi_rule_is_signal(place.rule);
        vector_push(&walk->unwinder->chain, is_signal ? walk->frame.pc : address);
        if (is_outermost(walk, place))
            return STACK_WHOLE;
        if (!(place.rule ? follow_rule(walk, place.rule, has_called)
                         : follow_frame_pointer(walk, has_called)))
            return walk->stack.was_exceeded && (place.rule || walk->is_stack_cut) ? STACK_CUT
                                                                                  : STACK_LOST;
        walk->frame.pc = without_signature(walk, walk->frame.pc);
        has_called = !is_signal;
        signals += is_signal;
    }
    return STACK_LOST;
}

static void add_frame_records(struct walk *walk, const uint64_t *chain, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        vector_push(&walk->unwinder->chain, chain[i]);
        uint64_t caller = i ? 0 : unrecorded_caller(walk, chain[0], length > 1 ? chain[1] : 0);
        if (caller)
            vector_push(&walk->unwinder->chain, caller);
    }
}

void unwinder_complete(struct unwinder *unwinder, const struct address_space *space,
                       const struct sideband_event *sample)
{
    const struct user_state *user = sample->user;
    const struct cfi_abi *abi = cfi_abi_of(user->machine);
    uint64_t top = user->frame.registers[abi->stack_pointer];
    struct walk walk = {
        .unwinder = unwinder,
        .space = space,
        .time = sample->time,
        .epoch = address_space_epoch(space, sample->time).id,
        .machine = user->machine,
        .stack = {.abi = abi, .address = top, .bytes = user->stack},
        .is_stack_cut = user->is_stack_cut,
        .frame = user->frame,
        .floor = top,
    };
    unwinder->chain.count = 0;
    for (size_t i = 0; i < sample->kernel_length; i++)
        vector_push(&unwinder->chain, sample->chain[i]);
    if (!user->has_stack) {
        add_frame_records(&walk, sample->chain + sample->kernel_length,
                          sample->chain_length - sample->kernel_length);
        return;
    }
    /* A system call that does not return can be the last instruction of its function. */
    if (sample->kernel_length && !place_of(&walk, walk.frame.pc).rule &&
        place_of(&walk, walk.frame.pc - 1).rule && !symbol_of(&walk, walk.frame.pc))
        walk.frame.pc--;
    enum stack_ending ending = walk_stack(&walk);
    /* During an exec, the registers are still those of the program that is gone. */
    if (place_of(&walk, user->frame.pc).is_code)
        unwinder->endings.counts[ending]++;
}

void unwinder_free(struct unwinder *unwinder)
{
    for (size_t i = 0; i < unwinder->tables.capacity; i++)
        if (unwinder->tables.entries[i].value)
            cfi_table_free((struct cfi_table *)(uintptr_t)unwinder->tables.entries[i].value);
    map_free(&unwinder->tables);
    map_free(&unwinder->places);
    vector_free(&unwinder->list);
    vector_free(&unwinder->chain);
}
