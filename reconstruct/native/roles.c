#include "reconstruct/native/roles.h"

#include "base/memory.h"
#include "base/text.h"

enum {
    LONG_JUMP_DEPTH = 3 /* longjmp leaves the jump itself to a helper */
};

/* Without the underscores that their aliases start with. */
static const struct {
    const char *name;
    enum native_role role;
} known[] = {
    {"longjmp", NATIVE_LONG_JUMP},
    {"longjmp_chk", NATIVE_LONG_JUMP},
    {"siglongjmp", NATIVE_LONG_JUMP},
    {"setjmp", NATIVE_SET_JUMP},
    {"sigsetjmp", NATIVE_SET_JUMP},
    {"getcontext", NATIVE_SET_JUMP},
    {"Unwind_Resume", NATIVE_UNWINDER},
    {"fork", NATIVE_FORK},
    {"Fork", NATIVE_FORK},
    {"vfork", NATIVE_FORK},
    {"swapcontext", NATIVE_SWAP_CONTEXT},
    {"setcontext", NATIVE_SET_CONTEXT},
};

static enum native_role role_named(const char *name)
{
    name += strspn(name, "_");
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (name[0] != known[i].name[0] || !text_starts_with(name, known[i].name))
            continue;
        const char *version = name + strlen(known[i].name);
        if (!*version || (*version == '@' && strcmp(version, "@plt") != 0))
            return known[i].role;
    }
    return NATIVE_PLAIN;
}

/* A static program can lose libc's names. No compiled function starts by saving its caller's
 * registers where its argument points. */
static enum native_role role_of_code(const struct image *image, uint64_t address)
{
    static const uint32_t endbr64 = 0xfa1e0ff3, bti_c = 0xd503245f, nop = 0xd503201f;
    static const uint32_t store_rbx = 0x1f8948, store_x19_x20 = 0xa9005013;
    struct cursor code = image_bytes_at(image, address);
    uint32_t first = cursor_u32(&code);
    if (first == endbr64 || first == bti_c || first == nop)
        first = cursor_u32(&code);
    enum machine machine = image_machine(image);
    bool saves = machine == MACHINE_X86_64 ? (first & 0xffffff) == store_rbx
                                           : machine == MACHINE_ARM64 && first == store_x19_x20;
    return saves ? NATIVE_SET_JUMP : NATIVE_PLAIN;
}

void native_roles_declare(const struct image *image, struct watch_list *list)
{
    uint64_t address;
    bool is_static = !image_section(image, ".dynsym", &address).left;
    size_t count;
    for (const struct symbol *symbol = symbols_all(image, &count); count--; symbol++) {
        enum native_role role = symbol->name ? role_named(symbol->name)
                                : is_static  ? role_of_code(image, symbol->start)
                                             : NATIVE_PLAIN;
        if (role >= NATIVE_SET_JUMP)
            watch_list_add(list, WATCH_ARRIVALS, symbol->start, symbol->start + 1, 0);
    }
}

enum native_role native_role_of(struct native_roles *roles, uint32_t function)
{
    vector_cover(&roles->by_function, function);
    uint8_t *role = &roles->by_function.items[function];
    if (!*role) {
        const struct function *asked = functions_get(roles->ledger->timeline->functions, function);
        *role = asked->flags & FUNCTION_UNNAMED ? role_of_code(asked->image, asked->address)
                                                : role_named(asked->name);
    }
    return *role;
}

size_t native_long_jump_frames(struct native_roles *roles, const struct frame_list *frames)
{
    for (size_t count = LESSER(frames->count, LONG_JUMP_DEPTH); count; count--)
        if (native_role_of(roles, frames->items[frames->count - count].function) ==
            NATIVE_LONG_JUMP)
            return count;
    return 0;
}

enum stack_move native_stack_move(struct native_roles *roles, const struct flow_event *event)
{
    bool is_jump = event->kind == FLOW_JUMP || event->kind == FLOW_BRANCH;
    /* The decoders pin every jump that moves the stack. The kernel's switches are of threads. */
    if (!(event->flags & FLOW_INDIRECT) || event->from >> 63 ||
        !(event->kind == FLOW_RETURN || (is_jump && event->flags & FLOW_PINNED)))
        return STACK_KEPT;
    const struct mapped_code *code = ledger_code_at(roles->ledger, event->from);
    if (!code->image)
        return STACK_KEPT;
    uint64_t address = event->from - code->bias;
    uint64_t cached = map_get(&roles->moves, (uintptr_t)code->image, address);
    if (cached)
        return (enum stack_move)(cached - 1);
    enum machine machine = image_machine(code->image);
    machine = machine ? machine : roles->ledger->timeline->recording->machine;
    enum stack_move move = STACK_KEPT;
    if (machine == MACHINE_X86_64 || machine == MACHINE_ARM64)
        move = stack_move_before(code->image, machine == MACHINE_ARM64 ? ISA_A64 : ISA_X86_64,
                                 address);
    map_set(&roles->moves, (uintptr_t)code->image, address, move + 1);
    return move;
}

void native_roles_release(struct native_roles *roles)
{
    vector_free(&roles->by_function);
    map_free(&roles->moves);
}
